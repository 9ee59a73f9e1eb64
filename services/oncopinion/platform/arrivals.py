"""Lets calls in before more work starts.

grpc.aio accepts one call in each few turns of the event loop. If every turn also did work, calls
would wait unseen within gRPC, where they can be neither batched nor refused.
"""

import asyncio
import time
from collections import deque

_TICK_SECONDS, _TURNS = 0.001, 6
_BUSY_CALLS, _A_RUN, _QUIET_TICKS = 4, 6, 4
# A share of the time between pauses, so that refusing calls cannot crowd out answering them.
_SHARE, _SHORTEST_SECONDS, _LONGEST_SECONDS = 0.2, 0.03, 0.5


class Arrivals:
    def __init__(self) -> None:
        self.count = self.under_way = 0
        self._starts = deque([0.0], maxlen=3)  # Two workers pause in turn.

    async def lull(self) -> None:
        """An idle server does not wait."""
        self._starts.append(now := time.monotonic())
        left = min(max(_SHARE * (now - self._starts[0]), _SHORTEST_SECONDS), _LONGEST_SECONDS)
        first, quiet = self.count, 0
        while self.under_way >= _BUSY_CALLS and quiet < _QUIET_TICKS and left > 0:
            seen = self.count
            await asyncio.sleep(_TICK_SECONDS)
            for _ in range(_TURNS):
                await asyncio.sleep(0)
            before, now = now, time.monotonic()
            left -= min(now - before, 3 * _TICK_SECONDS)  # Any more went to other work.
            if self.count == seen and seen - first < _A_RUN:
                return
            # Calls that were waiting come several to a tick, unless gRPC's thread has missed one.
            quiet = 0 if self.count - seen > 1 else quiet + 1


arrivals = Arrivals()
"""Of this process's one server."""
