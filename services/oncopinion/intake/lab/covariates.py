"""Clinical facts from a table: one row under a header, or a row for each covariate."""

import math
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial

from oncopinion.intake import marker_values as read
from oncopinion.intake.findings import as_number
from oncopinion.intake.lab.sample import Sample
from oncopinion.intake.lab.table import Table, column_key, is_blank
from oncopinion.intake.marker_values import Reader, Said, Value
from oncopinion.platform.errors import TooLargeError
from oncopinion.v1 import case_pb2 as pb

_NAME, _VALUE = "covariate characteristic", "value"
_MOST, _LONGEST, _OLDEST_YEARS = 1000, 100, 130
_IDENTIFYING = re.compile("name$|birth|^dob$|address|phone|mail|ssn|postcode|zip")


def _text(said: Said) -> Value | None:
    text = said.words[0]
    number = as_number(text)
    return Value(text, number if math.isfinite(number) else None) if len(text) <= _LONGEST else None


def _years(said: Said) -> Value | None:
    found = re.fullmatch(r"(\d+(?:[.,]\d+)?) ?(y|yrs?|years?)?", said.words[0].lower())
    age = as_number(found[1]) if found else math.inf
    return Value(f"{age:g} years", age, "years") if age < _OLDEST_YEARS else None


def _size(unit: str, said: Said) -> Value | None:
    return read.size(said) or read.size(Said(words=[f"{said.words[0]} {unit}"]))


def _whole(reader: Reader, said: Said) -> Value | None:
    """A spreadsheet writes grade 3 as `3.0`."""
    return reader(Said(words=[said.words[0].removesuffix(".0")]))


def _nodes(said: Said) -> Value | None:
    """`2/14` is two of fourteen."""
    return read.count(Said(words=[re.sub(r" ?(/|of) ?\d+$", "", said.words[0])]))


# A name, its reader, and its titles, with those of cBioPortal's studies.
_KINDS: tuple[tuple[str, Reader, str], ...] = (
    ("age at diagnosis", _years, "ageatdiagnosis diagnosisage age ageyears"),
    ("tumor size", read.size, "tumorsize tumoursize"),
    ("tumor size", partial(_size, "mm"), "tumorsizemm tumoursizemm sizemm"),
    ("tumor size", partial(_size, "cm"), "tumorsizecm tumoursizecm sizecm"),
    ("positive nodes", _nodes, "positivenodes positivelymphnodes lymphnodesexaminedpositive"),
    ("grade", partial(_whole, read.grade), "grade histologicgrade neoplasmhistologicgrade"),
    ("Nottingham grade", partial(_whole, read.numbered_grade), "nottinghamgrade"),
    ("stage", partial(_whole, read.stage), "stage tumorstage ajccstage"),
    ("clinical stage", partial(_whole, read.stage), "clinicalstage"),
    ("pathologic stage", partial(_whole, read.stage), "pathologicstage ajccpathologictumorstage"),
    ("clinical M", partial(read.category, "M"), "clinicalm"),
    ("pathologic M", partial(read.category, "M"), "pathologicm"),
    ("Gleason score", read.gleason, "gleason gleasonscore"),
    ("ER", read.receptor, "er erstatus estrogenreceptor"),
    ("PR", read.receptor, "pr prstatus progesteronereceptor"),
    ("HER2", read.her2_stain, "her2 her2status her2ihc"),
    ("HER2", read.her2_ratio, "her2fish her2ish"),
    ("drug", _text, "drug"),
)
_READERS = {key: (name, reader) for name, reader, keys in _KINDS for key in keys.split()}


def is_covariate_header(keys: Sequence[str]) -> bool:
    return _is_long(keys) or len(_READERS.keys() & set(keys)) > 1


def _is_long(keys: Sequence[str]) -> bool:
    return _VALUE in keys and not set(_NAME.split()).isdisjoint(keys)


def as_one_row(table: Table) -> Table:
    """A row for each covariate becomes a column for each."""
    if not _is_long(table.keys):
        return table
    if len(table.rows) > _MOST:
        raise TooLargeError(f"{table.source.name} has over {_MOST:,} covariates")
    name, value = table.columns(_NAME)[0], table.columns(_VALUE)[0]
    titles, cells = ([row[column] for _, row in table.rows] for column in (name, value))
    about = [n for n in range(len(table.keys)) if n not in (name, value)]
    rows = [(line, cells + [row[n] for n in about]) for line, row in table.rows]
    return replace(table, titles=titles + [table.titles[n] for n in about], rows=rows)


def read_known(table: Table, sample: Sample) -> None:
    """Those that intake has a name for, in columns or in lines such as `HER2: positive`."""
    for key, (name, reader) in _READERS.items():
        # Above a laboratory's results, an age is that on the day of the test.
        if table.rows or key not in ("age", "ageyears"):
            _add(sample, name, reader, table.values(key))


def read_others(table: Table, sample: Sample, context: str) -> None:
    """Only a table that calls its rows covariates is trusted not to list names and addresses."""
    for name, value in _pairs(table):
        key = column_key(name)
        if key and key not in (*_READERS, *context.split()) and not _IDENTIFYING.search(key):
            _add(sample, name[:_LONGEST], _text, [] if is_blank(value) else [value])


def _pairs(table: Table) -> Iterator[tuple[str, str]]:
    for _, row in table.rows if _is_long(table.keys) else ():
        yield row[table.columns(_NAME)[0]], row[table.columns(_VALUE)[0]]


def _add(sample: Sample, name: str, reader: Reader, texts: Iterable[str]) -> None:
    for text in texts:
        if value := reader(Said(words=[text])):
            sample.case.characteristics.add(
                name=name,
                value=value.text,
                number=value.number,
                unit=value.unit if value.number is not None else "",
                source=sample.source.name,
            )
        else:
            hint = "; give it in mm or cm" * (name == "tumor size")
            sample.case.notes.add(
                kind=pb.NOTE_KIND_LEFT_OUT,
                source=sample.source.name,
                message=f"its {name} is not understood{hint}",
            )
