"""The gateway's HTTP server, for the board's pages and CDS Hooks."""

import asyncio
import math
import socket
import ssl
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, nullcontext
from functools import lru_cache

import uvicorn

from oncopinion.gateway.entrance import UserEntrance
from oncopinion.gateway.web.app import web_app
from oncopinion.gateway.web.site import Site
from oncopinion.platform.certificates import Certificates, Pems, certificates_of
from oncopinion.platform.errors import ConfigurationError
from oncopinion.platform.settings import Settings
from oncopinion.platform.transport import host_and_port, is_loopback, spelled

_PORT_OFFSET = 1000


def web_address(settings: Settings) -> str | None:
    """Beyond loopback, it listens only when asked to."""
    if stated := settings.web.address:
        return None if stated == "off" else stated
    if not is_loopback(settings.gateway_address):
        return None
    port = int(settings.gateway_address.rpartition(":")[2])
    return f"127.0.0.1:{port and (port + _PORT_OFFSET) % (1 << 16)}"


class WebServer:
    """Binds when it is made, so that an occupied port fails before any slow start-up."""

    def __init__(self, address: str, settings: Settings) -> None:
        self._settings, tls = settings, settings.gateway_tls
        if not (is_loopback(address) or (tls and settings.oidc and settings.web.url)):
            raise ConfigurationError(
                f"{address} is not a loopback address, so the web server needs TLS and "
                "authentication; set `gateway_tls`, `oidc`, and `url` in `web`"
            )
        host, port = host_and_port(address)
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        try:
            self._socket = socket.create_server((host, port), family=family)
        except OSError as error:
            raise ConfigurationError(
                f"the web server cannot listen on {address}: {error.strerror}; "
                "set `address` in `web`"
            ) from None
        own = f"http{'s' * bool(tls)}://{spelled(host, self._socket.getsockname()[1])}"
        self.url = str(settings.web.url or own).rstrip("/")
        self._server: uvicorn.Server | None = None

    def stop(self) -> None:
        if self._server:
            self._server.should_exit = True

    @asynccontextmanager
    async def running(self, entrance: UserEntrance) -> AsyncIterator[None]:
        tls = self._settings.gateway_tls
        self._server = server = uvicorn.Server(
            uvicorn.Config(
                web_app(Site(self._settings, entrance, self.url)),
                lifespan="off",
                ws="none",
                log_config=None,
                access_log=False,  # Addresses name opinions and diagnoses.
                server_header=False,
                proxy_headers=False,
                timeout_graceful_shutdown=math.ceil(self._settings.grace_seconds),
                ssl_context_factory=(lambda *_: _renewing(certificates_of(tls))) if tls else None,
            )
        )
        server.capture_signals = nullcontext  # type: ignore[assignment]
        serving = asyncio.create_task(server.serve([self._socket]))
        try:
            yield
        finally:
            self.stop()
            await serving


def _renewing(certificates: Certificates) -> ssl.SSLContext:
    @lru_cache(1)
    def context_for(_: Pems) -> ssl.SSLContext:
        context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
        context.load_cert_chain(certificates.certificate_file, certificates.key_file)
        return context

    def choose(connection: ssl.SSLObject | ssl.SSLSocket, *_: object) -> None:
        connection.context = context_for(certificates.current())

    first = context_for(certificates.current())
    first.sni_callback = choose
    return first
