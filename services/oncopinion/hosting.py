"""Puts the five services together: all in one process, or one with the others remote."""

import asyncio
import importlib
import signal
from collections.abc import AsyncIterator, Callable
from contextlib import AsyncExitStack, asynccontextmanager
from typing import Any

from google.protobuf.descriptor import ServiceDescriptor

from oncopinion.platform.auth import server_token
from oncopinion.platform.rpc import open_channel, remote_service
from oncopinion.platform.server import Server
from oncopinion.platform.settings import Settings

SERVICES = ("gateway", "intake", "inference", "explanation", "registry")


def descriptor_of(name: str) -> ServiceDescriptor:
    protos = importlib.import_module(f"oncopinion.v1.{name}_pb2")
    descriptor: ServiceDescriptor = protos.DESCRIPTOR.services_by_name[f"{name.title()}Service"]
    return descriptor


class Host:
    """Makes each service once. Imports wait until then, so a process loads only what it runs."""

    def __init__(self, settings: Settings, local: tuple[str, ...], stack: AsyncExitStack) -> None:
        self._settings = settings
        self._local = local
        self._stack = stack
        self._made: dict[str, Any] = {}

    async def service(self, name: str) -> Any:
        if name not in self._made:
            self._made[name] = (
                await self._start(name) if name in self._local else self._remote(name)
            )
        return self._made[name]

    async def _start(self, name: str) -> Any:
        module = importlib.import_module(f"oncopinion.{name}.service")
        needs = {"gateway": SERVICES[1:], "inference": ("registry",)}.get(name, ())
        peers = {peer: await self.service(peer) for peer in needs}
        service = getattr(module, f"{name.title()}Service")(self._settings, **peers)
        if hasattr(service, "running"):
            await self._stack.enter_async_context(service.running())
        return service

    def _remote(self, name: str) -> Any:
        address = self._settings.address_of(name)
        channel = open_channel(address)
        self._stack.push_async_callback(channel.close, None)
        peer = f"the {name} service at {address}"
        return remote_service(descriptor_of(name), channel, server_token(self._settings), peer)


@asynccontextmanager
async def hosted(settings: Settings, local: tuple[str, ...] = SERVICES) -> AsyncIterator[Host]:
    async with AsyncExitStack() as stack:
        yield Host(settings, local, stack)


async def serve(settings: Settings, only: str | None, on_ready: Callable[[str], None]) -> None:
    """Serve until SIGINT or SIGTERM. With all five in one process, only the gateway listens."""
    name = only or "gateway"
    server = Server(settings.address_of(name), settings)
    async with hosted(settings, (only,) if only else SERVICES) as host:
        try:
            await server.start(descriptor_of(name), host.service(name))
            stop = asyncio.Event()
            for number in (signal.SIGINT, signal.SIGTERM):
                asyncio.get_running_loop().add_signal_handler(number, stop.set)
            on_ready(server.address)
            await stop.wait()
        finally:
            await server.stop()
