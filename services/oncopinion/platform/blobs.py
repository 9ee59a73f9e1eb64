"""A content-addressed store in a folder."""

import hashlib
import re
from pathlib import Path

from oncopinion.platform.errors import IntegrityError, NotFoundError
from oncopinion.platform.files import create_once
from oncopinion.platform.settings import Settings


def digest_of(*pieces: bytes | memoryview) -> str:
    digest = hashlib.sha256()
    for piece in pieces:
        digest.update(piece)
    return f"sha256:{digest.hexdigest()}"


class BlobStore:
    def __init__(self, settings: Settings) -> None:
        self._folder = settings.private_home() / "blobs"

    def put(self, *pieces: bytes | memoryview) -> str:
        digest = digest_of(*pieces)
        create_once(self._path(digest), *pieces)
        return digest

    def get(self, digest: str) -> bytes:
        """The bytes returned are the bytes that were checked against the digest."""
        path = self._path(digest)
        try:
            content = path.read_bytes()
        except FileNotFoundError:
            raise NotFoundError(
                f"the blob store has no {digest}; all services must share one ONCOPINION_HOME"
            ) from None
        if digest_of(content) != digest:
            raise IntegrityError(f"{path} has changed; delete it and restart the registry")
        return content

    def _path(self, digest: str) -> Path:
        if not re.fullmatch(r"sha256:[0-9a-f]{64}", digest):
            raise NotFoundError("a digest is `sha256:` and 64 hex digits")
        return self._folder / digest.removeprefix("sha256:")
