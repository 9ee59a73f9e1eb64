"""Options that several commands share."""

import re
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from oncopinion.knowledge.genes import gene_names
from oncopinion.platform.errors import UnknownAssayError
from oncopinion.v1.case_pb2 import Assay

if TYPE_CHECKING:
    from oncopinion.client import Client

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
