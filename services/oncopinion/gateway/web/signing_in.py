"""Sign-in: by OIDC's code flow with PKCE, or by the home folder's token."""

import asyncio
import base64
import hashlib
import hmac
import logging
import re
import secrets
from collections.abc import Callable
from typing import Any
from urllib.parse import quote, urlencode

from starlette.requests import Request
from starlette.responses import RedirectResponse, Response

from oncopinion.gateway.keys import FETCH_ERRORS, fetch_json
from oncopinion.gateway.oidc import discovered
from oncopinion.gateway.web.sessions import SESSION, SIGNING_IN, Cookies
from oncopinion.gateway.web.site import Site, limited
from oncopinion.gateway.web.views import page
from oncopinion.platform import auth
from oncopinion.platform.errors import ConfigurationError, UnauthenticatedError, UnavailableError
from oncopinion.platform.sections import OidcSettings

_log = logging.getLogger(__name__)
_FORM_BYTES = 1 << 16


class SigningIn:
    def __init__(self, site: Site, cookies: Cookies) -> None:
        self._site, self._cookies = site, cookies
        self._callback = f"{site.url}/login/callback"
        self._endpoints: dict[str, str] = {}

    async def form(self, request: Request) -> Response:
        return self._form(_within_the_site(request.query_params.get("next", "")))

    async def by_token(self, request: Request) -> Response:
        if self._site.settings.oidc:
            raise ConfigurationError("this site signs people in by OIDC")
        form = await limited(request, _FORM_BYTES).form(max_files=0)
        target = _within_the_site(str(form.get("next", "")))
        try:
            self._begun(request, str(form.get("state", "")))
            return await self._enter(str(form.get("token", "")), target, str(form.get("name", "")))
        except UnauthenticatedError as error:
            return self._form(target, str(error))

    async def to_the_provider(self, request: Request) -> Response:
        web, state, verifier = (
            self._site.settings.web,
            secrets.token_urlsafe(),
            secrets.token_urlsafe(48),
        )
        challenge = base64.urlsafe_b64encode(hashlib.sha256(verifier.encode()).digest())
        query = web.parameters | {
            "response_type": "code",
            "client_id": web.client_id,
            "redirect_uri": self._callback,
            "scope": web.scope,
            "state": state,
            "code_challenge": challenge.decode().rstrip("="),
            "code_challenge_method": "S256",
        }
        address = await self._ask_the_provider(self._endpoint, "authorization_endpoint")
        response = RedirectResponse(
            f"{address}{'&' if '?' in address else '?'}{urlencode(query)}", 303
        )
        target = _within_the_site(request.query_params.get("next", ""))
        self._cookies.write(
            response, SIGNING_IN, {"state": state, "verifier": verifier, "next": target}
        )
        return response

    async def from_the_provider(self, request: Request) -> Response:
        begun = self._begun(request, request.query_params.get("state", ""))
        if not (code := request.query_params.get("code")) or "verifier" not in begun:
            raise UnauthenticatedError("the provider did not sign you in")
        token = await self._ask_the_provider(self._exchange, code, begun["verifier"])
        return await self._enter(token, begun["next"])

    def out(self) -> Response:
        self._cookies.drop(response := RedirectResponse("/login", 303), SESSION)
        return response

    def _form(self, target: str, problem: str = "") -> Response:
        state, by_oidc = secrets.token_urlsafe(), bool(self._site.settings.oidc)
        response = page(
            "login.html",
            None,
            401 if problem else 200,
            target=target,
            state=state,
            by_oidc=by_oidc,
            problem=problem,
        )
        if not by_oidc:
            self._cookies.write(response, SIGNING_IN, {"state": state})
        return response

    def _begun(self, request: Request, state: str) -> Any:
        begun = self._cookies.read(request, SIGNING_IN)
        if not (begun and hmac.compare_digest(begun["state"].encode(), state.encode())):
            raise UnauthenticatedError("this sign-in has expired, or began elsewhere; try again")
        return begun

    async def _enter(self, token: str, target: str, name: str = "") -> Response:
        stated = {"authorization": f"Bearer {token}", auth.ACTOR_KEY: name.strip().encode()}
        caller = await self._site.entrance.identify(stated)
        self._cookies.begin_session(response := RedirectResponse(target, 303), caller)
        return response

    async def _ask_the_provider(self, work: Callable[..., str], *arguments: str) -> str:
        try:
            return await asyncio.to_thread(work, *arguments)
        except FETCH_ERRORS as error:
            _log.warning("a sign-in failed at the OIDC provider: %s", error)
            raise UnavailableError("the OIDC provider failed; see the gateway's log") from None

    def _provider(self) -> OidcSettings:
        if not ((oidc := self._site.settings.oidc) and self._site.settings.web.client_id):
            raise ConfigurationError("signing in by OIDC needs `oidc`, and `client_id` in `web`")
        return oidc

    def _endpoint(self, name: str) -> str:
        if name not in self._endpoints:
            self._endpoints[name] = discovered(self._provider(), name)
        return self._endpoints[name]

    def _exchange(self, code: str, verifier: str) -> str:
        web, basic = self._site.settings.web, None
        form = web.parameters | {
            "grant_type": "authorization_code",
            "code": code,
            "code_verifier": verifier,
            "redirect_uri": self._callback,
        }
        if web.client_secret_file:
            basic = quote(web.client_id, ""), quote(web.client_secret_file.read_text().strip(), "")
        else:
            form["client_id"] = web.client_id
        granted = fetch_json(
            self._endpoint("token_endpoint"),
            self._provider().ca_file,
            "POST",
            data=form,
            auth=basic,
        )
        return str(granted["access_token"])


def _within_the_site(target: str) -> str:
    return target if re.fullmatch(r"/[a-z][\w/.?&=%+-]{0,1500}", target, re.ASCII) else "/"
