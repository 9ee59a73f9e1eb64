"""The gateway's HTTP server, for the board's pages and CDS Hooks."""

import asyncio
import socket
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, nullcontext

import uvicorn

from oncopinion.gateway.entrance import UserEntrance
from oncopinion.gateway.web.app import web_app
from oncopinion.gateway.web.site import Site
from oncopinion.platform.errors import ConfigurationError
from oncopinion.platform.settings import Settings
from oncopinion.platform.transport import is_loopback

_PORT_OFFSET, _GRACE_SECONDS = 1000, 10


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
        host, _, port = address.replace("localhost:", "127.0.0.1:").rpartition(":")
        family = socket.AF_INET6 if host.startswith("[") else socket.AF_INET
        try:
            self._socket = socket.create_server((host.strip("[]"), int(port)), family=family)
        except OSError as error:
            raise ConfigurationError(
                f"the web server cannot listen on {address}: {error.strerror}; "
                "set `address` in `web`"
            ) from None
        own = f"http{'s' * bool(tls)}://{host}:{self._socket.getsockname()[1]}"
        self.url = str(settings.web.url or own).rstrip("/")

    @asynccontextmanager
    async def running(self, entrance: UserEntrance) -> AsyncIterator[None]:
        tls = self._settings.gateway_tls
        server = uvicorn.Server(
            uvicorn.Config(
                web_app(Site(self._settings, entrance, self.url)),
                lifespan="off",
                ws="none",
                log_config=None,
                access_log=False,  # Addresses name opinions and diagnoses.
                server_header=False,
                proxy_headers=False,
                timeout_graceful_shutdown=_GRACE_SECONDS,
                ssl_certfile=tls.certificate_file if tls else None,
                ssl_keyfile=tls.key_file if tls else None,
            )
        )
        server.capture_signals = nullcontext  # type: ignore[assignment]
        serving = asyncio.create_task(server.serve([self._socket]))
        try:
            yield
        finally:
            server.should_exit = True
            await serving
