"""Templates as responses."""

import re
from functools import cache

from jinja2 import Environment
from starlette.responses import HTMLResponse

from oncopinion.gateway.web.sessions import Session
from oncopinion.presentation.pages import policy_for, templates

_STYLE = re.compile("<style>(.*?)</style>", re.DOTALL)


@cache
def _templates() -> Environment:
    return templates(__package__)


def fragment(name: str, session: Session | None, **values: object) -> str:
    return _templates().get_template(name).render(session=session, **values)


def page(name: str, session: Session | None, status: int = 200, **values: object) -> HTMLResponse:
    return as_page(fragment(name, session, **values), status)


def as_page(html: str, status: int = 200) -> HTMLResponse:
    """The report's style is that of the service that wrote it, which may be of another release."""
    style = _STYLE.search(html)
    policy = f"{policy_for(style[1] if style else '')}; frame-ancestors 'none'"
    return HTMLResponse(html, status, {"Content-Security-Policy": policy})
