"""Content-addressed stores, in a folder or in S3, for bundles, pixels and knowledge."""

import hashlib
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import Literal, Protocol

from oncopinion.platform.errors import IntegrityError, NotFoundError, UnavailableError
from oncopinion.platform.files import create_once
from oncopinion.platform.settings import Settings

Piece = bytes | memoryview

_HASH = re.compile("[0-9a-f]{64}")


def digest_of(*pieces: Piece) -> str:
    digest = hashlib.sha256()
    for piece in pieces:
        digest.update(piece)
    return f"sha256:{digest.hexdigest()}"


class Shelf(Protocol):
    """Named files."""

    def write(self, name: str, *pieces: Piece) -> None:
        """A name always has the same content, so writing it again only renews its time."""

    def read(self, name: str) -> bytes | None: ...

    def written(self, name: str) -> datetime | None: ...

    def delete(self, name: str) -> None: ...

    def names(self) -> Iterator[str]: ...


def open_shelf(settings: Settings, name: str) -> Shelf:
    if not settings.blob_url:
        return _Folder(settings.private_home() / "blobs", name)
    from oncopinion.platform.s3 import Bucket

    return Bucket(f"{settings.blob_url.rstrip('/')}/{name}")


class BlobStore:
    def __init__(self, settings: Settings, kind: Literal["bundles", "pixels", "knowledge"]) -> None:
        self._shelf, self._kind = open_shelf(settings, kind), kind

    def put(self, *pieces: Piece) -> str:
        digest = digest_of(*pieces)
        self._shelf.write(_name(digest), *pieces)
        return digest

    def mend(self, content: bytes) -> None:
        """As `put`, but a copy that has changed is replaced."""
        name = _name(digest_of(content))
        if (stored := self._shelf.read(name)) != content:
            if stored is not None:
                self._shelf.delete(name)
            self._shelf.write(name, content)

    def get(self, digest: str) -> bytes:
        """The bytes returned are the bytes that were checked against the digest."""
        content = self._shelf.read(_name(digest))
        if content is None:
            raise NotFoundError(
                f"the blob store has no {self._kind}/{_name(digest)}; all services must share one"
            )
        if digest_of(content) != digest:
            raise IntegrityError(f"{self._kind}/{_name(digest)} in the blob store has changed")
        return content

    def written(self, digest: str) -> datetime | None:
        """When it was last put."""
        return self._shelf.written(_name(digest))

    def delete(self, digest: str) -> None:
        self._shelf.delete(_name(digest))

    def digests(self) -> Iterator[str]:
        return (f"sha256:{name}" for name in self._shelf.names() if _HASH.fullmatch(name))


def _name(digest: str) -> str:
    if not (digest.startswith("sha256:") and _HASH.fullmatch(digest[7:])):
        raise NotFoundError("a digest is `sha256:` and 64 hex digits")
    return digest[7:]


class _Folder:
    def __init__(self, root: Path, name: str) -> None:
        self._folder = root / name

    def write(self, name: str, *pieces: Piece) -> None:
        with _disk_failures():
            self._folder.parent.mkdir(mode=0o700, exist_ok=True)
            try:
                os.utime(self._folder / name)
            except FileNotFoundError:
                create_once(self._folder / name, *pieces)

    def read(self, name: str) -> bytes | None:
        with _disk_failures(), suppress(FileNotFoundError):
            return (self._folder / name).read_bytes()
        return None

    def written(self, name: str) -> datetime | None:
        with suppress(FileNotFoundError):
            return datetime.fromtimestamp((self._folder / name).stat().st_mtime, UTC)
        return None

    def delete(self, name: str) -> None:
        with _disk_failures():
            (self._folder / name).unlink(missing_ok=True)

    def names(self) -> Iterator[str]:
        with suppress(FileNotFoundError), os.scandir(self._folder) as entries:
            yield from (entry.name for entry in entries)


@contextmanager
def _disk_failures() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise UnavailableError(f"the blob store failed: {error.strerror}") from None
