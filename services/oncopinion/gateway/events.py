"""Audit records of what the gateway sees, apart from opinions."""

import asyncio
import logging
import time

from oncopinion.platform import actions, calls, contracts
from oncopinion.platform.batching import Batcher
from oncopinion.v1.registry_pb2 import Caller, Event, RecordEventsRequest

STRANGERS_SECONDS = 60

_log = logging.getLogger(__name__)
_PATIENCE_SECONDS = 2
_DEADLINE_SECONDS = 30
_NOBODY = Caller(actor="unauthenticated")


class Events:
    def __init__(self, registry: contracts.Registry) -> None:
        async def record(items: list[Event]) -> list[None]:
            await registry.RecordEvents(RecordEventsRequest(items=items))
            return [None] * len(items)

        self._batcher = Batcher("events", record, max_items=256)
        self._pending: set[asyncio.Future[None]] = set()
        self._strangers, self._quiet_until = 0, 0.0
        self._timer: asyncio.TimerHandle | None = None

    async def record(self, event: Event) -> None:
        """For what must not happen without its record."""
        event.caller.CopyFrom(calls.who())
        await self._batcher.submit(event)

    def note(self, event: Event) -> asyncio.Future[None]:
        """For a call that fails anyway. If the registry is down, the server's log has it."""

        def done(future: asyncio.Future[None]) -> None:
            self._pending.discard(future)
            if not future.cancelled() and (error := future.exception()):
                what = event.action, event.method, event.caller.actor, event.reason
                _log.warning("not audited: %s of %s by %s (%s): %s", *what, error)

        calls.deadline.set(calls.Deadline(_DEADLINE_SECONDS))
        self._pending.add(future := self._batcher.submit(event))
        future.add_done_callback(done)
        return future

    async def note_and_wait(self, event: Event) -> None:
        await asyncio.wait([self.note(event)], timeout=_PATIENCE_SECONDS)

    def count_stranger(self) -> None:
        """One record a minute at most, so that nobody without a token can fill the log."""
        self._strangers += 1
        if not self._timer:
            delay = max(self._quiet_until - time.monotonic(), 0)
            self._timer = asyncio.get_running_loop().call_later(delay, self._note_strangers)

    async def drain(self) -> None:
        if self._timer:
            self._timer.cancel()
            self._note_strangers()
        if self._pending:
            await asyncio.wait(self._pending, timeout=_PATIENCE_SECONDS)

    def _note_strangers(self) -> None:
        self.note(Event(action=actions.CALL_UNAUTHENTICATED, caller=_NOBODY, count=self._strangers))
        self._strangers, self._timer = 0, None
        self._quiet_until = time.monotonic() + STRANGERS_SECONDS
