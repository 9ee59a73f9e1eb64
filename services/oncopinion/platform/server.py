"""A gRPC server with health checks and reflection."""

import asyncio
from collections.abc import Awaitable

import grpc
from google.protobuf.descriptor import ServiceDescriptor
from grpc_health.v1 import health, health_pb2, health_pb2_grpc
from grpc_reflection.v1alpha import reflection

from oncopinion.platform.auth import loopback_address, server_token
from oncopinion.platform.errors import ConfigurationError
from oncopinion.platform.rpc import SERVER_OPTIONS, grpc_handlers
from oncopinion.platform.settings import Settings

_GRACE_SECONDS = 10


class Server:
    """Binds when it is made, so that an occupied port fails before any slow start-up."""

    def __init__(self, address: str, settings: Settings) -> None:
        self._settings = settings
        self._server = grpc.aio.server(options=SERVER_OPTIONS)
        self._health = health.aio.HealthServicer()
        address = loopback_address(address)
        try:
            port = self._server.add_insecure_port(address)
        except RuntimeError:
            raise ConfigurationError(
                f"cannot listen on {address}: the port is in use, or not open to this user"
            ) from None
        self.address = f"{address.rpartition(':')[0]}:{port}"

    async def start(self, descriptor: ServiceDescriptor, starting: Awaitable[object]) -> None:
        """Health checks are answered at once, with NOT_SERVING until the service has started."""
        token, seconds = server_token(self._settings), self._settings.default_timeout_seconds
        service: asyncio.Future[object] = asyncio.get_running_loop().create_future()
        self._server.add_generic_rpc_handlers([grpc_handlers(descriptor, service, token, seconds)])
        health_pb2_grpc.add_HealthServicer_to_server(self._health, self._server)
        names = [descriptor.full_name, health.SERVICE_NAME, reflection.SERVICE_NAME]
        reflection.enable_server_reflection(names, self._server)
        for name in ("", descriptor.full_name):
            await self._health.set(name, health_pb2.HealthCheckResponse.NOT_SERVING)
        await self._server.start()
        service.set_result(await starting)
        for name in ("", descriptor.full_name):
            await self._health.set(name, health_pb2.HealthCheckResponse.SERVING)

    async def stop(self) -> None:
        """Refuse new calls, and let those under way finish."""
        await self._health.enter_graceful_shutdown()
        await self._server.stop(_GRACE_SECONDS)
