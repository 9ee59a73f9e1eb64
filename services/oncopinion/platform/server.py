"""A gRPC server with health checks and reflection, and another for Kubernetes' probes."""

import asyncio
from collections.abc import Awaitable

import grpc
from grpc_health.v1 import health, health_pb2_grpc
from grpc_health.v1.health_pb2 import HealthCheckResponse
from grpc_reflection.v1alpha import reflection

from oncopinion.platform.apis import APIS
from oncopinion.platform.rpc import Entrance, grpc_handlers
from oncopinion.platform.settings import Settings
from oncopinion.platform.transport import bind, listen, new_server

LIVENESS = "liveness"


class Server:
    """Binds when it is made, so that an occupied port fails before any slow start-up."""

    def __init__(self, name: str, settings: Settings) -> None:
        self._name, self._settings = name, settings
        self._names = [api.full_name for api in APIS[name]]
        self._server, self._health = new_server(settings), health.aio.HealthServicer()
        self.address = listen(self._server, name, settings)
        self._all = [self._server]
        if settings.probe_address:  # A probe can show no certificate.
            self._all.append(grpc.aio.server(options=[("grpc.so_reuseport", 0)]))
            bind(self._all[-1], settings.probe_address, None)

    async def start(self, starting: Awaitable[Entrance]) -> None:
        """Health checks are answered at once, with NOT_SERVING until the service has started."""
        started: asyncio.Future[Entrance] = asyncio.get_running_loop().create_future()
        seconds = self._settings.default_timeout_seconds
        self._server.add_generic_rpc_handlers(
            [grpc_handlers(self._name, api, started, seconds) for api in APIS[self._name]]
        )
        listed = [*self._names, health.SERVICE_NAME, reflection.SERVICE_NAME]
        reflection.enable_server_reflection(listed, self._server)
        await self._health.set(LIVENESS, HealthCheckResponse.SERVING)
        await self.set_ready(False)
        for server in self._all:
            health_pb2_grpc.add_HealthServicer_to_server(self._health, server)
            await server.start()
        started.set_result(await starting)
        await self.set_ready(True)

    async def set_ready(self, ready: bool) -> None:
        status = HealthCheckResponse.SERVING if ready else HealthCheckResponse.NOT_SERVING
        for name in ("", *self._names):
            await self._health.set(name, status)

    async def stop(self) -> None:
        """Refuse new calls, and let those under way finish."""
        await self.set_ready(False)
        await self._server.stop(self._settings.grace_seconds)
        for probes in self._all[1:]:
            await probes.stop(None)
