"""The EHRs that may call the CDS Hooks service, each known by the JWTs that it signs."""

import time
from collections.abc import Mapping
from contextlib import suppress
from functools import partial
from typing import Any

import jwt

from oncopinion.gateway.keys import LEEWAY_SECONDS, PublishedKeys
from oncopinion.platform import auth
from oncopinion.platform.errors import UnauthenticatedError
from oncopinion.platform.sections import CdsClient
from oncopinion.v1.registry_pb2 import Caller

_LONGEST_LIFE_SECONDS = 3600


class CdsClients:
    def __init__(self, clients: list[CdsClient]) -> None:
        self._clients = {
            client.issuer: (
                client,
                PublishedKeys(client.issuer, partial(str, client.jwks_url), client.ca_file),
            )
            for client in clients
        }
        self._used: dict[tuple[str, str], float] = {}

    async def caller_of(self, headers: Mapping[str, Any], endpoint: str) -> Caller | None:
        """None if the token is not from one of them."""
        token, issuer, key_set = auth.bearer(headers), None, None
        with suppress(jwt.PyJWTError):
            issuer = jwt.decode(token, options={"verify_signature": False}).get("iss")
            key_set = jwt.get_unverified_header(token).get("jku")
        if not (isinstance(issuer, str) and issuer in self._clients):
            return None
        client, keys = self._clients[issuer]
        if key_set not in (None, client.jwks_url):
            raise UnauthenticatedError("the token's `jku` is not the one that is registered")
        claims = await keys.claims_of(token, endpoint, "iat", "jti")
        self._use_once((issuer, str(claims["jti"])), float(claims["exp"]))
        return Caller(actor=f"cds:{issuer}", organization=client.organization, roles=["integrator"])

    def _use_once(self, name: tuple[str, str], end: float) -> None:
        now = time.time()
        if end > now + _LONGEST_LIFE_SECONDS + LEEWAY_SECONDS:
            raise UnauthenticatedError("the token may be valid for an hour at most")
        while self._used and self._used[oldest := next(iter(self._used))] + LEEWAY_SECONDS < now:
            del self._used[oldest]
        if name in self._used:
            raise UnauthenticatedError("the token has been used before")
        self._used[name] = end
