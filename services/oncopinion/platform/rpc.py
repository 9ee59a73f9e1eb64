"""How a call reaches a service. Services are plain objects with one coroutine for each RPC.

That of a client stream takes an asynchronous iterator of requests.
"""

import asyncio
import time
from collections.abc import Awaitable, Callable
from types import SimpleNamespace
from typing import Any, TypeVar

import grpc
from google.protobuf.descriptor import MethodDescriptor, ServiceDescriptor
from google.protobuf.message_factory import GetMessageClass

from oncopinion.platform import calls
from oncopinion.platform.auth import authenticate, loopback_address
from oncopinion.platform.errors import (
    DeadlineExceededError,
    OncopinionError,
    UnavailableError,
    as_typed,
)
from oncopinion.platform.limits import MAX_REQUEST_BYTES
from oncopinion.platform.status import from_rpc_error, to_status

Request = TypeVar("Request")
Response = TypeVar("Response")

_START_UP_SECONDS = 10
# Above the request limit, so that a request just past it gets our own error and not gRPC's.
_MAX_MESSAGE_BYTES = MAX_REQUEST_BYTES + (16 << 20)
SERVER_OPTIONS = (("grpc.so_reuseport", 0), ("grpc.max_receive_message_length", _MAX_MESSAGE_BYTES))
CHANNEL_OPTIONS = (
    ("grpc.max_receive_message_length", _MAX_MESSAGE_BYTES),
    ("grpc.enable_http_proxy", 0),
    ("grpc.initial_reconnect_backoff_ms", 100),
    ("grpc.max_reconnect_backoff_ms", 1000),
)


async def invoke(
    method: Callable[[Request], Awaitable[Response]], request: Request, actor: str, seconds: float
) -> Response:
    """The one wrapper around every call from outside: caller, deadline and typed errors."""
    calls.actor.set(actor)
    calls.deadline.set(time.monotonic() + seconds)
    try:
        async with asyncio.timeout(seconds):
            return await method(request)
    except TimeoutError:
        raise DeadlineExceededError(f"no answer within {seconds:.3g} s") from None
    except Exception as error:
        raise as_typed(error) from None


def grpc_handlers(
    descriptor: ServiceDescriptor,
    service: "asyncio.Future[object]",
    token: str,
    default_seconds: float,
) -> grpc.GenericRpcHandler:
    def handler(method: MethodDescriptor) -> "grpc.RpcMethodHandler[Any, Any]":
        async def implementation(request: Any) -> Any:
            if (
                not service.done()
                and not (await asyncio.wait([service], timeout=_START_UP_SECONDS))[0]
            ):
                raise UnavailableError(
                    f"{descriptor.name} is still starting; its log says what it waits for"
                )
            return await getattr(service.result(), method.name)(request)

        async def handle(request: Any, context: Any) -> Any:
            try:
                metadata = dict(context.invocation_metadata() or ())
                actor = authenticate(metadata.get("authorization", ""), token)
                left = context.time_remaining()
                return await invoke(
                    implementation, request, actor, default_seconds if left is None else left
                )
            except OncopinionError as error:
                await context.abort_with_status(to_status(error))

        streams = method.client_streaming
        make = (
            grpc.stream_unary_rpc_method_handler if streams else grpc.unary_unary_rpc_method_handler
        )
        return make(
            handle,
            GetMessageClass(method.input_type).FromString,
            GetMessageClass(method.output_type).SerializeToString,
        )

    return grpc.method_handlers_generic_handler(
        descriptor.full_name, {method.name: handler(method) for method in descriptor.methods}
    )


def open_channel(address: str) -> grpc.aio.Channel:
    return grpc.aio.insecure_channel(loopback_address(address), CHANNEL_OPTIONS)


def remote_service(
    descriptor: ServiceDescriptor, channel: grpc.aio.Channel, token: str, peer: str
) -> Any:
    """An object with the service's coroutines, which calls it over `channel`."""
    metadata = (("authorization", f"Bearer {token}"),)

    def caller(method: MethodDescriptor) -> Callable[[Any], Awaitable[Any]]:
        rpc = (channel.stream_unary if method.client_streaming else channel.unary_unary)(
            f"/{descriptor.full_name}/{method.name}",
            GetMessageClass(method.input_type).SerializeToString,
            GetMessageClass(method.output_type).FromString,
        )

        async def call(request: Any) -> Any:
            try:
                return await rpc(request, timeout=calls.time_left(), metadata=metadata)
            except grpc.RpcError as error:
                raise from_rpc_error(error, peer) from None

        return call

    return SimpleNamespace(**{method.name: caller(method) for method in descriptor.methods})
