"""How a call reaches a service. Services are plain objects with one coroutine for each RPC.

That of a client stream takes an asynchronous iterator of requests.
"""

import asyncio
import time
from collections.abc import Awaitable, Callable, Iterable, Mapping
from functools import partial
from types import SimpleNamespace
from typing import Any, Protocol

import grpc
from google.protobuf.descriptor import MethodDescriptor, ServiceDescriptor
from google.protobuf.message_factory import GetMessageClass

from oncopinion.platform import calls
from oncopinion.platform.errors import (
    DeadlineExceededError,
    UnavailableError,
    as_typed,
)
from oncopinion.platform.status import from_rpc_error, to_status
from oncopinion.v1.registry_pb2 import Caller

Metadata = list[tuple[str, str | bytes]]

_START_UP_SECONDS = 10


class Entrance(Protocol):
    """Stands before a server's services, and decides who comes in."""

    async def admit(
        self, method: MethodDescriptor, metadata: Mapping[str, Any], context: Any
    ) -> Caller | None: ...

    async def call(
        self, method: MethodDescriptor, request: Any, caller: Caller | None, seconds: float
    ) -> Any: ...


async def invoke(
    method: Callable[[Any], Awaitable[Any]], request: Any, caller: Caller | None, seconds: float
) -> Any:
    """The one wrapper around every call from outside: caller, deadline and typed errors."""
    calls.caller.set(caller)
    calls.deadline.set(time.monotonic() + seconds)
    try:
        async with asyncio.timeout(seconds):
            return await method(request)
    except TimeoutError:
        raise DeadlineExceededError(f"no answer within {seconds:.3g} s") from None
    except Exception as error:
        raise as_typed(error) from None


def grpc_handlers(
    descriptor: ServiceDescriptor, started: "asyncio.Future[Entrance]", default_seconds: float
) -> grpc.GenericRpcHandler:
    async def handle(method: MethodDescriptor, request: Any, context: Any) -> Any:
        try:
            if not (
                started.done() or (await asyncio.wait([started], timeout=_START_UP_SECONDS))[0]
            ):
                raise UnavailableError(
                    f"{descriptor.name} is still starting; its log says what it waits for"
                )
            entrance = started.result()
            caller = await entrance.admit(method, dict(context.invocation_metadata()), context)
            left = context.time_remaining()
            seconds = default_seconds if left is None else left
            return await entrance.call(method, request, caller, seconds)
        except Exception as error:
            await context.abort_with_status(to_status(as_typed(error)))

    def handler(method: MethodDescriptor) -> "grpc.RpcMethodHandler[Any, Any]":
        streams = method.client_streaming
        make = (
            grpc.stream_unary_rpc_method_handler if streams else grpc.unary_unary_rpc_method_handler
        )
        return make(
            partial(handle, method),
            GetMessageClass(method.input_type).FromString,
            GetMessageClass(method.output_type).SerializeToString,
        )

    return grpc.method_handlers_generic_handler(
        descriptor.full_name, {method.name: handler(method) for method in descriptor.methods}
    )


def remote_service(
    descriptors: Iterable[ServiceDescriptor],
    channel: grpc.aio.Channel,
    metadata: Callable[[], Metadata],
    peer: str,
) -> Any:
    """An object with the services' coroutines, which calls them over `channel`."""

    def caller(method: MethodDescriptor) -> Callable[[Any], Awaitable[Any]]:
        rpc = (channel.stream_unary if method.client_streaming else channel.unary_unary)(
            f"/{method.containing_service.full_name}/{method.name}",
            GetMessageClass(method.input_type).SerializeToString,
            GetMessageClass(method.output_type).FromString,
        )

        async def call(request: Any) -> Any:
            try:
                return await rpc(request, timeout=calls.time_left(), metadata=metadata())
            except grpc.RpcError as error:
                raise from_rpc_error(error, peer) from None

        return call

    return SimpleNamespace(**{m.name: caller(m) for one in descriptors for m in one.methods})
