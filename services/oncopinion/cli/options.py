"""Options that several commands share."""

import re
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from oncopinion.knowledge.genes import gene_names
from oncopinion.platform.errors import InputError, NotFoundError, UnknownAssayError
from oncopinion.v1.case_pb2 import Assay

if TYPE_CHECKING:
    from oncopinion.client import Client, Governance
    from oncopinion.platform.settings import Settings

_SLOW_SECONDS = 3600  # Some calls read the whole log.

Paths = Annotated[list[Path] | None, typer.Argument(help="Files or folders, all of one patient.")]
Patient = Annotated[
    str,
    typer.Option(
        metavar="ID",
        help="The patient's id, or SYSTEM|VALUE. With no file or study, the record is fetched.",
    ),
]
Fetch = Annotated[bool, typer.Option("--fetch", help="Fetch the patient's FHIR record too.")]
Studies = Annotated[
    list[str] | None,
    typer.Option("--study", metavar="UID", help="Fetch this study from the archive; repeatable."),
]
Json = Annotated[bool, typer.Option("--json", help="Print proto JSON.")]
Model = Annotated[str, typer.Option(help="Run this model alone.")]
Server = Annotated[
    str | None,
    typer.Option(metavar="HOST:PORT", help="Call a running gateway, not services in this process."),
]
Report = Annotated[
    Path | None, typer.Option(dir_okay=False, metavar="F.html", help="Write the board's report.")
]
Fhir = Annotated[
    Path | None, typer.Option(dir_okay=False, metavar="F.json", help="Write a FHIR transaction.")
]
On = Annotated[str | None, typer.Option(metavar="DATE", help="That day, or that minute.")]
Since = Annotated[str | None, typer.Option(metavar="DATE", help="From this day or time on.")]
Until = Annotated[str | None, typer.Option(metavar="DATE", help="Up to and with this one.")]
Checkpoints = Annotated[
    list[Path] | None,
    typer.Option(
        "--checkpoint", metavar="FILE", help="A file of checkpoints, one a line; repeatable."
    ),
]
AssayName = Annotated[
    str | None,
    typer.Option(
        help="What was tested, if the documents do not say: `exome`, a loaded panel, an assay of "
        "the settings, or a file of gene symbols."
    ),
]


def connect(server: str | None) -> "Client":
    from oncopinion.client import Client

    return Client(server, in_process=server is None)


def govern(server: str | None, *, audit: bool = False) -> "Governance":
    from oncopinion.client.governance import Auditor, Governance

    if audit and not server:
        require_records()
    kind = Auditor if audit else Governance
    return kind(server, in_process=server is None, timeout=_SLOW_SECONDS)


def require_records() -> "Settings":
    """A mistyped home folder must not pass for an empty log."""
    from oncopinion.platform.settings import load_settings
    from oncopinion.registry.store import exists

    if not exists(settings := load_settings()):
        where = "the database" if settings.database_url else settings.private_home()
        raise NotFoundError(f"there is no audit log in {where}")
    return settings


def span(on: str | None, since: str | None, until: str | None) -> dict[str, Any]:
    """`start_time` and `end_time`. A date is a whole day, here."""
    if on and (since or until):
        raise InputError("give --on, or --since and --until")
    start, end = on or since, on or until
    times = {"start_time": start and _moment(start)[0], "end_time": end and _moment(end)[1]}
    if start and end and _moment(start)[0] >= _moment(end)[1]:
        raise InputError("--since is after --until")
    return {name: time for name, time in times.items() if time}


def _moment(text: str) -> tuple[datetime, datetime]:
    """Its start and its end: a day, a minute or a second, as it is written."""
    spelled = text.strip().upper().removesuffix(datetime.now().astimezone().tzname() or "").strip()
    spelled = re.sub(r"\s*(UTC|GMT)$", "Z", re.sub(r"^(\d{4})[/.](\d+)[/.]", r"\1-\2-", spelled))
    spelled = re.sub(r"(?<=[-T :])(\d)(?=[-T :]|$)", r"0\1", spelled)
    clock = re.search(r"[T ]\d\d(:\d\d)?(:\d\d)?", spelled)
    seconds = 86_400 if not clock else 1 if clock[2] else 60 if clock[1] else 3600
    try:
        start = datetime.fromisoformat(spelled)
        return start.astimezone(UTC), (start + timedelta(seconds=seconds)).astimezone(UTC)
    except (ValueError, OverflowError):
        raise InputError(
            f"{text} is not a time with the year first, such as 2027-01-31 or 2027-01-31T14:30"
        ) from None


def read_assay(option: str | None) -> Assay:
    if not option or not (path := Path(option)).is_file():
        return Assay(name=option or "")
    try:
        text = path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        raise UnknownAssayError(f"{path} is not UTF-8 text; save it as such") from None
    lines = [line for line in text.splitlines() if not line.startswith("#")]
    cells = [cell.strip(" \"'") for line in lines for cell in re.split("[,;\t|]", line)]
    genes = [gene for cell in filter(None, cells) for gene in _genes_in(cell)]
    if not genes:
        raise UnknownAssayError(f"{path} lists no genes")
    return Assay(name=path.name, genes=genes)


def _genes_in(cell: str) -> list[str]:
    """A title stays whole, or some of its words would be taken for genes: "kit", "met"."""
    names = cell.split()
    unknown = [name for name in names if not gene_names().by_name(name)]
    return names if len(unknown) <= len(names) / 4 else [cell]
