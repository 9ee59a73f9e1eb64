"""What travels with a call without being in its message: the caller and the deadline."""

import time
from contextvars import ContextVar

actor: ContextVar[str] = ContextVar("actor")
deadline: ContextVar[float | None] = ContextVar("deadline", default=None)  # On `time.monotonic`.


def time_left() -> float | None:
    end = deadline.get()
    return None if end is None else max(end - time.monotonic(), 0)
