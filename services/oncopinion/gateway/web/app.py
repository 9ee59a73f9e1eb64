"""The web server's routes, and the guards that stand before all of them."""

import hmac
from collections.abc import Awaitable, Callable
from urllib.parse import urlencode, urlsplit

from starlette.applications import Starlette
from starlette.datastructures import FormData, Headers, MutableHeaders
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import JSONResponse, PlainTextResponse, RedirectResponse, Response
from starlette.routing import Route
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from oncopinion.gateway.web.board import Visit
from oncopinion.gateway.web.cds_hooks import SERVICE, CdsHooks
from oncopinion.gateway.web.sessions import Cookies, Session
from oncopinion.gateway.web.signing_in import SigningIn
from oncopinion.gateway.web.site import Site, limited, status_of
from oncopinion.gateway.web.views import page
from oncopinion.platform import errors

Handler = Callable[[Request], Awaitable[Response]]

_MOST_FILES = 5000
_ADVICE = {401: {"WWW-Authenticate": "Bearer"}, 429: {"Retry-After": "1"}}
_HEADERS = {
    "Cache-Control": "no-store",
    "Content-Security-Policy": "default-src 'none'; frame-ancestors 'none'",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
}


def web_app(site: Site) -> ASGIApp:
    cookies = Cookies(site)
    signing, hooks = SigningIn(site, cookies), CdsHooks(site)

    def signed_in(work: Callable[[Visit], Awaitable[Response]]) -> Handler:
        async def handle(request: Request) -> Response:
            if not (session := cookies.session(request)):
                if request.method == "POST":
                    raise errors.UnauthenticatedError(
                        "your session has ended; sign in from another tab, then reload this form"
                    )
                here = request.url.path + (f"?{request.url.query}" if request.url.query else "")
                return RedirectResponse(f"/login?{urlencode({'next': here})}", 303)
            with site.place_for(request, session.caller):
                if request.method != "POST":
                    return await work(Visit(site, session, request, FormData()))
                async with limited(request).form(max_files=_MOST_FILES) as form:
                    _require_csrf_token(form, session)
                    return await work(Visit(site, session, request, form))

        return handle

    async def sign_out(_: Visit) -> Response:
        return signing.out()

    def route(method: str, path: str, handler: Handler) -> Route:
        for_people = not path.startswith("/cds-services")

        async def endpoint(request: Request) -> Response:
            try:
                if for_people and method == "POST":
                    _require_own_origin(request)
                return await handler(request)
            except (HTTPException, ClientDisconnect):
                error: errors.OncopinionError = errors.InputError(
                    f"the request is cut short or damaged, or has over {_MOST_FILES:,} files"
                )
            except Exception as raised:
                error = errors.as_typed(raised)
                errors.forget_frames(raised)
            if for_people:
                return page(
                    "error.html", cookies.session(request), status_of(error), error=error, files=[]
                )
            status = status_of(error)
            return JSONResponse(
                {"error": str(error), "reason": error.reason}, status, _ADVICE.get(status)
            )

        return Route(path, endpoint, methods=[method])

    routes = [
        route("GET", "/", signed_in(Visit.new_case)),
        route("POST", "/opinions", signed_in(Visit.upload)),
        route("GET", "/opinions/{id}", signed_in(Visit.opinion)),
        route("POST", "/opinions/{id}/feedback", signed_in(Visit.feedback)),
        route("GET", "/opinions/{id}/{part}", signed_in(Visit.part)),
        route("GET", "/cases", signed_in(Visit.cases)),
        route("GET", "/login", signing.form),
        route("POST", "/login", signing.by_token),
        route("GET", "/login/start", signing.to_the_provider),
        route("GET", "/login/callback", signing.from_the_provider),
        route("POST", "/logout", signed_in(sign_out)),
        route("GET", "/cds-services", hooks.discovery),
        route("POST", f"/cds-services/{SERVICE}", hooks.handler(hooks.view)),
        route("POST", f"/cds-services/{SERVICE}/feedback", hooks.handler(hooks.feedback)),
    ]
    return _guarded(Starlette(routes=routes), site.url)


def _require_csrf_token(form: FormData, session: Session) -> None:
    if not hmac.compare_digest(str(form.get("csrf", "")).encode(), session.csrf.encode()):
        raise errors.PermissionDeniedError("this form is out of date; open it again")


def _require_own_origin(request: Request) -> None:
    origin = request.headers.get("origin")
    if origin is not None and origin.partition("://")[2] != request.headers["host"]:
        raise errors.PermissionDeniedError("this form was sent from another site")


def _guarded(app: ASGIApp, url: str) -> ASGIApp:
    """Another site's name may be made to resolve to this address, so the Host must be ours."""
    parts = urlsplit(url)
    hosts = {parts.netloc, parts.netloc.replace("127.0.0.1:", "localhost:")}
    added = _HEADERS | (
        {"Strict-Transport-Security": "max-age=31536000"} if parts.scheme == "https" else {}
    )

    async def guard(scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                for name, value in added.items():
                    headers.setdefault(name, value)
            await send(message)

        ours = Headers(scope=scope).get("host", "").lower() in hosts
        handler = app if ours else PlainTextResponse("This is not the address in `web.url`.", 421)
        await handler(scope, receive, send_with_headers)

    return guard
