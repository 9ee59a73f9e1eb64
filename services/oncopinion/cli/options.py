"""Options that several commands share."""

import re
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from oncopinion.platform.errors import UnknownAssayError
from oncopinion.v1.case_pb2 import Assay

if TYPE_CHECKING:
    from oncopinion.client import Client

Paths = Annotated[list[Path], typer.Argument(help="Files or folders, all of one patient.")]
Json = Annotated[bool, typer.Option("--json", help="Print proto JSON.")]
Model = Annotated[str, typer.Option(help="Run this model alone.")]
Server = Annotated[
    str | None,
    typer.Option(metavar="HOST:PORT", help="Call a running gateway, not services in this process."),
]
AssayName = Annotated[
    str | None,
    typer.Option(
        help="What was tested, if the documents do not say: `exome`, an assay of the settings, or "
        "a file of gene symbols."
    ),
]


def connect(server: str | None) -> "Client":
    from oncopinion.client import Client

    return Client(server, in_process=server is None)


def read_assay(option: str | None) -> Assay:
    if not option or not (path := Path(option)).is_file():
        return Assay(name=option)
    try:
        text = path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        raise UnknownAssayError(f"{path} is not UTF-8 text; save it as such") from None
    lines = [line for line in text.splitlines() if not line.startswith("#")]
    cells = [cell.strip(" \"'") for line in lines for cell in re.split("[,;\t|]", line)]
    # A title stays whole, or its words might be taken for genes: "Kit", "met".
    genes = [gene for cell in cells if cell for gene in (cell.split() if cell.isupper() else [cell])]
    if not genes:
        raise UnknownAssayError(f"{path} lists no genes")
    return Assay(name=path.name, genes=genes)
