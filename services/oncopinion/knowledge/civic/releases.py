"""CIViC's evidence export, kept in the blob store so that all replicas use one release."""

import csv
import gzip
import io
import re
import zlib
from datetime import UTC, date, datetime

import orjson

from oncopinion.knowledge.civic.matching import Release
from oncopinion.platform.blobs import BlobStore, open_shelf
from oncopinion.platform.errors import InputError, NotFoundError, TooLargeError, UnavailableError
from oncopinion.platform.settings import Settings

FORMAT = 1
LOADS = "civic"  # The shelf with an empty file for each load, named by its time and digest.
MAX_BYTES = 128 << 20

_NEEDED = (
    *("molecular_profile", "disease", "therapies", "therapy_interaction_type", "evidence_type"),
    *("evidence_direction", "evidence_level", "significance", "evidence_id", "variant_origin"),
    "evidence_status",
)
_OPTIONAL = (
    "evidence_statement",
    "citation_id",
    "source_type",
    "citation",
    "is_flagged",
    "last_review_date",
)


def address_of(day: date) -> str:
    return (
        f"https://civicdb.org/downloads/{day:%d-%b-%Y}/{day:%d-%b-%Y}-ClinicalEvidenceSummaries.tsv"
    )


def download(address: str) -> bytes:
    import requests
    import urllib3

    try:
        with requests.get(address, timeout=60, stream=True) as response:
            if response.status_code != requests.codes.ok:
                raise NotFoundError(
                    f"{address} answers {response.status_code}; releases are of a month's first day"
                )
            return bytes(response.raw.read(MAX_BYTES + 1, decode_content=True))
    except (requests.RequestException, urllib3.exceptions.HTTPError):
        raise UnavailableError(
            f"{address} cannot be fetched; download it, and give the file"
        ) from None


def date_in(file_name: str) -> date | None:
    found = re.search(r"\d\d-[A-Za-z]{3}-\d{4}", file_name)
    try:
        return datetime.strptime(found[0], "%d-%b-%Y").replace(tzinfo=UTC).date() if found else None
    except ValueError:
        return None


def read_export(content: bytes) -> list[dict[str, str]]:
    """Its accepted items."""
    try:
        if content.startswith(b"\x1f\x8b"):
            content = gzip.GzipFile(fileobj=io.BytesIO(content)).read(MAX_BYTES + 1)
        if len(content) > MAX_BYTES:
            raise TooLargeError(f"the export is over {MAX_BYTES >> 20} MiB")
        text = content.decode("utf-8-sig")
        header = re.search(r'^\W*molecular_profile"?([\t,;]).*', text, re.IGNORECASE | re.MULTILINE)
        if not header:
            raise InputError("this is not CIViC's ClinicalEvidenceSummaries of 2023 or later")
        names, *lines = csv.reader(
            io.StringIO(text[header.start() :].lstrip(), ""), delimiter=header[1]
        )
    except (OSError, EOFError, zlib.error, UnicodeDecodeError, csv.Error):
        raise InputError("the export is damaged, or is not a table in UTF-8") from None
    names = [name.strip().lower() for name in names]
    if missing := [name for name in _NEEDED if name not in names]:
        raise InputError(f"the export has no column {missing[0]}")
    rows = []
    for number, cells in enumerate(lines, start=1):
        if any(map(str.strip, cells)):
            row = dict(zip(names, map(str.strip, cells), strict=False))
            if len(cells) != len(names) or not re.fullmatch(r"\d{1,9}", row["evidence_id"]):
                raise InputError(f"row {number} of the export is cut short or damaged")
            rows.append({name: row.get(name, "") for name in (*_NEEDED, *_OPTIONAL)})
    if not (accepted := [row for row in rows if row["evidence_status"].lower() == "accepted"]):
        raise InputError("the export has no accepted item")
    return accepted


class Releases:
    def __init__(self, settings: Settings) -> None:
        self._blobs, self._loads = BlobStore(settings, "knowledge"), open_shelf(settings, LOADS)

    def add(self, rows: list[dict[str, str]], day: date | None) -> Release:
        """It becomes the one in use. With no date, the last review in it dates it."""
        reviewed = max(
            (
                r["last_review_date"][:10]
                for r in rows
                if re.match(r"\d{4}-\d\d-\d\d", r["last_review_date"])
            ),
            default="",
        )
        if not (day or reviewed):
            raise InputError("the export's date is not known; give it with --release")
        name = f"CIViC {day}" if day else f"CIViC as reviewed up to {reviewed}"
        stored = orjson.dumps({"format": FORMAT, "name": name, "items": rows})
        release = self.get(self._blobs.put(gzip.compress(stored, 6, mtime=0)))
        self._loads.write(f"{datetime.now(UTC):%Y%m%dT%H%M%S%f}-{release.digest[7:]}", b"")
        return release

    def in_use(self) -> str | None:
        latest = max((name for name in self._loads.names() if name[:1].isdigit()), default=None)
        return latest and f"sha256:{latest.partition('-')[2]}"

    def get(self, digest: str) -> Release:
        stored = orjson.loads(gzip.decompress(self._blobs.get(digest)))
        return Release(stored["name"], digest, stored["items"])

    def copy_to(self, other: "Releases") -> None:
        for digest in self._blobs.digests():
            other._blobs.put(self._blobs.get(digest))
        for name in self._loads.names():
            other._loads.write(name, b"")
