"""Runs shadows after the answer has left, and drops them when there is other work."""

import asyncio
import logging
from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import NamedTuple

from oncopinion.platform import calls, contracts
from oncopinion.platform.errors import as_typed
from oncopinion.platform.failed_models import has_failed
from oncopinion.presentation.words import first_answer
from oncopinion.v1.inference_pb2 import PredictItem, PredictRequest
from oncopinion.v1.opinion_pb2 import ClassProbability, Opinion
from oncopinion.v1.registry_pb2 import RecordShadowsRequest, ShadowRecord

_log = logging.getLogger(__name__)
_WAITING = 32
_LARGEST_CASE = 1 << 21
_DEADLINE_SECONDS, _DRAIN_SECONDS = 60, 5


class _Job(NamedTuple):
    item: PredictItem
    record: ShadowRecord


class Shadows:
    def __init__(
        self, busy_at: int, inference: contracts.Inference, registry: contracts.Registry
    ) -> None:
        self._busy_at, self._inference, self._registry = busy_at, inference, registry
        self._under_way = 0
        self._waiting: deque[_Job] = deque(maxlen=_WAITING)
        self._worker: asyncio.Task[None] | None = None

    @contextmanager
    def giving_way(self) -> Iterator[None]:
        self._under_way += 1
        try:
            yield
        finally:
            self._under_way -= 1

    def follow(self, opinion: Opinion, names: Iterable[str], size: int) -> None:
        if self._is_busy() or size > _LARGEST_CASE:
            return
        for name in names:
            champion = next(one for one in opinion.assessments if one.model.name == name)
            if has_failed(champion):
                continue
            record = ShadowRecord(
                sequence=opinion.audit.sequence,
                organization=calls.who().organization,
                champion=first_answer(champion.prediction),
                champion_digest=champion.model.digest,
            )
            self._waiting.append(
                _Job(PredictItem(case=opinion.case, model=name, shadow=True), record)
            )
        if self._waiting and (not self._worker or self._worker.done()):
            self._worker = asyncio.create_task(self._work())

    async def drain(self) -> None:
        if self._worker:
            await asyncio.wait([self._worker], timeout=_DRAIN_SECONDS)
            self._worker.cancel()

    def _is_busy(self) -> bool:
        return self._under_way > self._busy_at

    async def _work(self) -> None:
        while self._waiting:
            jobs = [*self._waiting]
            self._waiting.clear()
            calls.on_behalf_of_nobody(_DEADLINE_SECONDS)
            # Studies go one at a time, so that each can still be dropped.
            reports = [job for job in jobs if not job.item.case.images]
            for batch in filter(None, [reports, *([job] for job in jobs if job.item.case.images)]):
                try:
                    if not self._is_busy():
                        await self._run(batch)
                except Exception as error:
                    _log.warning("a shadow's work was dropped: %s", as_typed(error))

    async def _run(self, jobs: list[_Job]) -> None:
        response = await self._inference.Predict(PredictRequest(items=[job.item for job in jobs]))
        done = RecordShadowsRequest()
        for job, result in zip(jobs, response.results, strict=True):
            for output in result.outputs:
                job.record.digest = output.assessment.model.digest
                failed = ClassProbability(label="(fails)")
                job.record.shadow.CopyFrom(
                    failed
                    if has_failed(output.assessment)
                    else first_answer(output.assessment.prediction)
                )
                done.items.append(job.record)
        if done.items:
            await self._registry.RecordShadows(done)
