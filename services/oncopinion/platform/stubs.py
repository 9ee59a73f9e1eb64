"""A service as its callers hold it: an object with a coroutine for each RPC, here or elsewhere."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable
from contextlib import suppress
from types import SimpleNamespace
from typing import Any

import grpc
from google.protobuf.descriptor import MethodDescriptor, ServiceDescriptor
from google.protobuf.message_factory import GetMessageClass

from oncopinion.platform import calls
from oncopinion.platform.apis import APIS
from oncopinion.platform.channels import Channels
from oncopinion.platform.observing import observed
from oncopinion.platform.rpc import ADMITTED, Metadata
from oncopinion.platform.status import from_rpc_error

Rpc = Callable[[Any], Awaitable[Any]]


def local_service(name: str, service: object) -> Any:
    """Its calls are measured and traced as if they had come over the network."""

    def caller(method: MethodDescriptor) -> Rpc:
        return lambda request: observed(name, method, getattr(service, method.name)(request))

    return _with_each(APIS[name], caller)


def remote_service(
    name: str, channels: Channels, metadata: Callable[[], Metadata], peer: str
) -> Any:
    def caller(method: MethodDescriptor) -> Rpc:
        channel: Any = None
        rpc: Any = None

        async def call(request: Any) -> Any:
            nonlocal channel, rpc
            if channel is not (current := channels.current()):
                channel, rpc = current, _rpc(current, method)
            options = {"timeout": calls.time_left(), "metadata": metadata()}
            try:
                if method.client_streaming:
                    return await _stream(rpc(**options), request)
                return await rpc(request, **options)
            except grpc.RpcError as error:
                raise from_rpc_error(error, peer) from None

        return call

    return _with_each(APIS[name], caller)


def _with_each(apis: Iterable[ServiceDescriptor], caller: Callable[[MethodDescriptor], Rpc]) -> Any:
    return SimpleNamespace(**{m.name: caller(m) for api in apis for m in api.methods})


def _rpc(channel: grpc.aio.Channel, method: MethodDescriptor) -> Any:
    kind: Any = channel.stream_unary if method.client_streaming else channel.unary_unary
    return kind(
        f"/{method.containing_service.full_name}/{method.name}",
        GetMessageClass(method.input_type).SerializeToString,
        GetMessageClass(method.output_type).FromString,
    )


async def _stream(call: Any, requests: AsyncIterator[Any]) -> Any:
    """Not left to gRPC, which would swallow an error of `requests`."""
    try:
        if ADMITTED not in (await call.initial_metadata() or ()):
            return await call
        with suppress(asyncio.InvalidStateError):
            async for request in requests:
                await call.write(request)
            await call.done_writing()
        return await call
    finally:
        call.cancel()
