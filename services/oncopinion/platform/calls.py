"""What travels with a call without being in its message: the caller and the deadline."""

import time
from contextvars import ContextVar

from oncopinion.platform import tracing
from oncopinion.platform.errors import PermissionDeniedError
from oncopinion.v1.registry_pb2 import Caller


class Deadline:
    """Shared with the call's threads, which cannot be canceled but can look at the time."""

    __slots__ = ("end",)

    def __init__(self, seconds: float) -> None:
        self.end = time.monotonic() + seconds

    def expire(self) -> None:
        self.end = 0


caller: ContextVar[Caller | None] = ContextVar("caller", default=None)
deadline: ContextVar[Deadline | None] = ContextVar("deadline", default=None)


def time_left() -> float | None:
    due = deadline.get()
    return None if due is None else max(due.end - time.monotonic(), 0)


def who() -> Caller:
    if (known := caller.get()) is None:
        raise PermissionDeniedError("the call names no caller")
    return known


def on_behalf_of_nobody(seconds: float) -> None:
    """For a task that outlives the call from which it was started."""
    caller.set(None)
    deadline.set(Deadline(seconds))
    tracing.traces.set(())
