"""The inference service: it serves what the registry has deployed."""

import asyncio
import logging
import time
from collections.abc import AsyncIterator, Awaitable
from contextlib import asynccontextmanager

from oncopinion.bundle.files import Bundle
from oncopinion.bundle.genomic.card import GenomicCard
from oncopinion.inference.genomic.model import GenomicModel
from oncopinion.inference.lesions.model import LesionModel
from oncopinion.inference.served import ServedModel
from oncopinion.platform import calls, contracts
from oncopinion.platform.blobs import BlobStore
from oncopinion.platform.errors import (
    NotFoundError,
    UnavailableError,
    UnknownLabelError,
    as_typed,
    to_failure,
)
from oncopinion.platform.settings import Settings
from oncopinion.v1 import inference_pb2 as pb
from oncopinion.v1.opinion_pb2 import Contrast, ModelVersion
from oncopinion.v1.registry_pb2 import ListDeploymentsRequest

_log = logging.getLogger(__name__)
_POLL_SECONDS = 5
_START_UP_POLL_SECONDS = 0.2


class InferenceService:
    def __init__(self, settings: Settings, registry: contracts.Registry) -> None:
        self._settings = settings
        self._registry = registry
        self._blobs = BlobStore(settings)
        self._served: dict[str, ServedModel] = {}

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
        started: list[tuple[pb.PredictResult, Awaitable[pb.ModelOutput]]] = []
        for item in request.items:
            result = response.results.add()
            try:
                started += [(result, work) for work in self._start(item)]
            except Exception as error:
                result.failure.CopyFrom(to_failure(error))
        outputs = await asyncio.gather(*(work for _, work in started), return_exceptions=True)
        for (result, _), output in zip(started, outputs, strict=True):
            if isinstance(output, Exception):
                result.failure.CopyFrom(to_failure(output))
            elif isinstance(output, BaseException):
                raise output
            else:
                result.outputs.append(output)
        return response

    async def ListLoadedModels(
        self, request: pb.ListLoadedModelsRequest
    ) -> pb.ListLoadedModelsResponse:
        blanks = [model.blank for model in self._served.values()]
        return pb.ListLoadedModelsResponse(
            models=[pb.LoadedModel(model=b.model, device=b.device, notice=b.notice) for b in blanks]
        )

    def _start(self, item: pb.PredictItem) -> list[Awaitable[pb.ModelOutput]]:
        """The contrast goes to the models that have its labels."""
        models = self._select(item)
        contrasts = [model.spelled_as_on_the_card(item.contrast) for model in models]
        if all(contrast is None for contrast in contrasts):
            labels = ", ".join(label for model in models for label in model.contrast_labels)
            raise UnknownLabelError(f"a contrast takes different labels out of: {labels}")
        return [
            model.assess(item.case, contrast or Contrast())
            for model, contrast in zip(models, contrasts, strict=True)
        ]

    def _select(self, item: pb.PredictItem) -> list[ServedModel]:
        models = list(self._served.values())
        if not item.model:
            return [model for model in models if model.reads(item.case)] or models
        if named := self._served.get(item.model.strip().lower()):
            return [named]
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
            if current is None or current.version != version:
                current = await asyncio.to_thread(self._load, version)
            served[version.name] = current
        self._served = served

    def _load(self, version: ModelVersion) -> ServedModel:
        bundle = Bundle.fetch(self._blobs, version.digest)
        kind = GenomicModel if isinstance(bundle.card, GenomicCard) else LesionModel
        model = kind(version, bundle, self._settings)
        _log.info("%s version %s runs on %s", version.name, version.version, model.blank.device)
        return model
