"""Calls that are sent again when a replica is lost or busy."""

import asyncio
import random
from collections.abc import Awaitable, Callable
from typing import Any

from oncopinion.platform import calls
from oncopinion.platform.errors import OverloadedError, UnavailableError

_FIRST_SECONDS, _LONGEST_SECONDS = 0.05, 2


async def retried(send: Callable[[], Awaitable[Any]], retries: int, *, repeatable: bool) -> Any:
    """A busy service is asked until the deadline. It refuses a call before changing anything."""
    left, pause = retries if repeatable else 0, _FIRST_SECONDS
    while True:
        try:
            return await send()
        except (OverloadedError, UnavailableError) as error:
            left -= isinstance(error, UnavailableError)
            if not retries or left < 0 or (calls.time_left() or 0) < 2 * pause:
                raise
        await asyncio.sleep(random.uniform(pause / 2, pause))
        pause = min(2 * pause, _LONGEST_SECONDS)
