"""The registry service: the only one that holds mutable state."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from filelock import FileLock

from oncopinion.platform.files import own_secret
from oncopinion.platform.settings import Settings
from oncopinion.registry.audit import AuditLog
from oncopinion.registry.database import Database
from oncopinion.registry.models import ModelStore
from oncopinion.registry.opinions import OpinionStore
from oncopinion.v1 import registry_pb2 as pb

DATABASE_FILE = "registry.db"


class RegistryService:
    def __init__(self, settings: Settings) -> None:
        home = settings.private_home()
        # Several commands may meet a new home folder at once.
        self._start_up = FileLock(home / "registry.lock")
        with self._start_up:
            self._database = Database(home / DATABASE_FILE)
            self._log = AuditLog(own_secret(home / "audit.key").encode())
        self._opinions = OpinionStore(self._database, self._log)
        self._models = ModelStore(settings, self._database, self._log)

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        try:
            with self._start_up:
                self._models.deploy_configured()
            yield
        finally:
            self._database.close()

    async def ListDeployments(
        self, request: pb.ListDeploymentsRequest
    ) -> pb.ListDeploymentsResponse:
        return pb.ListDeploymentsResponse(models=await asyncio.to_thread(self._models.deployments))

    async def RecordOpinions(self, request: pb.RecordOpinionsRequest) -> pb.RecordOpinionsResponse:
        receipts = await asyncio.to_thread(self._opinions.record, request.items)
        return pb.RecordOpinionsResponse(results=receipts)

    async def ReadOpinion(self, request: pb.ReadOpinionRequest) -> pb.ReadOpinionResponse:
        opinion = await asyncio.to_thread(self._opinions.read, request.id, request.actor)
        return pb.ReadOpinionResponse(opinion=opinion)

    async def CheckAuditLog(self, request: pb.CheckAuditLogRequest) -> pb.CheckAuditLogResponse:
        return pb.CheckAuditLogResponse(report=await asyncio.to_thread(self.verify))

    def verify(self) -> pb.AuditReport:
        with self._database.reading() as connection:
            return self._log.verify(connection)
