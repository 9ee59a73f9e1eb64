"""How a call reaches a service. Services are plain objects with one coroutine for each RPC.

That of a client stream takes an asynchronous iterator of requests.
"""

import asyncio
from collections.abc import Awaitable, Callable, Mapping
from contextlib import suppress
from functools import partial
from typing import Any, Protocol

import grpc
from google.protobuf.descriptor import MethodDescriptor, ServiceDescriptor
from google.protobuf.message_factory import GetMessageClass

from oncopinion.platform import calls
from oncopinion.platform.admission import Place
from oncopinion.platform.arrivals import arrivals
from oncopinion.platform.errors import (
    DeadlineExceededError,
    OncopinionError,
    TooLargeError,
    UnavailableError,
    as_typed,
    forget_frames,
)
from oncopinion.platform.observing import observed
from oncopinion.platform.receiving import receive_request
from oncopinion.platform.status import to_status
from oncopinion.v1.registry_pb2 import Caller

Metadata = list[tuple[str, str | bytes]]
Receive = Callable[[], Awaitable[Any]]
"""Gives the request, or the stream of them."""

ADMITTED = "oncopinion-admitted"

_PATIENCE_SECONDS = 10


class Entrance(Protocol):
    """Stands before a server's services, and decides who comes in."""

    async def admit(
        self, method: MethodDescriptor, metadata: Mapping[str, Any], context: Any
    ) -> Caller | None: ...

    def trace(self, metadata: Mapping[str, Any]) -> None: ...

    def place_for(self, caller: Caller | None, seconds: float) -> Place: ...

    async def call(
        self, method: MethodDescriptor, receive: Receive, caller: Caller | None, seconds: float
    ) -> Any: ...


async def invoke(work: Callable[[], Awaitable[Any]], caller: Caller | None, seconds: float) -> Any:
    """The one wrapper around every call from outside: caller, deadline and typed errors."""
    calls.caller.set(caller)
    calls.deadline.set(due := calls.Deadline(seconds))
    try:
        async with asyncio.timeout(seconds):
            return await work()
    except asyncio.CancelledError:
        due.expire()
        raise
    except TimeoutError:
        raise DeadlineExceededError(f"no answer within {seconds:.3g} s") from None
    except Exception as error:
        raise as_typed(error) from None


def grpc_handlers(
    service: str,
    descriptor: ServiceDescriptor,
    started: "asyncio.Future[Entrance]",
    default_seconds: float,
) -> grpc.GenericRpcHandler:
    """All are streams of bytes, as on the wire, so that no stranger's message is taken in."""

    async def handle(method: MethodDescriptor, _: object, context: Any) -> Any:
        arrivals.count += 1
        arrivals.under_way += 1
        try:
            metadata = dict(context.invocation_metadata())
            try:
                entrance = started.result() if started.done() else await once_started()
                caller = await entrance.admit(method, metadata, context)
                left = context.time_remaining()
                seconds = default_seconds if left is None else left
                place = entrance.place_for(caller, seconds)
            except Exception as error:
                return await observed(service, method, _fail(error))
            with place:
                entrance.trace(metadata)
                work = answer(method, context, entrance, caller, place)
                return await observed(service, method, work, seconds)
        except Exception as error:
            status = to_status(as_typed(error))
            forget_frames(error)
        finally:
            arrivals.under_way -= 1
        return await context.abort_with_status(status)

    async def once_started() -> Entrance:
        if not (await asyncio.wait([started], timeout=_PATIENCE_SECONDS))[0]:
            raise UnavailableError(
                f"{descriptor.name} is still starting; its log says what it waits for"
            )
        return started.result()

    async def answer(
        method: MethodDescriptor,
        context: Any,
        entrance: Entrance,
        caller: Caller | None,
        place: Place,
    ) -> Any:
        receive = partial(receive_request, method, context, place)
        if method.client_streaming:
            await context.send_initial_metadata([(ADMITTED, "yes")])
        try:
            return await entrance.call(method, receive, caller, place.seconds)
        except OncopinionError as error:
            if method.client_streaming and not isinstance(error, TooLargeError):
                place.let_go()
                await _drain(context)
            raise

    return grpc.method_handlers_generic_handler(
        descriptor.full_name,
        {
            method.name: grpc.stream_unary_rpc_method_handler(
                partial(handle, method), None, GetMessageClass(method.output_type).SerializeToString
            )
            for method in descriptor.methods
        },
    )


async def _fail(error: Exception) -> None:
    raise error


async def _drain(context: Any) -> None:
    """grpc.aio loses the status of a call that ends while its client is writing."""
    with suppress(TimeoutError):
        async with asyncio.timeout(_PATIENCE_SECONDS):
            while await context.read() is not grpc.aio.EOF:
                pass
