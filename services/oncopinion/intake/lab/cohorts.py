"""A cohort's list of findings, split into each sample's own document."""

import csv
import io
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

from oncopinion.intake.lab.context import PATIENT, SAMPLE
from oncopinion.intake.lab.files import one_table
from oncopinion.intake.lab.table import is_blank
from oncopinion.intake.lab.tables import is_header, sections
from oncopinion.intake.lab.variant_list import fraction_column, is_in_percent
from oncopinion.platform.errors import UnsupportedDocumentError

Documents = dict[str, list[bytes]]
Rows = list[Sequence[str]]


def split_variant_list(path: Path, about: Callable[[str], Rows] = lambda sample: []) -> Documents:
    """A cohort MAF, or any list of findings with a sample or patient column."""
    table = one_table(path, is_header, "a gene and its change")
    column = table.column(f"{SAMPLE} {PATIENT}")
    if column is None:
        raise UnsupportedDocumentError(f"{path.name} has no column of samples to split it by")
    table, *later = sections(table)
    if later:
        raise UnsupportedDocumentError(f"{path.name} has several sections; make it one table")
    titles = list(table.titles)
    if (fractions := fraction_column(table)) is not None and is_in_percent(table, fractions):
        titles[fractions] += " %"  # One sample's values may not show the unit.
    rows = defaultdict(list)
    for line, row in table.rows:
        if is_blank(row[column]):
            raise UnsupportedDocumentError(f"line {line} of {path.name} names no sample")
        rows[row[column]].append(row)
    above = [*table.preamble, [table.heading]]
    return {name: [as_csv([*above, *about(name), titles, *own])] for name, own in rows.items()}


def as_csv(rows: Iterable[Sequence[str]]) -> bytes:
    text = io.StringIO()
    csv.writer(text).writerows(rows)
    return text.getvalue().encode()
