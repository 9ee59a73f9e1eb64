"""Documents from files, folders and memory."""

import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import orjson

from oncopinion.platform.errors import InputError
from oncopinion.platform.limits import check_stream_size

Source = str | os.PathLike[str] | bytes | dict[str, Any]
"""A file or folder, a document's bytes, or a FHIR resource as a dict."""


def read_documents(sources: Iterable[Source]) -> list[bytes]:
    """A folder gives all the files beneath it that are not hidden, in order of name."""
    documents, size = [], 0
    for source in sources:
        if isinstance(source, bytes | dict):
            content = source if isinstance(source, bytes) else orjson.dumps(source)
            documents.append(content)
            size = check_stream_size(size + len(content))
            continue
        try:
            for path in _files(Path(source)):
                size = check_stream_size(size + path.stat().st_size)
                documents.append(path.read_bytes())
        except OSError as error:
            raise InputError(f"cannot read {error.filename}: {error.strerror}") from None
    return documents


def _files(path: Path) -> list[Path]:
    if not path.is_dir():
        return [path]
    visible = sorted(child for child in path.iterdir() if not child.name.startswith("."))
    return [file for child in visible for file in _files(child)]
