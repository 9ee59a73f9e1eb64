"""The registry service: the only one that holds mutable state."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import ExitStack, asynccontextmanager, closing

from oncopinion.platform.files import exclusively, present
from oncopinion.platform.settings import Settings
from oncopinion.registry.audit import AuditLog
from oncopinion.registry.database import Database
from oncopinion.registry.models import ModelStore
from oncopinion.registry.opinions import OpinionStore
from oncopinion.v1 import registry_pb2 as pb

DATABASE_FILE = "registry.db"
_START_UP_LOCK = "start-up.lock"


class RegistryService:
    def __init__(self, settings: Settings) -> None:
        self._home = settings.private_home()
        # Several commands may meet a new home folder at once.
        with exclusively(self._home / _START_UP_LOCK):
            self._database = Database(self._home / DATABASE_FILE)
            with self._database.writing() as connection:
                self._log = AuditLog(connection, self._home / "audit.key")
        self._opinions = OpinionStore(self._database, self._log)
        self._models = ModelStore(settings, self._database, self._log)

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        """Only a process that has the home folder to itself changes what is served."""
        with closing(self._database), ExitStack() as presence:
            with exclusively(self._home / _START_UP_LOCK):
                if (
                    presence.enter_context(present(self._home / "in-use.lock"))
                    or not self._models.deployments()
                ):
                    self._models.deploy_configured()
                else:
                    self._models.require_configured()
            yield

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
