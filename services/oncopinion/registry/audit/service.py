"""The RPCs of the audit log."""

import asyncio
from collections.abc import Sequence
from concurrent.futures import Executor
from contextlib import suppress

from oncopinion.bundle.files import Bundle
from oncopinion.platform import actions, calls
from oncopinion.platform.errors import IntegrityError, NotFoundError
from oncopinion.platform.threads import in_pool
from oncopinion.registry.audit.checkpoints import make_checkpoint
from oncopinion.registry.audit.fhir import audit_event
from oncopinion.registry.audit.log import event
from oncopinion.registry.audit.search import search_log
from oncopinion.registry.audit.verification import verify_log
from oncopinion.registry.store import Store
from oncopinion.v1 import audit_pb2 as pb


class AuditService:
    def __init__(self, store: Store, scanners: Executor) -> None:
        self._store, self._scanners = store, scanners

    async def VerifyAudit(self, request: pb.VerifyAuditRequest) -> pb.VerifyAuditResponse:
        report = await in_pool(self._scanners, verify_store, self._store, request.checkpoints)
        return pb.VerifyAuditResponse(report=report)

    async def MakeCheckpoint(self, request: pb.MakeCheckpointRequest) -> pb.MakeCheckpointResponse:
        return pb.MakeCheckpointResponse(checkpoint=await asyncio.to_thread(self._checkpoint))

    async def SearchAudit(self, request: pb.SearchAuditRequest) -> pb.SearchAuditResponse:
        return await in_pool(self._scanners, self._search, request)

    def _checkpoint(self) -> pb.Checkpoint:
        with self._store.database.reading() as connection:
            return make_checkpoint(connection, self._store.log)

    def _search(self, request: pb.SearchAuditRequest) -> pb.SearchAuditResponse:
        store, caller = self._store, calls.who()
        if request.model.strip():
            _require_known(request.model, store)
        with store.database.reading() as connection:
            found = search_log(connection, store.log, request, caller.organization)
        patients = store.log.keys.pseudonyms([request.patient])
        store.audit(
            event(actions.AUDIT_SEARCHED, caller, patients=patients, count=len(found.records))
        )
        for record in found.records if request.as_fhir else ():
            record.fhir = audit_event(record, store.log.name)
        return found


def _require_known(model: str, store: Store) -> None:
    """A mistyped name must not pass for a model that gave no opinion."""
    if (name := model.partition(":")[0].strip().lower()) != "sha256":
        with suppress(IntegrityError):
            store.catalog().known_name(name)


def verify_store(store: Store, checkpoints: Sequence[pb.Checkpoint] = ()) -> pb.AuditReport:
    with store.database.reading() as connection:
        report = verify_log(connection, store.log, checkpoints)
    if report.intact and (damage := store.database.damage()):
        return pb.AuditReport(head=report.head, fault=f"the database's file is damaged: {damage}")
    for version in store.catalog().versions.values() if report.intact else ():
        model = version.model
        try:
            Bundle.fetch(store.bundles, model.digest)
        except (IntegrityError, NotFoundError) as error:
            fault = f"the bundle of {model.name} version {model.version} is damaged: {error}"
            return pb.AuditReport(intact=False, head=report.head, fault=fault)
    return report
