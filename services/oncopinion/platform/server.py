"""A gRPC server with health checks and reflection."""

import asyncio
from collections.abc import Awaitable

import grpc
from grpc_health.v1 import health, health_pb2, health_pb2_grpc
from grpc_reflection.v1alpha import reflection

from oncopinion.platform.apis import APIS
from oncopinion.platform.rpc import Entrance, grpc_handlers
from oncopinion.platform.settings import Settings
from oncopinion.platform.transport import SERVER_OPTIONS, listen

_GRACE_SECONDS = 10


class Server:
    """Binds when it is made, so that an occupied port fails before any slow start-up."""

    def __init__(self, name: str, settings: Settings) -> None:
        self._apis, self._seconds = APIS[name], settings.default_timeout_seconds
        self._server = grpc.aio.server(options=SERVER_OPTIONS)
        self._health = health.aio.HealthServicer()
        self.address = listen(self._server, name, settings)

    async def start(self, starting: Awaitable[Entrance]) -> None:
        """Health checks are answered at once, with NOT_SERVING until the service has started."""
        started: asyncio.Future[Entrance] = asyncio.get_running_loop().create_future()
        self._server.add_generic_rpc_handlers(
            [grpc_handlers(api, started, self._seconds) for api in self._apis]
        )
        health_pb2_grpc.add_HealthServicer_to_server(self._health, self._server)
        names = [api.full_name for api in self._apis]
        listed = [*names, health.SERVICE_NAME, reflection.SERVICE_NAME]
        reflection.enable_server_reflection(listed, self._server)
        for name in ("", *names):
            await self._health.set(name, health_pb2.HealthCheckResponse.NOT_SERVING)
        await self._server.start()
        started.set_result(await starting)
        for name in ("", *names):
            await self._health.set(name, health_pb2.HealthCheckResponse.SERVING)

    async def stop(self) -> None:
        """Refuse new calls, and let those under way finish."""
        await self._health.enter_graceful_shutdown()
        await self._server.stop(_GRACE_SECONDS)
