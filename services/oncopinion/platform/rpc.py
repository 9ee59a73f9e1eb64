"""How a call reaches a service. Services are plain objects with one coroutine for each RPC.

That of a client stream takes an asynchronous iterator of requests.
"""

import asyncio
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Mapping
from contextlib import suppress
from functools import partial
from types import SimpleNamespace
from typing import Any, Protocol

import grpc
from google.protobuf.descriptor import MethodDescriptor, ServiceDescriptor
from google.protobuf.message import DecodeError
from google.protobuf.message_factory import GetMessageClass

from oncopinion.platform import calls
from oncopinion.platform.errors import (
    DeadlineExceededError,
    InputError,
    TooLargeError,
    UnavailableError,
    as_typed,
)
from oncopinion.platform.status import from_rpc_error, to_status
from oncopinion.v1.registry_pb2 import Caller

Metadata = list[tuple[str, str | bytes]]
Receive = Callable[[], Awaitable[Any]]
"""Gives the request, or the stream of them."""

_PATIENCE_SECONDS = 10
_ADMITTED = "oncopinion-admitted"


class Entrance(Protocol):
    """Stands before a server's services, and decides who comes in."""

    async def admit(
        self, method: MethodDescriptor, metadata: Mapping[str, Any], context: Any
    ) -> Caller | None: ...

    async def call(
        self, method: MethodDescriptor, receive: Receive, caller: Caller | None, seconds: float
    ) -> Any: ...


async def invoke(work: Callable[[], Awaitable[Any]], caller: Caller | None, seconds: float) -> Any:
    """The one wrapper around every call from outside: caller, deadline and typed errors."""
    calls.caller.set(caller)
    calls.deadline.set(time.monotonic() + seconds)
    try:
        async with asyncio.timeout(seconds):
            return await work()
    except TimeoutError:
        raise DeadlineExceededError(f"no answer within {seconds:.3g} s") from None
    except Exception as error:
        raise as_typed(error) from None


def grpc_handlers(
    descriptor: ServiceDescriptor, started: "asyncio.Future[Entrance]", default_seconds: float
) -> grpc.GenericRpcHandler:
    """All are streams of bytes, as on the wire, so that no stranger's message is taken in."""

    async def handle(method: MethodDescriptor, _: object, context: Any) -> Any:
        admitted = False
        try:
            if not (
                started.done() or (await asyncio.wait([started], timeout=_PATIENCE_SECONDS))[0]
            ):
                raise UnavailableError(
                    f"{descriptor.name} is still starting; its log says what it waits for"
                )
            entrance = started.result()
            caller = await entrance.admit(method, dict(context.invocation_metadata()), context)
            admitted, left = True, context.time_remaining()
            if method.client_streaming:
                await context.send_initial_metadata([(_ADMITTED, "yes")])
            receive = partial(_receive, method, context)
            return await entrance.call(
                method, receive, caller, default_seconds if left is None else left
            )
        except Exception as error:
            if admitted and method.client_streaming and not isinstance(error, TooLargeError):
                await _drain(context)
            await context.abort_with_status(to_status(as_typed(error)))

    return grpc.method_handlers_generic_handler(
        descriptor.full_name,
        {
            method.name: grpc.stream_unary_rpc_method_handler(
                partial(handle, method), None, GetMessageClass(method.output_type).SerializeToString
            )
            for method in descriptor.methods
        },
    )


async def _receive(method: MethodDescriptor, context: Any) -> Any:
    async def message() -> Any:
        if (content := await context.read()) is grpc.aio.EOF:
            return None
        try:
            return GetMessageClass(method.input_type).FromString(content)
        except DecodeError:
            raise InputError(f"a message is not a valid {method.input_type.name}") from None

    async def messages() -> AsyncIterator[Any]:
        while (one := await message()) is not None:
            yield one

    if method.client_streaming:
        return messages()
    if (request := await message()) is None:
        raise InputError("no message was sent")
    return request


async def _drain(context: Any) -> None:
    """grpc.aio loses the status of a call that ends while its client is writing."""
    with suppress(TimeoutError):
        async with asyncio.timeout(_PATIENCE_SECONDS):
            while await context.read() is not grpc.aio.EOF:
                pass


def remote_service(
    descriptors: Iterable[ServiceDescriptor],
    channel: grpc.aio.Channel,
    metadata: Callable[[], Metadata],
    peer: str,
) -> Any:
    """An object with the services' coroutines, which calls them over `channel`."""

    def caller(method: MethodDescriptor) -> Callable[[Any], Awaitable[Any]]:
        rpc: Any = (channel.stream_unary if method.client_streaming else channel.unary_unary)(
            f"/{method.containing_service.full_name}/{method.name}",
            GetMessageClass(method.input_type).SerializeToString,
            GetMessageClass(method.output_type).FromString,
        )

        async def call(request: Any) -> Any:
            options = {"timeout": calls.time_left(), "metadata": metadata()}
            try:
                if method.client_streaming:
                    return await _stream(rpc(**options), request)
                return await rpc(request, **options)
            except grpc.RpcError as error:
                raise from_rpc_error(error, peer) from None

        return call

    return SimpleNamespace(**{m.name: caller(m) for one in descriptors for m in one.methods})


async def _stream(call: Any, requests: AsyncIterator[Any]) -> Any:
    """Not left to gRPC, which would swallow an error of `requests`."""
    try:
        if _ADMITTED not in (await call.initial_metadata() or ()):
            return await call
        with suppress(asyncio.InvalidStateError):
            async for request in requests:
                await call.write(request)
            await call.done_writing()
        return await call
    finally:
        call.cancel()
