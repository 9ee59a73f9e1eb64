"""JWTs, checked against the keys that their issuer publishes."""

import asyncio
import logging
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import jwt
import requests

from oncopinion.platform.errors import UnauthenticatedError, UnavailableError

FRESH_SECONDS = 300  # So long can a key that the issuer has withdrawn go on working.
PAUSE_SECONDS = 5  # Between fetches, however many unknown keys callers name.
LEEWAY_SECONDS = 30
FETCH_ERRORS = OSError, ValueError, LookupError, TypeError, AttributeError

_STALE_SECONDS = 3600  # While the issuer is down.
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
    jwt.MissingRequiredClaimError: "lacks a claim that it must have",
}

_log = logging.getLogger(__name__)


def fetch_json(address: str, ca_file: Path | None, method: str = "GET", **options: Any) -> Any:
    with requests.Session() as session:
        session.trust_env = False
        trusted = str(ca_file or "") or True
        response = session.request(
            method, address, timeout=5, allow_redirects=False, verify=trusted, **options
        )
        if response.status_code != requests.codes.ok:
            raise ValueError(f"{address} answers {response.status_code}")
        return response.json()


class PublishedKeys:
    def __init__(self, issuer: str, address: Callable[[], str], ca_file: Path | None) -> None:
        self._issuer, self._address, self._ca_file = issuer, address, ca_file
        self._keys: list[jwt.PyJWK] = []
        self._fetched = self._tried = float("-inf")
        self._fetch: asyncio.Task[None] | None = None

    def fetch(self) -> None:
        """In the background."""
        idle = not self._fetch or self._fetch.done()
        if idle and time.monotonic() - self._tried > PAUSE_SECONDS:
            self._fetch = asyncio.create_task(self._replace())

    async def generation(self) -> float:
        """It changes when the keys are fetched again."""
        if time.monotonic() - self._fetched > FRESH_SECONDS:
            self.fetch()
        if self._is_stale():
            await self._fetched_again()
        if self._is_stale():
            raise UnavailableError(
                "the keys of the token's issuer cannot be fetched; see the gateway's log"
            )
        return self._fetched

    async def claims_of(self, token: str, audience: str, *required: str) -> dict[str, Any]:
        await self.generation()
        try:
            key_id = jwt.get_unverified_header(token).get("kid")
            if not self._candidates(key_id):
                await self._fetched_again()
            for key in self._candidates(key_id):
                with suppress(jwt.InvalidSignatureError, jwt.InvalidAlgorithmError):
                    return jwt.decode(
                        token,
                        key,
                        _ALGORITHMS[str(key.key_type)],
                        issuer=self._issuer,
                        audience=audience,
                        leeway=LEEWAY_SECONDS,
                        options={"require": ["exp", "iss", "aud", *required], "verify_sub": False},
                    )
            raise jwt.InvalidSignatureError
        except (jwt.PyJWTError, ValueError, TypeError, OverflowError) as error:
            cause = _CAUSES.get(type(error), "is not a JWT signed by its issuer")
            raise UnauthenticatedError(f"the token {cause}") from None

    def _is_stale(self) -> bool:
        return time.monotonic() - self._fetched > _STALE_SECONDS

    def _candidates(self, key_id: object) -> list[jwt.PyJWK]:
        return [key for key in self._keys if key_id in (None, key.key_id)]

    async def _fetched_again(self) -> None:
        self.fetch()
        if self._fetch:
            await asyncio.shield(self._fetch)

    async def _replace(self) -> None:
        try:
            published = await asyncio.to_thread(lambda: fetch_json(self._address(), self._ca_file))
            keys = jwt.PyJWKSet.from_dict(published).keys
            self._keys = [
                k for k in keys if k.key_type in _ALGORITHMS and k.public_key_use in (None, "sig")
            ]
            self._fetched = time.monotonic()
        except (*FETCH_ERRORS, jwt.PyJWTError) as error:
            _log.warning("the keys of %s cannot be fetched: %s", self._issuer, error)
        self._tried = time.monotonic()
