"""gzip and zip, unpacked no further than a limit."""

import bz2
import copy
import gzip
import io
import zipfile
import zlib
from pathlib import PurePosixPath

from oncopinion.platform.errors import (
    MalformedDocumentError,
    TooLargeError,
    UnsupportedDocumentError,
)

# Of FHIR and laboratory files. Images may be as large as a stream.
MAX_UNPACKED_BYTES = 256 << 20
_METHODS = (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED, zipfile.ZIP_BZIP2)
_ENCRYPTED = 1
_PIECE_BYTES = 1 << 18


def check_unpacked_size(size: int, limit: int = MAX_UNPACKED_BYTES) -> None:
    if size > limit:
        raise TooLargeError(f"the documents unpack to over {limit >> 20} MiB")


def gunzip(content: bytes, name: str) -> bytes:
    unpacked = io.BytesIO()
    try:
        with gzip.GzipFile(fileobj=io.BytesIO(content)) as file:
            while piece := file.read(_PIECE_BYTES):
                check_unpacked_size(unpacked.tell() + unpacked.write(piece))
    except (OSError, EOFError, zlib.error):
        raise MalformedDocumentError(f"{name} is a damaged gzip file") from None
    return unpacked.getvalue()


class Archive:
    def __init__(self, content: bytes, name: str) -> None:
        self._name = name
        try:
            self._zip = zipfile.ZipFile(io.BytesIO(content))
        except Exception:  # zipfile fails in many ways on damage.
            raise self._damaged() from None
        self.is_workbook = "xl/workbook.xml" in self._zip.namelist()
        self.members = sorted(filter(_is_visible, self._zip.infolist()), key=lambda m: m.filename)

    def read(self, member: zipfile.ZipInfo) -> bytes:
        """At most the member's stated size."""
        if member.flag_bits & _ENCRYPTED or member.compress_type not in _METHODS:
            raise UnsupportedDocumentError(
                f"{self._name} is a zip file with a password or a rare compression; unpack it"
            )
        try:
            if member.compress_type != zipfile.ZIP_BZIP2:
                return self._zip.open(member).read(member.file_size + 1)
            # zipfile sets bzip2 no limit, so the member is read as it is stored.
            stored = copy.copy(member)
            stored.compress_type, stored.file_size = zipfile.ZIP_STORED, member.compress_size
            del stored.CRC
            content = bz2.BZ2Decompressor().decompress(self._zip.read(stored), member.file_size)
        except Exception:
            raise self._damaged() from None
        if zlib.crc32(content) != member.CRC:
            raise self._damaged()
        return content

    def _damaged(self) -> MalformedDocumentError:
        return MalformedDocumentError(f"{self._name} is a damaged zip or xlsx file")


def _is_visible(member: zipfile.ZipInfo) -> bool:
    parts = PurePosixPath(member.filename).parts
    hidden = any(part.startswith((".", "__MACOSX")) and part != ".." for part in parts)
    return bool(parts) and not (member.is_dir() or hidden)
