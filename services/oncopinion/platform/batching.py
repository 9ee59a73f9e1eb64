"""Dynamic batching with no timer: work starts at once, and what arrives meanwhile goes next."""

import asyncio
import time
from collections import OrderedDict
from collections.abc import Awaitable, Callable, Sequence
from typing import Generic, NamedTuple, TypeVar

from opentelemetry.trace import SpanContext

from oncopinion.platform import admission, calls, metrics, tracing
from oncopinion.platform.errors import as_typed
from oncopinion.platform.limits import BATCH_BYTES

Item = TypeVar("Item")
Result = TypeVar("Result")


class _Waiting(NamedTuple, Generic[Item, Result]):
    item: Item
    size: int
    deadline: calls.Deadline | None
    traces: tuple[SpanContext, ...]
    future: asyncio.Future[Result]


class Batcher(Generic[Item, Result]):
    """`run` gives one result for each item, in order. If it raises, the whole batch fails."""

    def __init__(
        self,
        name: str,
        run: Callable[[list[Item]], Awaitable[Sequence[Result]]],
        *,
        max_items: int,
        workers: int = 1,
        pause: Callable[[], Awaitable[None]] | None = None,
    ) -> None:
        """`pause` is awaited before each batch is taken."""
        self._run, self._pause = run, pause
        self._max_items = max_items
        self._idle_workers = workers
        self._starting = False
        self._queue: OrderedDict[asyncio.Future[Result], _Waiting[Item, Result]] = OrderedDict()
        self._running: dict[asyncio.Timeout, list[_Waiting[Item, Result]]] = {}
        self._tasks: set[asyncio.Task[None]] = set()
        self._depth, self._sizes = metrics.QUEUE_DEPTH.labels(name), metrics.BATCH_SIZE.labels(name)

    def submit(self, item: Item, size: int = 0) -> asyncio.Future[Result]:
        """Cancel the future to withdraw the item. A batch that nobody waits for is canceled."""
        future: asyncio.Future[Result] = asyncio.get_running_loop().create_future()
        future.add_done_callback(self._withdraw)
        self._queue[future] = _Waiting(
            item, size, calls.deadline.get(), tracing.traces.get(), future
        )
        self._depth.inc()
        self._wake_worker()
        return future

    def _withdraw(self, future: asyncio.Future[Result]) -> None:
        if not future.cancelled():
            return
        if self._queue.pop(future, None):
            self._depth.dec()
        for scope, batch in self._running.items():
            if scope.when() is None and all(waiting.future.done() for waiting in batch):
                scope.reschedule(0)

    def _wake_worker(self) -> None:
        if self._idle_workers and self._queue and not self._starting:
            self._idle_workers -= 1
            self._starting = True
            task = asyncio.create_task(self._work())
            self._tasks.add(task)
            task.add_done_callback(self._tasks.discard)

    async def _work(self) -> None:
        calls.caller.set(None)  # A batch is of several callers.
        admission.held.set(None)
        try:
            while self._queue:
                self._starting = True
                if self._pause:
                    await self._pause()
                self._starting = False
                if batch := self._take():
                    self._wake_worker()
                    await self._settle(batch)
                # `run` may never have yielded, and its callers are waiting to go on.
                await asyncio.sleep(0)
        finally:
            self._starting = False
            self._idle_workers += 1

    def _take(self) -> list[_Waiting[Item, Result]]:
        batch: list[_Waiting[Item, Result]] = []
        size, depth = 0, len(self._queue)
        while self._queue and len(batch) < self._max_items:
            if batch and size + next(iter(self._queue.values())).size > BATCH_BYTES:
                break
            future, waiting = self._queue.popitem(last=False)
            if not future.done():
                batch.append(waiting)
                size += waiting.size
        self._depth.dec(depth - len(self._queue))
        return batch

    async def _settle(self, batch: list[_Waiting[Item, Result]]) -> None:
        # One impatient caller must not cut the others short.
        ends = [waiting.deadline.end for waiting in batch if waiting.deadline]
        due = calls.Deadline(max(ends) - time.monotonic()) if len(ends) == len(batch) else None
        calls.deadline.set(due)
        tracing.join(waiting.traces for waiting in batch)
        self._sizes.observe(len(batch))
        try:
            async with asyncio.timeout(None) as scope:
                self._running[scope] = batch
                results = await self._run([waiting.item for waiting in batch])
            for waiting, result in zip(batch, results, strict=True):
                if not waiting.future.done():
                    waiting.future.set_result(result)
        except Exception as error:
            if not scope.expired():
                typed = as_typed(error)
                for waiting in batch:
                    if not waiting.future.done():
                        waiting.future.set_exception(typed)
            elif due:
                due.expire()
        finally:
            del self._running[scope]
