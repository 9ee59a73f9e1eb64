"""OIDC access tokens as callers."""

import time
from typing import Any

from oncopinion.gateway.keys import PublishedKeys, fetch_json
from oncopinion.platform.access import ROLES
from oncopinion.platform.auth import LOCAL_PREFIX, PRODUCT, checked_name
from oncopinion.platform.errors import UnauthenticatedError
from oncopinion.platform.sections import OidcSettings, require_https
from oncopinion.v1.registry_pb2 import Caller

_REMEMBERED = 10_000


def discovered(settings: OidcSettings, endpoint: str) -> str:
    address = f"{settings.issuer.rstrip('/')}/.well-known/openid-configuration"
    described = fetch_json(address, settings.ca_file)
    if described["issuer"] != settings.issuer:
        raise ValueError(f"it calls itself {described['issuer']!r}")
    return require_https(described[endpoint])


class Tokens:
    def __init__(self, settings: OidcSettings) -> None:
        self._settings = settings
        self.keys = PublishedKeys(
            settings.issuer,
            lambda: settings.jwks_url or discovered(settings, "jwks_uri"),
            settings.ca_file,
        )
        self._checked: dict[tuple[float, str], tuple[float, Caller]] = {}

    async def caller_of(self, token: str) -> Caller:
        name = await self.keys.generation(), token
        if (known := self._checked.get(name)) and time.time() < known[0]:
            return known[1]
        claims = await self.keys.claims_of(token, self._settings.audience)
        if len(self._checked) >= _REMEMBERED:
            self._checked.clear()
        self._checked[name] = float(claims["exp"]), (caller := self._caller(claims))
        return caller

    def _caller(self, claims: dict[str, Any]) -> Caller:
        settings = self._settings
        actor = _name_in(claims, settings.actor_claim)
        if actor == PRODUCT.actor or actor.startswith((LOCAL_PREFIX, "cds:")):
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
