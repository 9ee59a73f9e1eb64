"""Puts the five services together: all in one process, or one with the others remote."""

import asyncio
import importlib
import signal
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import AsyncExitStack, suppress
from typing import Any, Literal

from oncopinion.gateway.entrance import Authenticate, UserEntrance, authenticator
from oncopinion.platform.apis import SERVICES
from oncopinion.platform.channels import to_a_service
from oncopinion.platform.peers import PeerEntrance, credentials_of
from oncopinion.platform.rpc import Entrance
from oncopinion.platform.server import Server
from oncopinion.platform.settings import Settings
from oncopinion.platform.stubs import local_service, remote_service
from oncopinion.platform.telemetry import exporting
from oncopinion.platform.threads import usable_cores

Purpose = Literal["serve", "ask", "govern", "audit"]
"""The last two need the registry alone, and an audit finds it as it was left."""

_WAITING_THREADS = 4  # For work that waits on a disk or a database.
_NEEDS = {"gateway": SERVICES[1:], "inference": ("registry",)}


class Host:
    """Makes each service once. Imports wait until then, so a process loads only what it runs."""

    def __init__(
        self, settings: Settings, stack: AsyncExitStack, purpose: Purpose, only: str | None = None
    ) -> None:
        self._settings, self._stack, self._purpose, self._only = settings, stack, purpose, only
        self._made: dict[str, Any] = {}

    async def for_users(self, authenticate: Authenticate | None = None) -> UserEntrance:
        registry = await self._peer("registry")
        gateway = await self._service("gateway") if self._purpose in ("serve", "ask") else None
        entrance = UserEntrance(self._settings, gateway, registry, authenticate)
        return await self._stack.enter_async_context(entrance.running())

    async def for_peers(self, name: str) -> Entrance:
        return PeerEntrance(name, self._settings, await self._service(name))

    async def _peer(self, name: str) -> Any:
        service = await self._service(name)
        return service if self._only else local_service(name, service)

    async def _service(self, name: str) -> Any:
        if name not in self._made:
            here = self._only in (None, name)
            self._made[name] = await self._start(name) if here else self._remote(name)
        return self._made[name]

    async def _start(self, name: str) -> Any:
        module = importlib.import_module(f"oncopinion.{name}.service")
        peers = {peer: await self._peer(peer) for peer in _NEEDS.get(name, ())}
        service = getattr(module, f"{name.title()}Service")(self._settings, **peers)
        enter, serves = self._stack.enter_async_context, self._purpose == "serve"
        if name == "inference":
            await enter(service.running(waits=serves))
        elif hasattr(service, "running"):
            await enter(service.running())
        if name == "registry" and self._purpose != "audit":
            await enter(service.deploying(serves=serves, answers=self._purpose != "govern"))
            if serves:
                await enter(service.housekeeping())
        return service

    def _remote(self, name: str) -> Any:
        address = self._settings.address_of(name)
        channels = to_a_service(address, self._settings)
        self._stack.push_async_callback(channels.close)
        credentials = credentials_of(str(self._only), self._settings)
        return remote_service(name, channels, credentials, f"the {name} service at {address}")


async def serve(
    settings: Settings, only: str | None, on_ready: Callable[[str, str | None], None]
) -> None:
    """Serve until SIGINT or SIGTERM. `on_ready` gets the gRPC address, and the pages' if any."""
    name, authenticate, web = only or "gateway", None, None
    if name == "gateway":
        authenticate = authenticator(settings)
    server = Server(name, settings)
    if authenticate:
        from oncopinion.gateway.web.server import WebServer, web_address

        web = WebServer(address, settings) if (address := web_address(settings)) else None
    loop, stop = asyncio.get_running_loop(), asyncio.Event()
    loop.set_default_executor(ThreadPoolExecutor(usable_cores() + _WAITING_THREADS))
    for number in (signal.SIGINT, signal.SIGTERM):
        loop.add_signal_handler(number, stop.set)
    async with AsyncExitStack() as stack:
        stack.enter_context(exporting(name, settings))
        host = Host(settings, stack, "serve", only)

        async def start() -> Entrance:
            if not authenticate:
                return await host.for_peers(name)
            entrance = await host.for_users(authenticate)
            if web:
                await stack.enter_async_context(web.running(entrance))
            return entrance

        starting, stopping = map(asyncio.create_task, (server.start(start()), stop.wait()))
        try:
            await asyncio.wait([starting, stopping], return_when=asyncio.FIRST_COMPLETED)
            starting.cancel()  # It may be waiting for another service.
            with suppress(asyncio.CancelledError):
                await starting
                on_ready(server.address, web.url if web else None)
                await stopping
                # Callers go on sending until they learn that this replica is not ready.
                await server.set_ready(False)
                await asyncio.sleep(settings.drain_seconds)
        finally:
            stopping.cancel()
            if web:
                web.stop()
            await server.stop()
