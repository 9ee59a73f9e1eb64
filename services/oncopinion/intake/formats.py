"""What each document is, by its content. Errors name a document by its position, from 1."""

import io
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Literal, NamedTuple

from oncopinion.intake.archives import Archive, check_unpacked_size, gunzip
from oncopinion.platform.errors import EmptyDocumentError, UnsupportedDocumentError
from oncopinion.platform.limits import MAX_STREAM_BYTES, check_document_count
from oncopinion.platform.workload import GZIP, ZIP, is_dicom

FETCHED_RECORD = "the fetched record"
_BYTE_ORDER_MARK = b"\xef\xbb\xbf"
_FIRST_CHARACTER = re.compile(rb"\S")
_FHIR_NAMESPACE = re.compile(rb"""xmlns(:\w+)?\s*=\s*["']http://hl7.org/fhir["']""")
_XML_HEAD_BYTES = 1 << 16
_NOT_READ = {
    b"<": "HTML, or XML that is not FHIR",
    b"%PDF": "a PDF",
    b"\xff\xfe": "UTF-16 text; save it as UTF-8",
    b"\xfe\xff": "UTF-16 text; save it as UTF-8",
    b"\xd0\xcf\x11\xe0": "an old Excel file; save it as xlsx",
    b"BCF": "BCF; convert it to VCF",
    b"\x89PNG": "a PNG picture; export the study as DICOM",
    b"\xff\xd8\xff": "a JPEG picture; export the study as DICOM",
}

Format = Literal["dicom", "json", "xml", "vcf", "xlsx", "text table", "other"]


class Source(NamedTuple):
    name: str
    format: Format
    content: bytes
    problem: str = ""  # For the format `other`: what it is.

    def lines(self) -> Iterator[str]:
        return io.TextIOWrapper(io.BytesIO(self.content), "utf-8", errors="replace", newline="")

    def require_readable(self) -> None:
        if self.problem:
            error = EmptyDocumentError if self.problem == "empty" else UnsupportedDocumentError
            raise error(f"{self.name} is {self.problem}")


def identify(contents: Sequence[bytes], named: Mapping[str, bytes] = {}) -> list[Source]:
    """A zip file gives a source for each file in it."""
    sources: list[Source] = []
    sizes = {"images": 0, "others": 0}
    numbered = {f"document {position}": content for position, content in enumerate(contents, 1)}
    for name, content in {**numbered, **named}.items():
        for source in _opened(content, name):
            sources.append(source)
            sizes["images" if source.format in ("dicom", "other") else "others"] += len(
                source.content
            )
            check_document_count(len(sources))
            check_unpacked_size(sizes["others"])
            check_unpacked_size(sum(sizes.values()), MAX_STREAM_BYTES)
    if not sources:
        raise EmptyDocumentError("no document was sent")
    return sources


def _opened(content: bytes, name: str) -> Iterator[Source]:
    archive = Archive(content, name) if content.startswith(ZIP) else None
    if archive is None or archive.is_workbook:
        yield _identified(content, name)
        return
    check_document_count(len(archive.members))
    check_unpacked_size(sum(member.file_size for member in archive.members), MAX_STREAM_BYTES)
    for position, member in enumerate(archive.members, start=1):
        yield _identified(archive.read(member), f"file {position} of {name}")


def _identified(content: bytes, name: str) -> Source:
    if content.startswith(GZIP):
        content = gunzip(content, name)
    if is_dicom(content):
        return Source(name, "dicom", content)
    if content.startswith(ZIP):
        if not Archive(content, name).is_workbook:
            raise UnsupportedDocumentError(f"{name} is a zip file inside an archive; unpack it")
        return Source(name, "xlsx", content)
    content = content.removeprefix(_BYTE_ORDER_MARK)
    first = _FIRST_CHARACTER.search(content)
    if first is None:
        return Source(name, "other", content, "empty")
    start = content[first.start() : first.start() + 200]
    if start.startswith((b"{", b"[")) and not start.lower().startswith(b"[autorun]"):
        return Source(name, "json", content)
    if start.startswith(b"<") and _FHIR_NAMESPACE.search(content, 0, _XML_HEAD_BYTES):
        return Source(name, "xml", content[first.start() :])
    if start.lower().startswith(b"##fileformat=vcf"):
        return Source(name, "vcf", content)
    for mark, problem in _NOT_READ.items():
        if start.startswith(mark):
            return Source(name, "other", content, problem)
    if not content[:132].strip(b"\0DICM"):
        return Source(name, "other", content, "empty")
    if b"\0" in start:
        return Source(name, "other", content, "in a binary format that is not read")
    return Source(name, "text table", content)
