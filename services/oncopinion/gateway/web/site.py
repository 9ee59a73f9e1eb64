"""What all of the web server's handlers share."""

from dataclasses import dataclass
from typing import Any

from google.protobuf.message import Message
from starlette.requests import Request

from oncopinion.gateway.entrance import UserEntrance
from oncopinion.platform import errors
from oncopinion.platform.admission import Place, held
from oncopinion.platform.apis import METHOD_OF
from oncopinion.platform.limits import MAX_REQUEST_BYTES
from oncopinion.platform.settings import Settings
from oncopinion.v1.registry_pb2 import Caller

_STATUSES: dict[type[Exception], int] = {
    errors.TooLargeError: 413,
    errors.InputError: 400,
    errors.UnauthenticatedError: 401,
    errors.PermissionDeniedError: 403,
    errors.NotFoundError: 404,
    errors.NotAllowedError: 409,
    errors.OverloadedError: 429,
    errors.NoModelError: 503,
    errors.UnavailableError: 503,
    errors.RemoteError: 502,
    errors.DeadlineExceededError: 504,
}


@dataclass(frozen=True)
class Site:
    settings: Settings
    entrance: UserEntrance
    url: str  # As browsers and EHRs call it, with no slash at the end.

    def place_for(self, request: Request, caller: Caller) -> Place:
        """Held while a request is read and answered."""
        self.entrance.trace(request.headers)
        return self.entrance.place_for(caller, self.settings.default_timeout_seconds)

    async def call(self, request: Message, caller: Caller) -> Any:
        """As over gRPC: authorized, and audited."""
        method = METHOD_OF[request.DESCRIPTOR.full_name]
        return await self.entrance.call_with(
            method, request, caller, self.settings.default_timeout_seconds
        )


def status_of(error: Exception) -> int:
    return next((status for kind, status in _STATUSES.items() if isinstance(error, kind)), 500)


def limited(request: Request, limit: int = MAX_REQUEST_BYTES) -> Request:
    """The same request, whose body is refused as soon as it passes the limit."""
    size, stated = 0, request.headers.get("content-length", "")

    async def receive() -> Any:
        nonlocal size
        message = await request.receive()
        size += len(message.get("body", b""))
        if size > limit or (stated.isdecimal() and int(stated[:20]) > limit):
            raise errors.TooLargeError(f"the request is over {limit / (1 << 20):.3g} MiB")
        if place := held.get():
            place.receive(len(message.get("body", b"")))
        return message

    return Request(request.scope, receive)
