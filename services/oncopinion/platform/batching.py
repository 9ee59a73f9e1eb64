"""Dynamic batching with no timer: work starts at once, and what arrives meanwhile goes next."""

import asyncio
from collections import deque
from collections.abc import Awaitable, Callable, Sequence
from typing import Generic, NamedTuple, TypeVar

from oncopinion.platform import calls
from oncopinion.platform.errors import as_typed

Item = TypeVar("Item")
Result = TypeVar("Result")

# A large item travels alone, so that a batch fits in a message and small items do not wait on it.
_BATCH_BYTES = 1 << 21


class _Waiting(NamedTuple, Generic[Item, Result]):
    item: Item
    size: int
    deadline: float | None
    future: asyncio.Future[Result]


class Batcher(Generic[Item, Result]):
    """`run` gives one result for each item, in order. If it raises, the whole batch fails."""

    def __init__(
        self,
        run: Callable[[list[Item]], Awaitable[Sequence[Result]]],
        *,
        max_items: int,
        workers: int = 1,
    ) -> None:
        self._run = run
        self._max_items = max_items
        self._idle_workers = workers
        self._starting = False
        self._queue: deque[_Waiting[Item, Result]] = deque()
        self._tasks: set[asyncio.Task[None]] = set()

    def submit(self, item: Item, size: int = 0) -> asyncio.Future[Result]:
        """Cancel the future to withdraw an item that has not started."""
        future: asyncio.Future[Result] = asyncio.get_running_loop().create_future()
        self._queue.append(_Waiting(item, size, calls.deadline.get(), future))
        self._wake_worker()
        return future

    def _wake_worker(self) -> None:
        if self._idle_workers and self._queue and not self._starting:
            self._idle_workers -= 1
            self._starting = True
            task = asyncio.create_task(self._work())
            self._tasks.add(task)
            task.add_done_callback(self._tasks.discard)

    async def _work(self) -> None:
        self._starting = False
        calls.caller.set(None)  # A batch is of several callers.
        try:
            while batch := self._take():
                self._wake_worker()
                await self._settle(batch)
                # `run` may never have yielded, and its callers are waiting to go on.
                await asyncio.sleep(0)
        finally:
            self._idle_workers += 1

    def _take(self) -> list[_Waiting[Item, Result]]:
        batch: list[_Waiting[Item, Result]] = []
        size = 0
        while self._queue and len(batch) < self._max_items:
            if batch and size + self._queue[0].size > _BATCH_BYTES:
                break
            waiting = self._queue.popleft()
            if not waiting.future.done():
                batch.append(waiting)
                size += waiting.size
        return batch

    async def _settle(self, batch: list[_Waiting[Item, Result]]) -> None:
        # One impatient caller must not cut the others short.
        deadlines = [waiting.deadline for waiting in batch if waiting.deadline is not None]
        calls.deadline.set(max(deadlines) if len(deadlines) == len(batch) else None)
        try:
            results = await self._run([waiting.item for waiting in batch])
            for waiting, result in zip(batch, results, strict=True):
                if not waiting.future.done():
                    waiting.future.set_result(result)
        except Exception as error:
            typed = as_typed(error)
            for waiting in batch:
                if not waiting.future.done():
                    waiting.future.set_exception(typed)
