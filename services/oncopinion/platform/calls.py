"""What travels with a call without being in its message: the caller and the deadline."""

import time
from contextvars import ContextVar

from oncopinion.platform.errors import PermissionDeniedError
from oncopinion.v1.registry_pb2 import Caller

caller: ContextVar[Caller | None] = ContextVar("caller", default=None)
deadline: ContextVar[float | None] = ContextVar("deadline", default=None)  # On `time.monotonic`.


def time_left() -> float | None:
    end = deadline.get()
    return None if end is None else max(end - time.monotonic(), 0)


def who() -> Caller:
    if (known := caller.get()) is None:
        raise PermissionDeniedError("the call names no caller")
    return known


def on_behalf_of_nobody(seconds: float) -> None:
    """For a task that outlives the call from which it was started."""
    caller.set(None)
    deadline.set(time.monotonic() + seconds)
