"""The secrets of a home folder, which stand in for OIDC and mutual TLS on loopback."""

import getpass
import hmac
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from oncopinion.platform.access import ROLES
from oncopinion.platform.errors import ConfigurationError, UnauthenticatedError
from oncopinion.platform.files import own_secret
from oncopinion.platform.settings import Settings
from oncopinion.v1.registry_pb2 import Caller

USERS_TOKEN, SERVICES_TOKEN = "token", "service-token"
ACTOR_KEY, CALLER_KEY = "oncopinion-actor-bin", "oncopinion-caller-bin"
SERVICE_KEY = "oncopinion-service"
PRODUCT = Caller(actor="oncopinion")
LOCAL_PREFIX = "local:"

_LONGEST_NAME = 256


def home_token(settings: Settings, name: str) -> str:
    path = settings.private_home() / name
    if token := own_secret(path):
        return token
    raise ConfigurationError(f"{path} is empty; delete it to get a new token")


def read_token(path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8-sig").strip()
    except UnicodeDecodeError:
        raise UnauthenticatedError(f"{path} is not UTF-8 text; save it as such") from None
    except FileNotFoundError:
        raise UnauthenticatedError(
            f"there is no token at {path}; start `oncopinion serve` first, or set "
            "ONCOPINION_HOME to the server's, or ONCOPINION_TOKEN_FILE"
        ) from None


def bearer(metadata: Mapping[str, Any]) -> str:
    scheme, _, token = str(metadata.get("authorization", "")).partition(" ")
    if scheme.lower() != "bearer" or not token.strip():
        raise UnauthenticatedError("send `authorization: Bearer TOKEN`")
    return token.strip()


def require_token(metadata: Mapping[str, Any], token: str, name: str) -> None:
    if not hmac.compare_digest(bearer(metadata).encode(), token.encode()):
        raise UnauthenticatedError(
            f"the token is not the file `{name}` of the server's home folder"
        )


def own_name(settings: Settings) -> str:
    try:
        return settings.actor or getpass.getuser()
    except (KeyError, OSError):  # A container's user may have no name.
        return f"uid {os.getuid()}"


def local_caller(settings: Settings, name: str) -> Caller:
    """Nobody checks the name, so in production it can neither approve nor see a case."""
    roles = ROLES if settings.mode == "local" else ["auditor"]
    return Caller(actor=LOCAL_PREFIX + checked_name(name, "the actor"), roles=roles)


def checked_name(name: object, what: str) -> str:
    if not (isinstance(name, str) and name.isprintable() and 0 < len(name) <= _LONGEST_NAME):
        raise UnauthenticatedError(f"{what} must be one text of 1 to {_LONGEST_NAME} characters")
    return name
