"""The inference service: it serves what the registry has deployed."""

import asyncio
import logging
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from oncopinion.bundle.files import Bundle
from oncopinion.inference.model import Job, Model
from oncopinion.platform import calls, contracts
from oncopinion.platform.batching import Batcher
from oncopinion.platform.blobs import BlobStore
from oncopinion.platform.errors import NotFoundError, UnavailableError, as_typed, to_failure
from oncopinion.platform.settings import Settings
from oncopinion.v1 import inference_pb2 as pb
from oncopinion.v1.opinion_pb2 import ModelVersion
from oncopinion.v1.registry_pb2 import ListDeploymentsRequest

_log = logging.getLogger(__name__)
_POLL_SECONDS = 5
_START_UP_POLL_SECONDS = 0.2


class _Served:
    def __init__(self, model: Model, max_batch_size: int) -> None:
        self.model = model
        self.batcher = Batcher(self._run, max_items=max_batch_size)

    async def _run(self, jobs: list[Job]) -> list[Job]:
        outputs = await asyncio.to_thread(self.model.graph.run, self.model.graph_inputs(jobs))
        self.model.finish(jobs, outputs)
        return jobs


class InferenceService:
    def __init__(self, settings: Settings, registry: contracts.Registry) -> None:
        self._settings = settings
        self._registry = registry
        self._blobs = BlobStore(settings)
        self._served: dict[str, _Served] = {}

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        """Ready once the deployed models are loaded. It waits for a registry that is not up yet."""
        waiting = False
        while True:
            try:
                await self._refresh()
                break
            except UnavailableError as error:
                if not waiting:
                    _log.warning("waiting for the registry: %s", error)
                waiting = True
                await asyncio.sleep(_START_UP_POLL_SECONDS)
        watcher = asyncio.create_task(self._watch())
        try:
            yield
        finally:
            watcher.cancel()

    async def Predict(self, request: pb.PredictRequest) -> pb.PredictResponse:
        response = pb.PredictResponse()
        started = []
        for item in request.items:
            result = response.results.add()
            try:
                jobs = [
                    (served, served.model.prepare(item.case, item.contrast))
                    for served in self._select(item.model)
                ]
            except Exception as error:
                result.failure.CopyFrom(to_failure(error))
            else:
                started += [(result, served, job) for served, job in jobs]
        await asyncio.gather(*(s.batcher.submit(job) for _, s, job in started if not job.abstained))
        for result, _, job in started:
            result.outputs.append(job.output)
        return response

    async def ListLoadedModels(
        self, request: pb.ListLoadedModelsRequest
    ) -> pb.ListLoadedModelsResponse:
        models = [served.model for served in self._served.values()]
        return pb.ListLoadedModelsResponse(
            models=[
                pb.LoadedModel(model=m.version, device=m.graph.device, notice=m.card.notice)
                for m in models
            ]
        )

    def _select(self, name: str) -> list[_Served]:
        if not name:
            return list(self._served.values())
        if served := self._served.get(name.strip().lower()):
            return [served]
        raise NotFoundError(f"no such model; the models are: {', '.join(self._served)}")

    async def _watch(self) -> None:
        while True:
            await asyncio.sleep(_POLL_SECONDS)
            try:
                await self._refresh()
            except Exception as error:
                _log.warning("the loaded models stay in service: %s", as_typed(error))

    async def _refresh(self) -> None:
        calls.deadline.set(time.monotonic() + self._settings.default_timeout_seconds)
        deployed = await self._registry.ListDeployments(ListDeploymentsRequest())
        served = {}
        for version in deployed.models:
            current = self._served.get(version.name)
            if current is None or current.model.version != version:
                current = await asyncio.to_thread(self._load, version)
            served[version.name] = current
        self._served = served

    def _load(self, version: ModelVersion) -> _Served:
        model = Model(version, Bundle.fetch(self._blobs, version.digest), self._settings)
        _log.info("%s version %s runs on %s", version.name, version.version, model.graph.device)
        return _Served(model, self._settings.max_batch_size)
