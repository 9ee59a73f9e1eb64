"""OIDC access tokens, checked against the provider's published keys."""

import asyncio
import logging
import time
from typing import Any

import jwt
import requests

from oncopinion.platform.access import ROLES
from oncopinion.platform.auth import LOCAL_PREFIX, PRODUCT, checked_name
from oncopinion.platform.errors import UnauthenticatedError, UnavailableError
from oncopinion.platform.sections import OidcSettings
from oncopinion.v1.registry_pb2 import Caller

FRESH_SECONDS = 300  # So long can a key that the provider has withdrawn go on working.
PAUSE_SECONDS = 5  # Between fetches, however many unknown keys callers name.
_STALE_SECONDS = 3600  # While the provider is down.
_LEEWAY_SECONDS = 30
_REMEMBERED = 10_000
_ALGORITHMS = {
    "RSA": ["RS256", "RS384", "RS512", "PS256", "PS384", "PS512"],
    "EC": ["ES256", "ES384", "ES512"],
    "OKP": ["EdDSA"],
}
_CAUSES = {
    jwt.ExpiredSignatureError: "has expired",
    jwt.ImmatureSignatureError: "is not valid yet",
    jwt.InvalidAudienceError: "is for another audience",
    jwt.InvalidIssuerError: "is from another issuer",
    jwt.MissingRequiredClaimError: "lacks `exp`, `iss` or `aud`",
}

_log = logging.getLogger(__name__)


class Tokens:
    def __init__(self, settings: OidcSettings) -> None:
        self._settings = settings
        self._keys: list[jwt.PyJWK] = []
        self._fetched = self._tried = float("-inf")
        self._fetch: asyncio.Task[None] | None = None
        self._checked: dict[str, tuple[float, Caller]] = {}

    async def caller_of(self, token: str) -> Caller:
        if self._age() > FRESH_SECONDS:
            await self._refresh(waits=self._age() > _STALE_SECONDS)
        if self._age() > _STALE_SECONDS:
            raise UnavailableError(
                "the OIDC provider's keys cannot be fetched; see the gateway's log"
            )
        if (known := self._checked.get(token)) and time.time() < known[0]:
            return known[1]
        try:
            key_id = jwt.get_unverified_header(token).get("kid")
            if not self._candidates(key_id):
                await self._refresh(waits=True)
            claims = self._verified(token, self._candidates(key_id))
        except (jwt.PyJWTError, ValueError, TypeError, OverflowError) as error:
            cause = _CAUSES.get(type(error), "is not a JWT signed by the OIDC provider")
            raise UnauthenticatedError(f"the token {cause}") from None
        if len(self._checked) >= _REMEMBERED:
            self._checked.clear()
        self._checked[token] = float(claims["exp"]), (caller := self._caller(claims))
        return caller

    def _age(self) -> float:
        return time.monotonic() - self._fetched

    def _candidates(self, key_id: object) -> list[jwt.PyJWK]:
        return [key for key in self._keys if key_id in (None, key.key_id)]

    def _verified(self, token: str, keys: list[jwt.PyJWK]) -> dict[str, Any]:
        for key in keys:
            try:
                return jwt.decode(
                    token,
                    key,
                    _ALGORITHMS[str(key.key_type)],
                    issuer=self._settings.issuer,
                    audience=self._settings.audience,
                    leeway=_LEEWAY_SECONDS,
                    options={"require": ["exp", "iss", "aud"], "verify_sub": False},
                )
            except (jwt.InvalidSignatureError, jwt.InvalidAlgorithmError):
                continue
        raise jwt.InvalidSignatureError

    def _caller(self, claims: dict[str, Any]) -> Caller:
        settings = self._settings
        actor = _name_in(claims, settings.actor_claim)
        if actor == PRODUCT.actor or actor.startswith(LOCAL_PREFIX):
            raise UnauthenticatedError(f"`{settings.actor_claim}` has a reserved value")
        caller = Caller(actor=actor)
        if name := settings.organization_claim:
            caller.organization = _name_in(claims, name)
        stated = _claim(claims, settings.roles_claim)
        groups = stated
        if isinstance(stated, str):  # A group's name may hold spaces; a scope's may not.
            groups = stated.split() if settings.roles_claim in ("scope", "scp") else [stated]
        mapping = settings.roles if settings.roles is not None else {r: [r] for r in ROLES}
        if isinstance(groups, list):
            caller.roles.extend(
                sorted({r for g, roles in mapping.items() if g in groups for r in roles})
            )
        return caller

    def fetch_keys(self) -> None:
        """In the background."""
        if (
            not self._fetch or self._fetch.done()
        ) and time.monotonic() - self._tried > PAUSE_SECONDS:
            self._fetch = asyncio.create_task(self._replace_keys())

    async def _refresh(self, *, waits: bool) -> None:
        self.fetch_keys()
        if waits and self._fetch:
            await asyncio.shield(self._fetch)

    async def _replace_keys(self) -> None:
        try:
            self._keys = await asyncio.to_thread(self._published_keys)
            self._fetched, self._checked = time.monotonic(), {}
        except (
            OSError,
            ValueError,
            LookupError,
            TypeError,
            AttributeError,
            jwt.PyJWTError,
        ) as error:
            _log.warning("the OIDC provider's keys cannot be fetched: %s", error)
        self._tried = time.monotonic()

    def _published_keys(self) -> list[jwt.PyJWK]:
        settings = self._settings
        if not (address := settings.jwks_url):
            described = self._get(f"{settings.issuer.rstrip('/')}/.well-known/openid-configuration")
            if described["issuer"] != settings.issuer:
                raise ValueError(f"it calls itself {described['issuer']!r}")
            address = settings.check_address(described["jwks_uri"])
        keys = jwt.PyJWKSet.from_dict(self._get(address)).keys
        return [k for k in keys if k.key_type in _ALGORITHMS and k.public_key_use in (None, "sig")]

    def _get(self, address: str) -> Any:
        with requests.Session() as session:
            session.trust_env = False
            trusted = str(self._settings.ca_file or "") or True
            response = session.get(address, timeout=5, allow_redirects=False, verify=trusted)
            if response.status_code != requests.codes.ok:
                raise ValueError(f"{address} answers {response.status_code}")
            return response.json()


def _name_in(claims: dict[str, Any], claim: str) -> str:
    value = _claim(claims, claim)
    if isinstance(value, list) and len(value) == 1:
        (value,) = value
    if value is None:
        raise UnauthenticatedError(f"the token lacks `{claim}`")
    return checked_name(str(value) if type(value) is int else value, f"the token's `{claim}`")


def _claim(claims: dict[str, Any], name: str) -> Any:
    """A name with dots may be a path, as Keycloak's `realm_access.roles` is."""
    if name in claims:
        return claims[name]
    found: Any = claims
    for part in name.split("."):
        found = found.get(part) if isinstance(found, dict) else None
    return found
