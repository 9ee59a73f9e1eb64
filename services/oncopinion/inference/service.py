"""The inference service: it serves what the registry has deployed."""

import asyncio
import logging
from collections.abc import AsyncIterator, Awaitable
from contextlib import asynccontextmanager

from oncopinion.inference.deployed import Deployed
from oncopinion.inference.readers import readers
from oncopinion.inference.served import ServedModel
from oncopinion.platform import calls, contracts
from oncopinion.platform.admission import count_as_heavy
from oncopinion.platform.errors import (
    NotFoundError,
    UnavailableError,
    UnknownLabelError,
    to_failure,
)
from oncopinion.platform.failed_models import failed_output
from oncopinion.platform.settings import Settings
from oncopinion.platform.threads import repeating
from oncopinion.v1 import inference_pb2 as pb
from oncopinion.v1.case_pb2 import Case
from oncopinion.v1.opinion_pb2 import Contrast

_log = logging.getLogger(__name__)
_POLL_SECONDS = 1
_START_UP_POLL_SECONDS = 0.2


class InferenceService:
    def __init__(self, settings: Settings, registry: contracts.Registry) -> None:
        self._settings = settings
        self._deployed = Deployed(settings, registry)
        self._under_way = 0

    @asynccontextmanager
    async def running(self, *, waits: bool) -> AsyncIterator[None]:
        """Ready once the champions are loaded. With `waits`, the registry may come up later."""
        problem = None
        while True:
            calls.on_behalf_of_nobody(self._settings.default_timeout_seconds)
            try:
                await self._deployed.refresh(starting=True)
                break
            except UnavailableError as error:
                if not waits:
                    raise
                if problem != (problem := str(error)):
                    _log.warning("waiting: %s", problem)
                await asyncio.sleep(_START_UP_POLL_SECONDS)
        async with repeating(
            "asking the registry for changes", self._deployed.refresh, _POLL_SECONDS
        ):
            yield

    async def Predict(self, request: pb.PredictRequest) -> pb.PredictResponse:
        if any(item.case.images for item in request.items):
            count_as_heavy()
        if any(item.refresh for item in request.items):
            await self._deployed.refresh()
        live = sum(not item.shadow for item in request.items)
        self._under_way += live
        try:
            return await self._predict(request)
        finally:
            self._under_way -= live

    async def ListLoadedModels(
        self, request: pb.ListLoadedModelsRequest
    ) -> pb.ListLoadedModelsResponse:
        blanks = [model.blank for model in self._deployed.champions.values()]
        return pb.ListLoadedModelsResponse(
            models=[
                pb.LoadedModel(model=b.model, device=b.device, notice=b.notice) for b in blanks
            ],
            problems=self._deployed.problems,
        )

    async def _predict(self, request: pb.PredictRequest) -> pb.PredictResponse:
        response = pb.PredictResponse()
        started: list[tuple[pb.PredictResult, ServedModel, Awaitable[pb.ModelOutput]]] = []
        for item in request.items:
            result = response.results.add()
            try:
                started += [
                    (result, model, _started(model, item.case, contrast))
                    for model, contrast in await self._chosen(item, result)
                ]
            except Exception as error:
                result.failure.CopyFrom(to_failure(error))
        outputs = await asyncio.gather(*(work for *_, work in started), return_exceptions=True)
        for (result, model, _), output in zip(started, outputs, strict=True):
            if isinstance(output, Exception):
                result.outputs.append(failed_output(model.blank, output))
            elif isinstance(output, BaseException):
                raise output
            else:
                result.outputs.append(output)
        return response

    async def _chosen(
        self, item: pb.PredictItem, result: pb.PredictResult
    ) -> list[tuple[ServedModel, Contrast]]:
        """The contrast goes to the models that have its labels."""
        if item.shadow:
            shadow = self._deployed.shadows.get(item.model)
            idle = self._under_way < self._settings.max_batch_size
            return [(shadow, Contrast())] if shadow and idle else []
        if item.HasField("as_in"):
            models = [(await self._deployed.as_in(item.as_in)).as_in(item.as_in)]
        else:
            models = self._named(item.model) if item.model else self._readers(item, result)
            names = (model.version.name for model in models)
            result.shadowed.extend(name for name in names if name in self._deployed.shadows)
        contrasts = [model.spelled_as_on_the_card(item.contrast) for model in models]
        if all(contrast is None for contrast in contrasts):
            labels = ", ".join(label for model in models for label in model.contrast_labels)
            raise UnknownLabelError(f"a contrast takes different labels out of: {labels}")
        return [
            (model, contrast or Contrast())
            for model, contrast in zip(models, contrasts, strict=True)
        ]

    def _named(self, name: str) -> list[ServedModel]:
        if model := self._deployed.champions.get(name.strip().lower()):
            return [model]
        names = ", ".join(self._deployed.champions) or "none"
        raise NotFoundError(f"no such model is in service; the models are: {names}")

    def _readers(self, item: pb.PredictItem, result: pb.PredictResult) -> list[ServedModel]:
        models, warnings = readers(self._deployed.champions.values(), item.case)
        result.warnings.extend(warnings)
        return models


def _started(model: ServedModel, case: Case, contrast: Contrast) -> Awaitable[pb.ModelOutput]:
    try:
        return model.assess(case, contrast)
    except Exception as error:
        failed: asyncio.Future[pb.ModelOutput] = asyncio.Future()
        failed.set_exception(error)
        return failed
