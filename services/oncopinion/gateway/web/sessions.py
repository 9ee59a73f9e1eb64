"""Who is signed in. A session is an encrypted cookie, so any replica can read it."""

import base64
import hmac
import secrets
from typing import Any, NamedTuple
from urllib.parse import urlsplit

import orjson
from cryptography.fernet import Fernet, InvalidToken
from starlette.requests import Request
from starlette.responses import Response

from oncopinion.gateway.web.site import Site
from oncopinion.platform import auth
from oncopinion.platform.errors import ConfigurationError
from oncopinion.v1.registry_pb2 import Caller

SESSION, SIGNING_IN = "session", "signing-in"

_SIGN_IN_SECONDS, _LEAST_KEY = 600, 32


class Session(NamedTuple):
    caller: Caller
    csrf: str


class Cookies:
    def __init__(self, site: Site) -> None:
        settings, parts = site.settings, urlsplit(site.url)
        if path := settings.web.session_key_file:
            if len(secret := path.read_text().strip()) < _LEAST_KEY:
                raise ConfigurationError(f"{path} must hold {_LEAST_KEY} random characters or more")
        else:
            secret = auth.home_token(settings, "session.key")
        # A change in how people sign in ends all sessions.
        way = (
            settings.oidc.model_dump_json()
            if settings.oidc
            else auth.home_token(settings, auth.USERS_TOKEN)
        )
        self._cipher = Fernet(
            base64.urlsafe_b64encode(hmac.digest(secret.encode(), way.encode(), "sha256"))
        )
        self._secure = parts.scheme == "https"
        # Browsers do not keep the cookies of one host's ports apart.
        self._prefix = f"{'__Host-' * self._secure}oncopinion-{parts.port or 0}-"
        self._seconds = {
            SESSION: round(60 * settings.web.session_minutes),
            SIGNING_IN: _SIGN_IN_SECONDS,
        }

    def session(self, request: Request) -> Session | None:
        stated = self.read(request, SESSION)
        return stated and Session(Caller(**stated["caller"]), stated["csrf"])

    def begin_session(self, response: Response, caller: Caller) -> None:
        who = {"actor": caller.actor, "organization": caller.organization, "roles": [*caller.roles]}
        self.write(response, SESSION, {"caller": who, "csrf": secrets.token_urlsafe()})
        self.drop(response, SIGNING_IN)

    def read(self, request: Request, name: str) -> Any:
        try:
            sealed = request.cookies.get(self._prefix + name, "")
            padded = sealed + "=" * (-len(sealed) % 4)
            kind, value = orjson.loads(self._cipher.decrypt(padded, self._seconds[name]))
        except (InvalidToken, ValueError):
            return None
        return value if kind == name else None

    def write(self, response: Response, name: str, value: object) -> None:
        sealed = self._cipher.encrypt(orjson.dumps([name, value])).decode().rstrip("=")
        # Lax, since a card's link comes from the EHR's site.
        response.set_cookie(
            self._prefix + name, sealed, secure=self._secure, httponly=True, samesite="lax"
        )

    def drop(self, response: Response, name: str) -> None:
        response.delete_cookie(self._prefix + name, secure=self._secure, httponly=True)
