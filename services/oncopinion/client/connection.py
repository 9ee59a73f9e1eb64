"""Calls to a gateway, or to services in this process, from ordinary threads."""

import asyncio
import threading
import uuid
from collections.abc import Awaitable, Callable
from concurrent.futures import Future, wait
from contextlib import AsyncExitStack
from functools import partial
from typing import TYPE_CHECKING, Any, Self

import uvloop
from google.protobuf.descriptor import MethodDescriptor
from google.protobuf.message import Message

from oncopinion.client.retrying import retried
from oncopinion.platform import auth
from oncopinion.platform.apis import GATEWAY, METHOD_OF
from oncopinion.platform.channels import to_the_gateway
from oncopinion.platform.errors import UnauthenticatedError, UnavailableError
from oncopinion.platform.rpc import Metadata, invoke
from oncopinion.platform.settings import Settings, load_settings
from oncopinion.platform.stubs import remote_service
from oncopinion.platform.transport import is_loopback
from oncopinion.v1.gateway_pb2 import AskRequest

if TYPE_CHECKING:
    from oncopinion.hosting import Purpose


class Connection:
    """Threads may share it. Close it, or use it in a `with` block."""

    _purpose: "Purpose"
    _send: Callable[[MethodDescriptor, Callable[[], Any]], Awaitable[Any]]

    def __init__(
        self,
        address: str | None = None,
        *,
        in_process: bool = False,
        token: str | None = None,
        timeout: float | None = None,
        retries: int = 5,
        settings: Settings | None = None,
    ) -> None:
        """With `in_process`, the services run inside this process and no server is needed."""
        settings = settings or load_settings()
        self._timeout = timeout or settings.default_timeout_seconds
        self._retries = 0 if in_process else retries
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
        if isinstance(request, AskRequest):
            request = self._repeatable(request)
        return self._start(type(request), lambda: request).result()

    def _repeatable(self, request: AskRequest) -> AskRequest:
        """With an id, so that a retry makes no second opinion."""
        if request.request_id or request.reuse or not self._retries:
            return request
        named = AskRequest(request_id=str(uuid.uuid4()))
        named.MergeFrom(request)
        return named

    def _start(self, kind: type[Message], request: Callable[[], Any]) -> Future[Any]:
        """`request` gives one of that kind, or a stream of them, for each attempt."""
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
        self._send = lambda method, request: entrance.call_with(
            method, request(), caller, self._timeout
        )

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
        channels = to_the_gateway(address, settings)
        self._stack.push_async_callback(channels.close)
        gateway = remote_service("gateway", channels, metadata, f"the gateway at {address}")

        def attempts(method: MethodDescriptor, request: Callable[[], Any]) -> Awaitable[Any]:
            rpc, repeatable = getattr(gateway, method.name), method.containing_service is GATEWAY
            if method.name == "Ask" and request().reuse:  # It needs a case that names its patient.
                repeatable = False
            return retried(lambda: rpc(request()), self._retries, repeatable=repeatable)

        self._send = lambda *call: invoke(partial(attempts, *call), None, self._timeout)
