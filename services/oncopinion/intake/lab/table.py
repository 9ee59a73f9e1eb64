"""Delimited text and spreadsheets as rows under a header, which may lie below a title."""

import csv
import io
import re
import unicodedata
import warnings
import zipfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from itertools import islice, pairwise, product
from typing import Any

from oncopinion.intake.archives import check_unpacked_size
from oncopinion.intake.formats import Source
from oncopinion.platform.errors import (
    MalformedDocumentError,
    OncopinionError,
    TooLargeError,
)

MAX_ROWS = 1 << 20  # A spreadsheet that is saved whole has this many, however few are filled.
_MAX_SHEET_COLUMNS = 500
_HEADER_WITHIN = 200
_BLANK = {"", ".", "-", "na", "n/a", "nan", "null", "none", "unknown", "#n/a", "[not available]"}

Row = tuple[int, list[str]]  # The line number, and a cell for each column.
IsHeader = Callable[[Sequence[str]], object]


def column_key(title: str) -> str:
    return re.sub("[^a-z0-9]", "", title.lower())


def is_comment(text: str) -> bool:
    return text.startswith(("##", "# "))


def is_blank(cell: str) -> bool:
    return cell.lower() in _BLANK


@dataclass
class Table:
    source: Source
    titles: list[str]
    rows: list[Row]
    preamble: list[list[str]]  # The rows above the header.
    sheet: str
    heading: str = ""

    def __post_init__(self) -> None:
        self.keys = [column_key(title) for title in self.titles]

    def columns(self, names: str) -> list[int]:
        """The columns that have any of these keys, in the order of the keys."""
        return [n for name in names.split() for n, key in enumerate(self.keys) if key == name]

    def column(self, names: str) -> int | None:
        return next(iter(self.columns(names)), None)

    def lines_above(self) -> list[str]:
        """The titles and comments above the header."""
        return [cells[0] for row in self.preamble if len(cells := [*filter(None, row)]) == 1]

    def values(self, names: str) -> list[str]:
        """The distinct values of such columns, and of lines like `Sex: male` above the header."""
        cells = [row[column] for column in self.columns(names) for _, row in self.rows]
        for row in self.preamble:
            parts = [part.strip() for cell in row for part in cell.split(":", 1) if part.strip()]
            cells += [value for key, value in pairwise(parts) if column_key(key) in names.split()]
        return [cell for cell in dict.fromkeys(cells) if not is_blank(cell)]


def read_tables(source: Source, *headers: IsHeader) -> list[Table]:
    """One table for text, or one for each sheet, under the first of `headers` that is found.

    Each of them gets column keys.
    """
    if source.format == "xlsx":
        tables = (
            next(filter(None, (_under_header(source, rows, one, name) for one in headers)), None)
            for name, rows in _sheets(source)
        )
        return [table for table in tables if table]
    _check_rows(source, max(map(source.content.count, b"\n\r")) - _HEADER_WITHIN)
    for is_header, delimiter in product(headers, "\t,;|"):
        if table := _under_header(source, _delimited(source, delimiter), is_header, ""):
            return [table]
    return []


def _check_rows(source: Source, count: int) -> None:
    if count > MAX_ROWS:
        raise TooLargeError(f"{source.name} has over {MAX_ROWS:,} rows")


def _delimited(source: Source, delimiter: str) -> Iterator[Row]:
    # A comment becomes one cell, so that it is never a header and its quotes do no harm.
    as_one_cell = str.maketrans({delimiter: ":", '"': None})
    lines = (line.translate(as_one_cell) if is_comment(line) else line for line in source.lines())
    # Between tabs a quote is only text, since MAFs leave theirs unbalanced.
    quoting: Any = csv.QUOTE_NONE if delimiter == "\t" else csv.QUOTE_MINIMAL
    reader = csv.reader(
        lines, delimiter=delimiter, quoting=quoting, skipinitialspace=True, strict=True
    )
    return ((reader.line_num, [*map(_cell_text, cells)]) for cells in reader)


def _sheets(source: Source) -> list[tuple[str, list[Row]]]:
    import openpyxl  # Slow to import, and most requests have no spreadsheet.

    try:
        with zipfile.ZipFile(io.BytesIO(source.content)) as archive:
            check_unpacked_size(sum(member.file_size for member in archive.infolist()))
        with warnings.catch_warnings(action="ignore"):
            book = openpyxl.load_workbook(
                io.BytesIO(source.content), read_only=True, data_only=True
            )
            return [
                (s.title, _sheet_rows(s)) for s in book.worksheets if s.sheet_state == "visible"
            ]
    except OncopinionError:
        raise
    except Exception:  # A damaged workbook fails in zipfile, XML or openpyxl, each in its own way.
        raise MalformedDocumentError(f"{source.name} is a damaged xlsx file") from None


def _sheet_rows(sheet: Any) -> list[Row]:
    sheet.reset_dimensions()  # Some programs write a wrong size, which would cut the sheet short.
    rows = enumerate(islice(sheet.iter_rows(values_only=True), MAX_ROWS + _HEADER_WITHIN + 1), 1)
    return [(n, [*map(_cell_text, row[:_MAX_SHEET_COLUMNS])]) for n, row in rows]


def _cell_text(value: object) -> str:
    if isinstance(value, datetime):
        return f"{value.day}-{value:%b}"
    return "" if value is None else unicodedata.normalize("NFKC", str(value)).strip(' \t\r\n"\0')


def _under_header(
    source: Source, rows: Iterable[Row], is_header: IsHeader, sheet: str
) -> Table | None:
    remaining = iter(rows)
    table = None
    preamble: list[list[str]] = []
    # Under the wrong separator, quoted cells do not parse.
    with suppress(csv.Error):
        for _, cells in islice(remaining, _HEADER_WITHIN):
            if len(cells) > 1 and is_header([*map(column_key, cells)]):
                table = Table(source, cells, [], preamble, sheet)
                break
            preamble.append(cells)
    if table:
        try:
            _add_rows(table, remaining)
        except csv.Error:
            line = table.rows[-1][0] if table.rows else 1
            raise MalformedDocumentError(
                f"{source.name} has a stray quote after line {line}"
            ) from None
    return table


def _add_rows(table: Table, rows: Iterable[Row]) -> None:
    width, source = len(table.titles), table.source
    short = []
    for line, cells in rows:
        if any(cells[width:]):
            raise MalformedDocumentError(
                f"line {line} of {source.name} has more cells than the header; "
                "quote values that hold the separator"
            )
        if any(cells) and cells != table.titles and not is_comment(cells[0]):
            table.rows.append((line, (cells + [""] * width)[:width]))
            short += [line] if 1 < len(cells) < width else []
        _check_rows(source, len(table.rows))
    unfinished = source.format == "text table" and not source.content.endswith((b"\n", b"\r"))
    if unfinished and len(table.rows) > 1 and short == [table.rows[-1][0]]:
        raise MalformedDocumentError(f"{source.name} ends in the middle of line {short[0]}")
