"""Lets calls in before more work starts.

grpc.aio accepts one call in each few turns of the event loop. If every turn also did work, calls
would wait unseen within gRPC, where they can be neither batched nor refused.
"""

import asyncio
import time

_TICK_SECONDS, _TURNS, _LONGEST_SECONDS = 0.001, 6, 0.1
_BUSY_CALLS, _A_RUN, _QUIET_TICKS = 4, 6, 4


class Arrivals:
    def __init__(self) -> None:
        self.count = self.under_way = 0

    async def lull(self) -> None:
        """An idle server does not wait."""
        first, quiet, end = self.count, 0, time.monotonic() + _LONGEST_SECONDS
        while self.under_way >= _BUSY_CALLS and quiet < _QUIET_TICKS and time.monotonic() < end:
            seen = self.count
            await asyncio.sleep(_TICK_SECONDS)
            for _ in range(_TURNS):
                await asyncio.sleep(0)
            if self.count == seen and seen - first < _A_RUN:
                return
            # Calls that were waiting come several to a tick, unless gRPC's thread has missed one.
            quiet = 0 if self.count - seen > 1 else quiet + 1


arrivals = Arrivals()
"""Of this process's one server."""
