"""Calls to a gateway, or to services in this process, from ordinary threads."""

import asyncio
import threading
from collections.abc import Awaitable, Callable
from concurrent.futures import Future, wait
from contextlib import AsyncExitStack
from functools import partial
from typing import TYPE_CHECKING, Any, Self

import uvloop
from google.protobuf.descriptor import MethodDescriptor
from google.protobuf.message import Message

from oncopinion.platform import auth
from oncopinion.platform.apis import APIS, METHOD_OF
from oncopinion.platform.errors import UnauthenticatedError, UnavailableError
from oncopinion.platform.rpc import Metadata, invoke, remote_service
from oncopinion.platform.settings import Settings, load_settings
from oncopinion.platform.transport import gateway_channel, is_loopback

if TYPE_CHECKING:
    from oncopinion.hosting import Purpose


class Connection:
    """Threads may share it. Close it, or use it in a `with` block."""

    _purpose: "Purpose"
    _send: Callable[[MethodDescriptor, Any], Awaitable[Any]]

    def __init__(
        self,
        address: str | None = None,
        *,
        in_process: bool = False,
        token: str | None = None,
        timeout: float | None = None,
        settings: Settings | None = None,
    ) -> None:
        """With `in_process`, the services run inside this process and no server is needed."""
        settings = settings or load_settings()
        self._timeout = timeout or settings.default_timeout_seconds
        self._stack = AsyncExitStack()
        self._open, self._closing = True, threading.Lock()
        self._under_way: set[Future[Any]] = set()
        self._loop = uvloop.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)
        self._thread.start()
        opening = self._host(settings) if in_process else self._connect(settings, address, token)
        try:
            asyncio.run_coroutine_threadsafe(opening, self._loop).result()
        except Exception:
            self.close()
            raise

    def close(self) -> None:
        """Calls under way are finished first; later ones raise `UnavailableError`."""
        with self._closing:
            was_open, self._open = self._open, False
        if was_open:
            wait(self._under_way.copy())
            # A canceled task's thread may still be writing to the home folder.
            for step in (self._stack.aclose(), self._loop.shutdown_default_executor()):
                asyncio.run_coroutine_threadsafe(step, self._loop).result()
            self._loop.call_soon_threadsafe(self._loop.stop)
            self._thread.join()
            self._loop.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def call(self, request: Message) -> Any:
        """The response of the RPC that takes this request."""
        return self._start(type(request), request).result()

    def _start(self, kind: type[Message], request: Any) -> Future[Any]:
        """`request` is one of that kind, or a stream of them."""
        method = METHOD_OF[kind.DESCRIPTOR.full_name]

        async def send() -> Any:
            response = await self._send(method, request)
            return response.response if method.client_streaming else response

        with self._closing:
            if not self._open:
                raise UnavailableError("the client is closed")
            future = asyncio.run_coroutine_threadsafe(send(), self._loop)
            self._under_way.add(future)
        future.add_done_callback(self._under_way.discard)
        return future

    async def _host(self, settings: Settings) -> None:
        from oncopinion.hosting import Host

        caller = auth.local_caller(settings, auth.own_name(settings))
        entrance = await Host(settings, self._stack, self._purpose).for_users()
        self._send = partial(entrance.call_with, caller=caller, seconds=self._timeout)

    async def _connect(self, settings: Settings, address: str | None, token: str | None) -> None:
        address = address or settings.gateway_address
        if not (token or settings.token_file or is_loopback(address)):
            raise UnauthenticatedError(f"{address} needs a token; set ONCOPINION_TOKEN_FILE")
        path = settings.token_file or settings.home.expanduser() / auth.USERS_TOKEN
        actor = auth.own_name(settings).encode()

        def metadata() -> Metadata:
            # Read each time, since an access token is replaced every few minutes.
            sent = token or auth.read_token(path)
            if not (sent.isascii() and sent.isprintable()):
                raise UnauthenticatedError("a token is one line of ASCII")
            return [("authorization", f"Bearer {sent}"), (auth.ACTOR_KEY, actor)]

        metadata()
        channel = await self._stack.enter_async_context(gateway_channel(address, settings))
        gateway = remote_service(APIS["gateway"], channel, metadata, f"the gateway at {address}")
        self._send = lambda method, request: invoke(
            partial(getattr(gateway, method.name), request), None, self._timeout
        )
