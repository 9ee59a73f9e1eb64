"""The registry service: the only one that holds mutable state."""

import asyncio
import logging
from collections.abc import AsyncIterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, asynccontextmanager, nullcontext

import orjson

from oncopinion.platform import actions, calls
from oncopinion.platform.auth import PRODUCT
from oncopinion.platform.errors import InputError
from oncopinion.platform.files import exclusively, present
from oncopinion.platform.settings import Settings
from oncopinion.platform.threads import in_pool, repeating
from oncopinion.registry.audit.log import event
from oncopinion.registry.audit.service import AuditService
from oncopinion.registry.cases.service import CaseService
from oncopinion.registry.models import shipped
from oncopinion.registry.models.lifecycle import require_mode
from oncopinion.registry.models.service import ModelService
from oncopinion.registry.models.shadows import record_shadows
from oncopinion.registry.monitoring.metrics import HealthMetrics
from oncopinion.registry.retention import erase_expired, sweep_pixels
from oncopinion.registry.store import Store
from oncopinion.v1 import registry_pb2 as pb

_log = logging.getLogger(__name__)
_READS = actions.OPINION_REPLAYED, actions.OPINION_REPORTED, actions.OPINION_QUESTIONED
_HOUR, _MLFLOW_SECONDS, _UNBLOCK_SECONDS = 3600, 600, 2


class RegistryService(CaseService, ModelService, AuditService):
    def __init__(self, settings: Settings) -> None:
        store = Store(settings)
        CaseService.__init__(self, store)
        ModelService.__init__(self, store, ThreadPoolExecutor(2))
        self._watchman = ThreadPoolExecutor(1)  # All other threads may be waiting for the lock.

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        try:
            yield
        finally:
            self.finish_work()
            self._scanners.shutdown(cancel_futures=True)
            self._store.close()

    @asynccontextmanager
    async def deploying(self, *, serves: bool, answers: bool) -> AsyncIterator[None]:
        """Takes the steps of start-up. Only a server puts a database into production."""
        store, before = self._store, self._store.catalog()
        require_mode(store, before)
        with ExitStack() as presence:
            if store.settings.mode == "local":
                self._deploy_for_evaluation(presence)
            elif serves:
                shipped.begin_production(store)
            if answers:
                shipped.require_bundles(store)
            if len(store.catalog().steps) > len(before.steps):
                for warning in await self.tell_mlflow():
                    _log.warning("%s", warning)
            yield

    @asynccontextmanager
    async def housekeeping(self) -> AsyncIterator[None]:
        monitoring, watched = HealthMetrics(self._store), self._store.settings.metrics_address
        async with (
            repeating("retention", lambda: in_pool(self._scanners, self._expire), _HOUR, first=0),
            repeating("the watch for frozen replicas", self._unblock, _UNBLOCK_SECONDS),
            repeating("the checkpoint", self._log_checkpoint, _HOUR),
            repeating("the check of MLflow", lambda: self.update_mlflow("live"), _MLFLOW_SECONDS),
            monitoring.exporting(self._scanners) if watched else nullcontext(),
        ):
            yield

    async def ListDeployments(
        self, request: pb.ListDeploymentsRequest
    ) -> pb.ListDeploymentsResponse:
        catalog = await asyncio.to_thread(self._store.catalog)
        champions, shadows = (
            [catalog.versions[digest].model for _, digest in sorted(held.items())]
            for held in (catalog.champions, catalog.shadows)
        )
        withdrawn = [digest for digest in catalog.versions if not catalog.may_answer(digest)]
        return pb.ListDeploymentsResponse(champions=champions, shadows=shadows, withdrawn=withdrawn)

    async def RecordOpinions(self, request: pb.RecordOpinionsRequest) -> pb.RecordOpinionsResponse:
        return await asyncio.to_thread(self._opinions.record, request.items)

    async def RecordEvents(self, request: pb.RecordEventsRequest) -> pb.RecordEventsResponse:
        await asyncio.to_thread(self._record_events, request.items)
        return pb.RecordEventsResponse()

    async def RecordShadows(self, request: pb.RecordShadowsRequest) -> pb.RecordShadowsResponse:
        await asyncio.to_thread(record_shadows, self._store, request.items)
        return pb.RecordShadowsResponse()

    async def ReadOpinion(self, request: pb.ReadOpinionRequest) -> pb.ReadOpinionResponse:
        if request.action not in ("", *_READS):
            raise InputError("that action is not a read")
        opinion = await asyncio.to_thread(self._opinions.read, request, calls.who())
        return pb.ReadOpinionResponse(opinion=opinion)

    def _deploy_for_evaluation(self, presence: ExitStack) -> None:
        """Only a process that has the home folder to itself changes what is served."""
        store, home = self._store, self._store.settings.private_home()
        with exclusively(home / "start-up.lock"):
            if presence.enter_context(present(home / "in-use.lock")) or not store.catalog().steps:
                shipped.deploy_for_evaluation(store)

    def _record_events(self, events: Sequence[pb.Event]) -> None:
        if not all(one.action.startswith(("call.", "case.")) for one in events):
            raise InputError("only the registry itself records that action")
        self._store.audit(
            *(
                event(
                    one.action,
                    one.caller,
                    opinion=one.opinion,
                    patients=self._store.log.keys.pseudonyms(list(one.patients)),
                    method=one.method,
                    reason=one.reason,
                    count=one.count,
                )
                for one in events
            )
        )

    def _expire(self) -> None:
        erased, swept = erase_expired(self._store, PRODUCT), sweep_pixels(self._store)
        if erased or swept:
            _log.info("erased %d expired opinion(s), and %d image(s) of no opinion", erased, swept)

    async def _unblock(self) -> None:
        if await in_pool(self._watchman, self._store.database.unblock):
            _log.warning("a frozen replica's transaction was ended")

    async def _log_checkpoint(self) -> None:
        checkpoint = await asyncio.to_thread(self._checkpoint)
        fields = {field.name: value for field, value in checkpoint.ListFields()}
        _log.info("checkpoint %s", orjson.dumps(fields).decode())
