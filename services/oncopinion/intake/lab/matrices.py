"""A cohort's expression, microRNA or methylation as one table, with genes either way around."""

import csv
from collections.abc import Callable
from itertools import chain
from pathlib import Path
from typing import NamedTuple

import numpy as np

from oncopinion.intake.findings import as_number
from oncopinion.intake.formats import identify
from oncopinion.intake.lab.table import column_key
from oncopinion.knowledge.scales import Floats
from oncopinion.platform.errors import UnsupportedDocumentError

_ABOUT_THE_GENE = ("entrezgeneid", "length", "effectivelength", "genelength", "locusid")


class CohortMatrix(NamedTuple):
    names: list[str]  # A name repeats if several rows are of one gene.
    values: Floats  # [samples, names]; NaN is not measured.
    unknown: int  # How many names were not understood.


def read_matrix(path: Path, resolve: Callable[[str], str | None]) -> CohortMatrix:
    """`resolve` gives the one spelling of a gene or a microRNA."""
    titles, labels, values = _cells(path)
    across, down = ([resolve(name) for name in names] for names in (titles, labels))
    if sum(map(bool, across)) / len(across) > sum(map(bool, down)) / len(down):
        names = across
    else:
        samples = [column_key(title) not in _ABOUT_THE_GENE for title in titles]
        names, values = down, values[:, samples].T
    known = [position for position, name in enumerate(names) if name]
    if not known:
        raise UnsupportedDocumentError(
            f"{path.name} has no known names in its first row or column; is the unit right?"
        )
    values = values[:, known]
    values = values[np.isfinite(values).any(axis=1)]  # Such as a column of descriptions.
    return CohortMatrix([*filter(None, names)], values, len(names) - len(known))


def _cells(path: Path) -> tuple[list[str], list[str], Floats]:
    """The columns' titles, the rows' labels, and the numbers."""
    source, *others = identify([], {path.name: path.read_bytes()})
    source.require_readable()
    if others or source.format != "text table":
        raise UnsupportedDocumentError(f"{path.name} is not one table; save it as TSV or CSV")
    lines = (line for line in source.lines() if line.strip() and not line.startswith("#"))
    header = next(lines, "")
    rows = csv.reader(chain([header], lines), delimiter=max("\t,;", key=header.count))
    labels, numbers = [], []
    try:
        titles = next(rows, [])
        for label, *cells in rows:
            labels.append(label)
            numbers.append(np.fromiter(map(as_number, cells), np.float64))
    except csv.Error:
        raise UnsupportedDocumentError(f"{path.name} has a stray quote") from None
    widths = {len(row) for row in numbers}
    # R writes no title over the row names.
    if len(widths) != 1 or not (width := widths.pop()) or len(titles) - width not in (0, 1):
        raise UnsupportedDocumentError(
            f"{path.name} is not a table of genes by samples, with equally long rows"
        )
    return titles[-width:], labels, np.stack(numbers)
