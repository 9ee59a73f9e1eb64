"""Where users come in: each call is authenticated and authorized, and audited if it fails."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator, Mapping
from contextlib import asynccontextmanager, contextmanager, suppress
from typing import Any

from google.protobuf.descriptor import MethodDescriptor

from oncopinion.gateway.events import Events
from oncopinion.platform import actions, auth, contracts, tracing
from oncopinion.platform.access import authorize_user
from oncopinion.platform.admission import Admission, Place
from oncopinion.platform.apis import GATEWAY
from oncopinion.platform.errors import (
    ConfigurationError,
    NotFoundError,
    OncopinionError,
    OverloadedError,
    PermissionDeniedError,
    UnauthenticatedError,
)
from oncopinion.platform.observing import observed
from oncopinion.platform.rpc import Receive, invoke
from oncopinion.platform.settings import Settings
from oncopinion.platform.subjects import opinion_id
from oncopinion.v1.registry_pb2 import Caller, Event

Authenticate = Callable[[Mapping[str, Any]], Awaitable[Caller]]


def authenticator(settings: Settings) -> Authenticate:
    """With OIDC, the home folder's token opens nothing."""
    if settings.organizations and not (settings.oidc and settings.oidc.organization_claim):
        raise ConfigurationError("`organizations` needs `organization_claim` in `oidc`")
    by_organization = bool(settings.oidc and settings.oidc.organization_claim)
    if any(bool(one.organization) != by_organization for one in settings.web.cds_clients):
        raise ConfigurationError("a CDS client has an `organization` just if `oidc` has its claim")
    if settings.oidc:
        from oncopinion.gateway.oidc import Tokens

        (tokens := Tokens(settings.oidc)).keys.fetch()
        return lambda metadata: tokens.caller_of(auth.bearer(metadata))
    if settings.mode == "production":
        raise ConfigurationError("in production, the gateway needs `oidc`")
    token = auth.home_token(settings, auth.USERS_TOKEN)

    async def by_token(metadata: Mapping[str, Any]) -> Caller:
        auth.require_token(metadata, token, auth.USERS_TOKEN)
        name = metadata.get(auth.ACTOR_KEY, b"token").decode(errors="replace")
        return auth.local_caller(settings, name)

    return by_token


class UserEntrance:
    def __init__(
        self,
        settings: Settings,
        gateway: object,
        registry: contracts.Registry,
        authenticate: Authenticate | None = None,
    ) -> None:
        """Without `authenticate`, it takes calls from within its own process only."""
        self._gateway, self._registry, self._authenticate = gateway, registry, authenticate
        self._events, self._admission = Events(registry), Admission("gateway", settings.load)

    @asynccontextmanager
    async def running(self) -> AsyncIterator["UserEntrance"]:
        try:
            yield self
        finally:
            await self._events.drain()

    async def admit(
        self, method: MethodDescriptor, metadata: Mapping[str, Any], context: Any
    ) -> Caller:
        return await self.identify(metadata)

    def trace(self, metadata: Mapping[str, Any]) -> None:
        tracing.begin(metadata)

    def place_for(self, caller: Caller | None, seconds: float) -> Place:
        return self._admission.admit(seconds, caller)

    async def identify(self, metadata: Mapping[str, Any]) -> Caller:
        with self.counting_strangers():
            if not self._authenticate:
                raise UnauthenticatedError("no token is accepted here")
            return await self._authenticate(metadata)

    @contextmanager
    def counting_strangers(self) -> Iterator[None]:
        try:
            yield
        except UnauthenticatedError:
            self._events.count_stranger()
            raise

    async def call_with(
        self, method: MethodDescriptor, request: Any, caller: Caller, seconds: float
    ) -> Any:
        """From within this process."""

        async def receive() -> Any:
            return request

        return await observed("gateway", method, self.call(method, receive, caller, seconds))

    async def call(
        self, method: MethodDescriptor, receive: Receive, caller: Caller | None, seconds: float
    ) -> Any:
        service = self._gateway if method.containing_service is GATEWAY else self._registry
        failed = Event(action=actions.CALL_REFUSED, caller=caller, method=method.name)

        async def work() -> Any:
            request = await receive()
            if "id" in method.input_type.fields_by_name:
                with suppress(NotFoundError):
                    failed.opinion = opinion_id(request.id)
            try:
                authorize_user(method, caller or Caller())
            except PermissionDeniedError:
                failed.action = actions.CALL_DENIED
                raise
            try:
                return await getattr(service, method.name)(request)
            except (PermissionDeniedError, UnauthenticatedError) as error:
                raise ConfigurationError(f"a service refuses the gateway: {error}") from None

        try:
            return await invoke(work, caller, seconds)
        except OverloadedError:
            raise  # Counted, not audited: a record for each would add to the overload.
        except OncopinionError as error:
            failed.reason = error.reason
            await self._events.note_and_wait(failed)
            raise
        except asyncio.CancelledError:
            failed.reason = "CANCELED"
            self._events.note(failed)
            raise
