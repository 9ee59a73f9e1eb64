"""Tables on disk, as Parquet or delimited text, gzipped or not."""

import csv
import gzip
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as arrow
import pyarrow.csv as arrow_csv
import pyarrow.parquet as parquet

from oncopinion.bundle.omics.scaling import Matrix
from oncopinion.intake.lab.table import column_key, is_blank
from oncopinion.knowledge.genes import gene_names
from oncopinion.platform.errors import ConfigurationError

Columns = dict[str, list[str]]
_SUFFIXES = "", ".parquet", ".csv", ".tsv", ".txt", ".csv.gz", ".tsv.gz", ".txt.gz"
_GENE_TITLES = "hugosymbol", "gene", "symbol", "genesymbol", "entitystableid"
_ABOUT_GENES = {*_GENE_TITLES, "entrezgeneid", "cytoband", "name", "description"}
_COMMENTS = re.compile(rb"\A(#[^\r\n]*[\r\n]+)+")
_MISSING = ["", "NA", "N/A", "NaN", "nan", "null", "NULL", "None", "#N/A"]


class Measurements(NamedTuple):
    samples: list[str]
    names: list[str]
    values: Matrix  # [samples, names]


def find_table(folder: Path, stem: str) -> Path:
    for path in (folder / f"{stem}{suffix}" for suffix in _SUFFIXES):
        if path.is_file():
            return path
    raise ConfigurationError(f"{folder} has no table `{stem}` (.parquet, .csv or .tsv)")


def read_text(path: Path) -> str:
    return _content(path).decode()


def _content(path: Path) -> bytes:
    """As UTF-8, whichever way a spreadsheet saved it."""
    try:
        content = gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes()
    except (OSError, EOFError) as error:
        raise ConfigurationError(f"{path} cannot be read: {error}") from None
    if content.isascii():
        return content
    wide = content.startswith((b"\xff\xfe", b"\xfe\xff"))
    return content.decode("utf-16" if wide else "utf-8-sig", "replace").encode()


def _read(path: Path, *, numbers: bool) -> Any:
    """With `numbers`, only the first column is sure to be text, so that an id keeps its zeros."""
    try:
        if path.suffix == ".parquet":
            return parquet.ParquetFile(path).read(use_threads=False)
        content = _COMMENTS.sub(b"", _content(path), count=1)
        header = re.split(b"[\r\n]", content, maxsplit=1)[0].decode()
        delimiter = max("\t,;", key=header.count)
        titles = next(csv.reader([header], delimiter=delimiter), [])
        # Between tabs a lone quote is text, as in MAFs, unless the header is quoted too.
        quoted = delimiter != "\t" or '"' in header
        return arrow_csv.read_csv(
            arrow.BufferReader(content),
            arrow_csv.ReadOptions(block_size=min(len(content) + 1, 1 << 30)),
            arrow_csv.ParseOptions(delimiter=delimiter, quote_char='"' if quoted else False),
            arrow_csv.ConvertOptions(
                column_types=dict.fromkeys(titles[:1] if numbers else titles, arrow.string()),
                null_values=_MISSING,
                decimal_point="," if delimiter == ";" and b"," in content else ".",
            ),
        )
    except arrow.ArrowException as error:
        # What follows the second colon is the row itself, which is patient data.
        cause = ":".join(str(error).split(":")[:2])
        raise ConfigurationError(f"{path} is not a table: {cause}") from None


def _text(cell: object) -> str:
    if cell is None:
        return ""
    text = str(int(cell) if isinstance(cell, float) and cell.is_integer() else cell).strip()
    # `none` and `-` may well be a response or a test's result.
    return "" if is_blank(text) and text.lower() not in ("none", "-") else text


def read_columns(path: Path, only: Sequence[str] = ()) -> Columns:
    """Every cell as text, empty where it is missing. Rows with nothing in them are left out."""
    table = _read(path, numbers=False)
    if keys := {*map(column_key, only)}:
        table = table.select(
            [n for n, own in enumerate(table.column_names) if column_key(own) in keys]
        )
    cells = [[*map(_text, column.to_pylist())] for column in table.columns]
    rows = [n for n, row in enumerate(zip(*cells, strict=True)) if any(row)]
    titles = (title.strip() for title in table.column_names)
    return {title: [own[n] for n in rows] for title, own in zip(titles, cells, strict=True)}


def column(columns: Columns, title: str, where: object) -> list[str]:
    """Case and punctuation do not matter."""
    for own in (title, *(own for own in columns if column_key(own) == column_key(title))):
        if own in columns:
            return columns[own]
    raise ConfigurationError(f"{where} has no column `{title}`; it has {some(columns, 40)}")


def some(names: Iterable[str], most: int = 5) -> str:
    names = list(names)
    return ", ".join(names[:most]) + (f" and {len(names) - most} more" if names[most:] else "")


def symbol(name: str) -> str:
    return gene_names().by_name(name) or name


def read_measurements(path: Path, *, of_genes: bool = True) -> Measurements:
    """A row for each sample; or a row for each gene, if the first title says so."""
    table = _read(path, numbers=True)
    titles = [title.strip() for title in table.column_names]
    first = [_text(cell) for cell in table.column(0).to_pylist()]
    by_gene = column_key(titles[0]) in _GENE_TITLES
    kept = [n for n in range(1, len(titles)) if column_key(titles[n]) not in _ABOUT_GENES]
    values = np.empty((len(kept), len(first)), np.float32)
    for row, n in enumerate(kept):
        cells = table.column(n)
        try:
            values[row] = cells.cast(arrow.float32(), safe=False).to_numpy()
        except arrow.ArrowException:
            raise ConfigurationError(f"column {n + 1} of {path} is not all numbers") from None
    named = [n for n, name in enumerate(first) if name]
    values, rows, columns = values[:, named], [first[n] for n in named], [titles[n] for n in kept]
    samples, names, values = (columns, rows, values) if by_gene else (rows, columns, values.T)
    if repeated := sum(count > 1 for count in Counter(samples).values()):
        raise ConfigurationError(f"{path} has {repeated} sample ids more than once")
    if np.isinf(values).any():
        raise ConfigurationError(f"{path} has infinite values; take logarithms of x + 1")
    at = _first_of_each(names, of_genes)
    return Measurements(samples, list(at), values[:, list(at.values())])


def _first_of_each(names: Sequence[str], of_genes: bool) -> dict[str, int]:
    """By approved symbol. A column that bears it wins over one with an old name."""
    at: dict[str, int] = {}
    for n, name in enumerate(names):
        own = symbol(name) if of_genes else name
        if own not in at or (name == own != names[at[own]]):
            at[own] = n
    return at
