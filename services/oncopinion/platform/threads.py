"""Work beside the event loop: in a pool of threads, or again and again."""

import asyncio
import logging
from collections.abc import AsyncIterator, Awaitable, Callable
from concurrent.futures import Executor
from contextlib import asynccontextmanager
from contextvars import copy_context
from functools import cache
from typing import TypeVar, TypeVarTuple

from oncopinion.platform import calls, metrics
from oncopinion.platform.errors import as_typed

Result = TypeVar("Result")
Arguments = TypeVarTuple("Arguments")

_log = logging.getLogger(__name__)
_LEAST_DEADLINE_SECONDS = 10


@cache
def usable_cores() -> int:
    """Within the container's CPU limit, which `os.cpu_count` ignores."""
    import loky

    return int(loky.cpu_count())


async def in_pool(
    pool: Executor, work: Callable[[*Arguments], Result], *arguments: *Arguments
) -> Result:
    """`asyncio.to_thread` for slow work, which must not use up the default pool."""
    context = copy_context()
    return await asyncio.wrap_future(pool.submit(lambda: context.run(work, *arguments)))


@asynccontextmanager
async def repeating(
    name: str, work: Callable[[], Awaitable[object]], seconds: float, first: float | None = None
) -> AsyncIterator[None]:
    """A failure is logged once for as long as it lasts."""

    async def loop() -> None:
        problem, failing = None, metrics.BACKGROUND_FAILING.labels(name)
        await asyncio.sleep(seconds if first is None else first)
        while True:
            calls.on_behalf_of_nobody(max(seconds, _LEAST_DEADLINE_SECONDS))
            try:
                await work()
                problem = None
            except Exception as error:
                if problem != (problem := str(as_typed(error))):
                    _log.warning("%s failed: %s", name, problem)
            failing.set(problem is not None)
            await asyncio.sleep(seconds)

    task = asyncio.create_task(loop())
    try:
        yield
    finally:
        task.cancel()
