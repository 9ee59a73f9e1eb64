import asyncio

import pytest

from oncopinion.platform import calls
from oncopinion.platform.batching import Batcher
from oncopinion.platform.errors import InternalError


class Worker:
    def __init__(self):
        self.batches, self.deadlines = [], []
        self.release = asyncio.Event()

    async def __call__(self, items):
        self.batches.append(items)
        self.deadlines.append(calls.time_left())
        await self.release.wait()
        return [1 / item for item in items]


def test_an_idle_batcher_starts_at_once_and_a_busy_one_gathers():
    async def scenario():
        worker = Worker()
        batcher = Batcher("test", worker, max_items=3)
        first = batcher.submit(1)
        await asyncio.sleep(0)
        assert worker.batches == [[1]]
        later = [batcher.submit(item) for item in (2, 4, 5, 8, 10)]
        later.pop(2).cancel()
        worker.release.set()
        assert await asyncio.gather(first, *later) == [1, 0.5, 0.25, 0.125, 0.1]
        assert worker.batches == [[1], [2, 4, 8], [10]]

    asyncio.run(scenario())


def test_a_large_item_travels_alone_and_a_batch_has_its_latest_deadline():
    async def scenario():
        worker = Worker()
        worker.release.set()
        batcher = Batcher("test", worker, max_items=9)
        futures = []
        for item, size, deadline in ((1, 10, 7.0), (2, 10, 3.0), (3, 1 << 30, 5.0), (4, 10, 6.0)):
            calls.deadline.set(calls.Deadline(1000 * deadline))
            futures.append(batcher.submit(item, size))
        await asyncio.gather(*futures)
        assert worker.batches == [[1, 2], [3], [4]]
        assert [round(left / 1000) for left in worker.deadlines] == [7, 5, 6]

    asyncio.run(scenario())


def test_a_failed_batch_is_an_incident_without_its_text_and_the_next_one_runs(caplog):
    async def scenario():
        worker = Worker()
        worker.release.set()
        batcher = Batcher("test", worker, max_items=9)
        with pytest.raises(InternalError, match="incident") as raised:
            await batcher.submit(0)
        assert await batcher.submit(2) == 0.5
        return str(raised.value)

    message = asyncio.run(scenario())

    assert message.split()[-1] in caplog.text
    assert "division by zero" not in message + caplog.text


def test_a_batch_is_canceled_once_all_its_callers_have_gone():
    async def scenario():
        worker = Worker()
        batcher = Batcher("test", worker, max_items=2)
        first, second, third = (batcher.submit(item) for item in (1, 2, 4))
        for future, batches in ((None, 1), (first, 1), (second, 2)):
            if future:
                future.cancel()
            await asyncio.sleep(0.01)
            for _ in range(9):
                await asyncio.sleep(0)
            assert len(worker.batches) == batches
        worker.release.set()
        assert await third == 0.25

    asyncio.run(scenario())
