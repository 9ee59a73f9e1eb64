"""Local mode's access control: one token in the home folder, and loopback only."""

import hmac
import ipaddress
from pathlib import Path

from oncopinion.platform.errors import ConfigurationError, UnauthenticatedError
from oncopinion.platform.files import own_secret
from oncopinion.platform.settings import Settings

LOCAL_ACTOR = "local-token"


def token_path(settings: Settings) -> Path:
    return settings.private_home() / "token"


def server_token(settings: Settings) -> str:
    if token := own_secret(token_path(settings)):
        return token
    raise ConfigurationError(f"{token_path(settings)} is empty; delete it to get a new token")


def client_token(settings: Settings) -> str:
    try:
        return token_path(settings).read_text().strip()
    except FileNotFoundError:
        raise UnauthenticatedError(
            f"there is no token at {token_path(settings)}; start `oncopinion serve` first, or set "
            "ONCOPINION_HOME to the server's"
        ) from None


def authenticate(authorization: str, token: str) -> str:
    """The caller's name."""
    scheme, _, given = authorization.partition(" ")
    if scheme.lower() != "bearer" or not hmac.compare_digest(given.encode(), token.encode()):
        raise UnauthenticatedError(
            "send `authorization: Bearer TOKEN`, with the file `token` of the server's home folder"
        )
    return LOCAL_ACTOR


def loopback_address(address: str) -> str:
    """Calls are not encrypted, so neither servers nor clients may leave the machine."""
    host, _, port = address.rpartition(":")
    # gRPC counts a name as bound if any one of its addresses is, which hides an occupied port.
    host = "127.0.0.1" if host == "localhost" else host
    try:
        if ipaddress.ip_address(host.strip("[]")).is_loopback and 0 <= int(port) < 1 << 16:
            return f"{host}:{port}"
    except ValueError:
        pass
    raise ConfigurationError(
        f"{address} is not a loopback address with a port, such as 127.0.0.1:50051; "
        "calls are not encrypted, so no other is allowed"
    )
