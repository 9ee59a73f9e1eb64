"""The RPCs of a model's life."""

import asyncio
from collections.abc import Callable
from concurrent.futures import Executor, ThreadPoolExecutor
from functools import partial
from math import inf
from typing import Literal

from oncopinion.bundle.files import Bundle
from oncopinion.platform import actions, calls
from oncopinion.platform.errors import IntegrityError, as_typed
from oncopinion.platform.threads import in_pool
from oncopinion.registry.audit.log import event, named
from oncopinion.registry.audit.search import search_log
from oncopinion.registry.models.lifecycle import Lifecycle
from oncopinion.registry.models.mirror import Files, mirror
from oncopinion.registry.models.shadows import compare_shadow
from oncopinion.registry.monitoring.health import monitor
from oncopinion.registry.store import Store
from oncopinion.v1 import models_pb2 as pb
from oncopinion.v1.audit_pb2 import SearchAuditRequest
from oncopinion.v1.opinion_pb2 import ModelVersion

_MLFLOW_SECONDS = 10


class ModelService:
    def __init__(self, store: Store, scanners: Executor) -> None:
        self._store, self._scanners = store, scanners
        # Neither a slow check nor a hung MLflow may hold up an opinion or a recall.
        self._checker, self._mirrorer = ThreadPoolExecutor(1), ThreadPoolExecutor(1)

    def finish_work(self) -> None:
        for pool in (self._checker, self._mirrorer):
            pool.shutdown(cancel_futures=True)

    async def RegisterVersion(
        self, request: pb.RegisterVersionRequest
    ) -> pb.RegisterVersionResponse:
        register = Lifecycle(self._store, calls.who()).register
        digest = await in_pool(self._checker, register, Bundle(dict(request.files)))
        return pb.RegisterVersionResponse(change=await self._changed(digest))

    async def ApproveVersion(self, request: pb.ApproveVersionRequest) -> pb.ApproveVersionResponse:
        change = await self._step(Lifecycle.approve, request.model, request.reason)
        return pb.ApproveVersionResponse(change=change)

    async def ShadowVersion(self, request: pb.ShadowVersionRequest) -> pb.ShadowVersionResponse:
        step = partial(Lifecycle.shadow, stop=request.stop)
        return pb.ShadowVersionResponse(
            change=await self._step(step, request.model, request.reason)
        )

    async def PromoteVersion(self, request: pb.PromoteVersionRequest) -> pb.PromoteVersionResponse:
        change = await self._step(Lifecycle.promote, request.model, request.reason)
        return pb.PromoteVersionResponse(change=change)

    async def RollBackModel(self, request: pb.RollBackModelRequest) -> pb.RollBackModelResponse:
        change = await self._step(Lifecycle.roll_back, request.model, request.reason)
        return pb.RollBackModelResponse(change=change)

    async def RetireModel(self, request: pb.RetireModelRequest) -> pb.RetireModelResponse:
        change = await self._step(Lifecycle.retire, request.model, request.reason)
        return pb.RetireModelResponse(change=change)

    async def RecallVersion(self, request: pb.RecallVersionRequest) -> pb.RecallVersionResponse:
        change = await self._step(Lifecycle.recall, request.model, request.reason)
        given = await self.ListOpinions(pb.ListOpinionsRequest(model=request.model))
        return pb.RecallVersionResponse(change=change, given=given)

    async def ListVersions(self, request: pb.ListVersionsRequest) -> pb.ListVersionsResponse:
        catalog = await asyncio.to_thread(self._store.catalog)
        if request.version:
            asked = ModelVersion(name=request.name, version=request.version)
            return pb.ListVersionsResponse(versions=[catalog.find(asked)])
        names = [catalog.known_name(request.name)] if request.name else catalog.names()
        return pb.ListVersionsResponse(versions=[v for name in names for v in catalog.of(name)])

    async def ListOpinions(self, request: pb.ListOpinionsRequest) -> pb.ListOpinionsResponse:
        return await in_pool(self._scanners, self._list_opinions, request)

    async def GetHistory(self, request: pb.GetHistoryRequest) -> pb.GetHistoryResponse:
        catalog = await asyncio.to_thread(self._store.catalog)
        name = request.name and catalog.known_name(request.name)
        start, end = _moment(request, "start_time"), _moment(request, "end_time")
        periods = [
            period
            for period in catalog.periods
            if name in ("", period.model.name)
            and _moment(period, "start_time") < end
            and _moment(period, "end_time") > start
        ]
        steps = [
            record
            for record, _ in catalog.steps
            if all(name in ("", model.name) for model in record.models)
            and start <= record.time.ToNanoseconds() < end
        ]
        return pb.GetHistoryResponse(periods=periods, steps=steps)

    async def CompareShadow(self, request: pb.CompareShadowRequest) -> pb.CompareShadowResponse:
        return await in_pool(
            self._scanners, compare_shadow, self._store, request.model, calls.who()
        )

    async def MonitorModel(self, request: pb.MonitorModelRequest) -> pb.MonitorModelResponse:
        return await in_pool(self._scanners, monitor, self._store, request, calls.who())

    async def CheckMlflow(self, request: pb.CheckMlflowRequest) -> pb.CheckMlflowResponse:
        return pb.CheckMlflowResponse(flags=await self.update_mlflow("all"))

    async def update_mlflow(self, files: Files) -> list[str]:
        return await in_pool(self._mirrorer, mirror, self._store, files)

    async def tell_mlflow(self) -> list[str]:
        """Warnings. A step stands whether MLflow hears of it or not."""
        try:
            return await asyncio.wait_for(self.update_mlflow("none"), _MLFLOW_SECONDS)
        except Exception as error:
            cause = "it is slow" if isinstance(error, TimeoutError) else as_typed(error)
            return [f"MLflow is behind, until `oncopinion model check` or the next step: {cause}"]

    async def _step(
        self, step: Callable[[Lifecycle, ModelVersion], str], model: ModelVersion, reason: str
    ) -> pb.Change:
        lifecycle = Lifecycle(self._store, calls.who(), reason)
        return await self._changed(await asyncio.to_thread(step, lifecycle, model))

    async def _changed(self, digest: str) -> pb.Change:
        catalog = await asyncio.to_thread(self._store.catalog)
        return pb.Change(version=catalog.versions[digest], warnings=await self.tell_mlflow())

    def _list_opinions(self, request: pb.ListOpinionsRequest) -> pb.ListOpinionsResponse:
        store, caller = self._store, calls.who()
        decides = not {"model-owner", "approver"}.isdisjoint(caller.roles)
        model = store.catalog().find(request.model).model
        asked = SearchAuditRequest(
            model=model.digest, action=actions.OPINION_GIVEN, after=request.after
        )
        with store.database.reading() as connection:
            found = search_log(connection, store.log, asked, "" if decides else caller.organization)
        if found.damaged:
            raise IntegrityError(f"audit record {found.damaged[0]} was changed; use `audit search`")
        for record in found.records:
            record.ClearField("patients")
        listed = {"models": named([model]), "count": len(found.records), "method": "ListOpinions"}
        store.audit(event(actions.AUDIT_SEARCHED, caller, **listed))
        return pb.ListOpinionsResponse(opinions=found.records, next_after=found.next_after)


def _moment(
    span: pb.Period | pb.GetHistoryRequest, end: Literal["start_time", "end_time"]
) -> float:
    if span.HasField(end):
        return int(getattr(span, end).ToNanoseconds())
    return inf if end == "end_time" else -inf
