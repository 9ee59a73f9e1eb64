"""HTML from templates. A page has no script, and loads nothing."""

import base64
import hashlib
from datetime import UTC
from functools import lru_cache
from importlib.resources import files

from google.protobuf.timestamp_pb2 import Timestamp
from jinja2 import ChoiceLoader, Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from oncopinion.presentation import charts, outcomes, words
from oncopinion.presentation.flow import flow


def templates(package: str) -> Environment:
    """Those of `package`, and the shared ones."""
    style = files(__package__).joinpath("templates/style.css").read_text(encoding="utf-8")
    environment = Environment(
        loader=ChoiceLoader([PackageLoader(package), PackageLoader(__package__)]),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        auto_reload=False,
    )
    environment.globals.update(
        words=words,
        outcomes=outcomes,
        charts=charts,
        flow=flow,
        when=_when,
        style=Markup(style),
        policy=policy_for(style),
    )
    return environment


@lru_cache(4)
def policy_for(style: str) -> str:
    digest = base64.b64encode(hashlib.sha256(style.encode()).digest()).decode()
    return (
        f"default-src 'none'; img-src data:; style-src 'sha256-{digest}'; "
        "base-uri 'none'; form-action 'self'"
    )


def _when(time: Timestamp) -> str:
    return f"{time.ToDatetime(UTC).astimezone():%Y-%m-%d %H:%M %Z}"
