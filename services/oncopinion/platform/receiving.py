"""A call's messages, counted against the limits. gRPC gives a size only once a message is whole."""

import asyncio
from collections.abc import AsyncIterator
from typing import Any

import grpc
from google.protobuf.descriptor import MethodDescriptor
from google.protobuf.message import DecodeError
from google.protobuf.message_factory import GetMessageClass

from oncopinion.platform.admission import Place
from oncopinion.platform.errors import InputError, OverloadedError

_LOOK_SECONDS = 0.25


async def receive_request(method: MethodDescriptor, context: Any, place: Place) -> Any:
    """Or the stream of them."""

    async def message() -> Any:
        if (content := await _read(context, place)) is grpc.aio.EOF:
            return None
        place.receive(len(content))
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


async def _read(context: Any, place: Place) -> Any:
    """Few of unknown size arrive at once. One that is slow gives way, and is taken to be large."""
    loop, refusal = asyncio.get_running_loop(), None
    timer: asyncio.TimerHandle

    def look_again() -> None:
        """A stall of the event loop must not make a small message look slow."""
        nonlocal timer
        timer = loop.call_later(_LOOK_SECONDS, weigh)

    def weigh() -> None:
        nonlocal refusal
        place.end_turn()
        try:
            place.expect_much()
        except OverloadedError as error:
            refusal = error
            scope.reschedule(0)

    await place.take_turn()
    timer = loop.call_later(_LOOK_SECONDS, look_again)
    try:
        async with asyncio.timeout(None) as scope:
            return await context.read()
    except TimeoutError as error:
        raise refusal or error from None
    finally:
        timer.cancel()
        place.end_turn()
