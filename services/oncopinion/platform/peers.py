"""Calls between services: each says who it is, by its certificate or the home folder's secret."""

import logging
from collections.abc import Callable, Mapping
from typing import Any

from google.protobuf.descriptor import MethodDescriptor

from oncopinion.platform import auth, calls, tracing
from oncopinion.platform.access import authorize_service
from oncopinion.platform.admission import Admission, Place
from oncopinion.platform.apis import SERVICES
from oncopinion.platform.errors import PermissionDeniedError
from oncopinion.platform.limits import BATCH_BYTES
from oncopinion.platform.rpc import Metadata, Receive, invoke
from oncopinion.platform.settings import Settings
from oncopinion.v1.registry_pb2 import Caller

_log = logging.getLogger(__name__)


def credentials_of(service: str, settings: Settings) -> Callable[[], Metadata]:
    own: Metadata = []
    if not settings.service_tls:
        token = auth.home_token(settings, auth.SERVICES_TOKEN)
        own = [("authorization", f"Bearer {token}"), (auth.SERVICE_KEY, service)]

    def metadata() -> Metadata:
        caller, traces = calls.caller.get(), tracing.packed()
        passed_on = (auth.CALLER_KEY, caller and caller.SerializeToString()), (tracing.KEY, traces)
        return [*own, *((key, value) for key, value in passed_on if value)]

    return metadata


class PeerEntrance:
    def __init__(self, name: str, settings: Settings, service: object) -> None:
        self._service = service
        # A full batch of small items, with all that they have gained on the way, is still light.
        self._admission = Admission(name, settings.load, light_bytes=4 * BATCH_BYTES)
        tls = settings.service_tls
        self._token = None if tls else auth.home_token(settings, auth.SERVICES_TOKEN)
        self._by_identity = (
            {tls.identity.replace("{service}", n).encode(): n for n in SERVICES} if tls else {}
        )

    async def admit(
        self, method: MethodDescriptor, metadata: Mapping[str, Any], context: Any
    ) -> Caller | None:
        service = self._identify(metadata, context)
        forwarded = metadata.get(auth.CALLER_KEY)
        caller = Caller.FromString(forwarded) if forwarded else None
        try:
            authorize_service(method, service, caller)
        except PermissionDeniedError as error:
            _log.warning("denied: %s", error)
            raise
        return caller

    def trace(self, metadata: Mapping[str, Any]) -> None:
        tracing.resume(metadata.get(tracing.KEY, b""))

    def place_for(self, caller: Caller | None, seconds: float) -> Place:
        """The gateway has held the user to a share already."""
        return self._admission.admit(seconds)

    async def call(
        self, method: MethodDescriptor, receive: Receive, caller: Caller | None, seconds: float
    ) -> Any:
        async def work() -> Any:
            return await getattr(self._service, method.name)(await receive())

        return await invoke(work, caller, seconds)

    def _identify(self, metadata: Mapping[str, Any], context: Any) -> str:
        if self._token:
            auth.require_token(metadata, self._token, auth.SERVICES_TOKEN)
            names = {metadata.get(auth.SERVICE_KEY)} & {*SERVICES}
        else:
            names = {self._by_identity.get(name) for name in context.peer_identities() or ()}
        found = [name for name in names if name]
        return str(found[0]) if len(found) == 1 else "a caller without one service's identity"
