"""Tables and cBioPortal's `key: value` files, read from disk by the command line."""

from pathlib import Path

from oncopinion.intake.formats import identify
from oncopinion.intake.lab.table import IsHeader, Table, read_tables
from oncopinion.platform.errors import UnsupportedDocumentError


def one_table(path: Path, is_header: IsHeader, columns: str) -> Table:
    tables = []
    for source in identify([], {path.name: path.read_bytes()}):
        source.require_readable()
        tables += read_tables(source, is_header) if source.format in ("text table", "xlsx") else []
    if len(tables) != 1:
        raise UnsupportedDocumentError(f"{path.name} is not one table with columns for {columns}")
    return tables[0]


def settings_in(path: Path) -> dict[str, str]:
    pairs = (line.partition(":") for line in path.read_text("utf-8-sig", "replace").splitlines())
    return {key.strip(): value.strip() for key, _, value in pairs}
