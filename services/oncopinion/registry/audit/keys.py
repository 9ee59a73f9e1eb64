"""The audit key, and what is derived from it."""

import hmac
from collections.abc import Collection
from pathlib import Path

from oncopinion.platform.errors import ConfigurationError, IntegrityError
from oncopinion.platform.files import own_secret
from oncopinion.platform.settings import Settings

KEY_FILE = "audit.key"

_LEAST_LENGTH = 32


class Keys:
    """Each use has a key of its own, so that no output of one can pass for another's."""

    def __init__(self, secret: bytes) -> None:
        self.check, self.signing_seed, self._seals, self._contents, self._names = (
            hmac.digest(secret, use, "sha256")
            for use in (b"check", b"checkpoint", b"seal", b"content", b"pseudonym")
        )

    def seal(self, sequence: int, entry: str) -> str:
        return hmac.digest(self._seals, f"{sequence}\n{entry}".encode(), "sha256")[:16].hex()

    def digest(self, content: bytes) -> str:
        return hmac.digest(self._contents, content, "sha256").hex()

    def digest_of_set(self, members: Collection[str]) -> str | None:
        return self.digest(",".join(sorted(members)).encode())[:32] if members else None

    def pseudonym(self, name: str) -> str:
        spelled = name.strip().casefold().removeprefix("patient/")
        return hmac.digest(self._names, spelled.encode(), "sha256")[:16].hex()

    def pseudonyms(self, names: list[str]) -> list[str]:
        """An identifier is also found by its value alone."""
        known = {*names, *(name.partition("|")[2] for name in names)}
        return sorted({self.pseudonym(name) for name in known if name.strip()})


def key_path(settings: Settings) -> Path:
    return settings.audit_key_file or settings.private_home() / KEY_FILE


def load_keys(settings: Settings, expected: str | None) -> Keys:
    """A log takes a new key only when it is new: under any other, it would not verify."""
    path = key_path(settings)
    if not path.exists() and expected:
        raise IntegrityError(f"{path} is missing; restore it from a backup")
    if not path.exists() and settings.audit_key_file:
        raise ConfigurationError(f"{path} is missing; make it with `openssl rand -hex 32`")
    secret = own_secret(path)
    keys = Keys(secret.encode())
    if expected and keys.check.hex() != expected:
        raise IntegrityError(f"{path} is not this log's key; restore it from a backup")
    if len(secret) < _LEAST_LENGTH:
        raise ConfigurationError(f"{path} must hold {_LEAST_LENGTH} random characters or more")
    return keys
