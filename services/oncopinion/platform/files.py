"""Files that other processes may be reading or making at the same moment."""

import fcntl
import os
import secrets
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO


def create_once(path: Path, *pieces: bytes | memoryview) -> None:
    """Make `path` appear whole and owner-only, unless it exists. The first writer wins."""
    if path.exists():
        return
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    with tempfile.NamedTemporaryFile(dir=path.parent) as staged, suppress(FileExistsError):
        staged.writelines(pieces)
        staged.flush()
        os.fsync(staged.fileno())
        os.link(staged.name, path)
    sync_folder(path.parent)


def sync_folder(folder: Path) -> None:
    """Without it, a power cut can lose a new file whose content was synced."""
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def open_private(path: Path, mode: str = "ab") -> IO[bytes]:
    return open(path, mode, opener=lambda name, flags: os.open(name, flags, 0o600))


def own_secret(path: Path) -> str:
    """A random secret, made on first use."""
    create_once(path, secrets.token_urlsafe(32).encode())
    return path.read_text().strip()


@contextmanager
def exclusively(lock: Path) -> Iterator[None]:
    with open_private(lock) as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        yield


@contextmanager
def present(lock: Path) -> Iterator[bool]:
    """Marks the caller as present until it leaves or dies. True if nobody else was."""
    with open_private(lock) as file:
        alone = False
        with suppress(BlockingIOError):
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            alone = True
        fcntl.flock(file, fcntl.LOCK_SH)
        yield alone
