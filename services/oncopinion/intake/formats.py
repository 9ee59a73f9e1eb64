"""What each document is, by its content. Errors name a document by its position, from 1."""

import gzip
import io
import re
import zlib
from collections.abc import Iterator, Sequence
from typing import Literal, NamedTuple

from oncopinion.platform.errors import (
    EmptyDocumentError,
    MalformedDocumentError,
    TooLargeError,
    UnsupportedDocumentError,
)

MAX_UNPACKED_BYTES = 256 << 20
_GZIP, _ZIP = b"\x1f\x8b", b"PK\x03\x04"
_BYTE_ORDER_MARK = b"\xef\xbb\xbf"
_FIRST_CHARACTER = re.compile(rb"\S")
_NOT_READ = {
    b"<": "XML or HTML",
    b"%PDF": "a PDF",
    b"\xff\xfe": "UTF-16 text; save it as UTF-8",
    b"\xfe\xff": "UTF-16 text; save it as UTF-8",
    b"\xd0\xcf\x11\xe0": "an old Excel file; save it as xlsx",
    b"BCF": "BCF; convert it to VCF",
}


class Source(NamedTuple):
    position: int
    format: Literal["json", "vcf", "xlsx", "text table"]
    content: bytes

    @property
    def name(self) -> str:
        return f"document {self.position}"

    def lines(self) -> Iterator[str]:
        return io.TextIOWrapper(io.BytesIO(self.content), "utf-8", errors="replace", newline="")


def identify(contents: Sequence[bytes]) -> list[Source]:
    if not contents:
        raise EmptyDocumentError("no document was sent")
    sources, room = [], MAX_UNPACKED_BYTES
    for position, packed in enumerate(contents, start=1):
        content = _unpacked(packed, position, room) if packed.startswith(_GZIP) else packed
        room -= len(content)
        sources.append(_identified(content.removeprefix(_BYTE_ORDER_MARK), position))
    return sources


def is_packed(content: bytes) -> bool:
    return content.startswith((_GZIP, _ZIP))


def check_unpacked_size(size: int, room: int = MAX_UNPACKED_BYTES) -> None:
    if size > room:
        raise TooLargeError(f"the documents unpack to over {MAX_UNPACKED_BYTES >> 20} MiB")


def _unpacked(content: bytes, position: int, room: int) -> bytes:
    try:
        unpacked = gzip.GzipFile(fileobj=io.BytesIO(content)).read(max(room, 0) + 1)
    except (OSError, EOFError, zlib.error):
        raise MalformedDocumentError(f"document {position} is a damaged gzip file") from None
    check_unpacked_size(len(unpacked), room)
    return unpacked


def _identified(content: bytes, position: int) -> Source:
    first = _FIRST_CHARACTER.search(content)
    if first is None:
        raise EmptyDocumentError(f"document {position} is empty")
    start = content[first.start() : first.start() + 200]
    if start.startswith((b"{", b"[")):
        return Source(position, "json", content)
    if start.lower().startswith(b"##fileformat=vcf"):
        return Source(position, "vcf", content)
    if start.startswith(_ZIP):
        return Source(position, "xlsx", content)
    for mark, name in _NOT_READ.items():
        if start.startswith(mark):
            raise UnsupportedDocumentError(f"document {position} is {name}")
    if content[128:132] == b"DICM":
        raise UnsupportedDocumentError(f"document {position} is DICOM, which no model reads")
    return Source(position, "text table", content)
