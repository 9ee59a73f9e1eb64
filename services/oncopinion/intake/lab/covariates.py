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
_IDENTIFYING = re.compile(
    "name$|birth|^dob$|address|phone|mail|ssn|postcode|zip|(?<!copy)number$|record|mrn|insur"
)
_DATE = re.compile(r"\d{1,4}([-/.])\d\d?\1\d{1,4}")
# There an age is that on the day of the test, and the others may be a sex, a gene or a specimen.
_NOT_ABOVE_RESULTS = ("age", "ageyears", "m", "erbb2", "metastasis", "metastatic")
_SPREAD = dict.fromkeys(("1", "yes", "true"), "M1") | dict.fromkeys(("0", "no", "false"), "M0")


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


def _coded(reader: Reader, said: Said) -> Value | None:
    """A bare 1 may be a score that is negative, or the code for positive."""
    return None if as_number(said.words[0]) == 1 else reader(said)


def _grade(reader: Reader, said: Said) -> Value | None:
    numeral = re.fullmatch(r"(?:grade |g)?(i{1,3})", said.words[0].lower())
    return _whole(reader, Said(words=[str(len(numeral[1]))]) if numeral else said)


def _spread(said: Said) -> Value | None:
    answer = _SPREAD.get(said.words[0].lower())
    return Value(answer) if answer else read.category("M", said)


def _nodes(said: Said) -> Value | None:
    """`2/14` is two of fourteen."""
    found = re.fullmatch(r"([<>]?=? ?\d+)(\.0| ?\(?(/|of) ?\d+\)?)?", said.words[0])
    return read.count(Said(words=[found[1]])) if found else None


# A name, its reader, and its titles, with those of cBioPortal's studies.
_KINDS: tuple[tuple[str, Reader, str], ...] = (
    ("age at diagnosis", _years, "ageatdiagnosis diagnosisage age ageyears"),
    ("tumor size", read.size, "tumorsize tumoursize"),
    ("tumor size", partial(_size, "mm"), "tumorsizemm tumoursizemm sizemm"),
    ("tumor size", partial(_size, "cm"), "tumorsizecm tumoursizecm sizecm"),
    ("positive nodes", _nodes, "positivenodes positivelymphnodes lymphnodesexaminedpositive"),
    ("grade", partial(_grade, read.grade), "grade histologicgrade neoplasmhistologicgrade"),
    ("Nottingham grade", partial(_grade, read.numbered_grade), "nottinghamgrade"),
    ("stage", partial(_whole, read.stage), "stage tumorstage ajccstage tnm"),
    ("clinical stage", partial(_whole, read.stage), "clinicalstage"),
    ("pathologic stage", partial(_whole, read.stage), "pathologicstage ajccpathologictumorstage"),
    ("clinical M", _spread, "clinicalm m mstage mcategory metastasis metastatic distantmetastasis"),
    ("pathologic M", _spread, "pathologicm"),
    ("Gleason score", read.gleason, "gleason gleasonscore"),
    ("ER", read.receptor, "er erstatus estrogenreceptor"),
    ("PR", read.receptor, "pr prstatus progesteronereceptor"),
    ("HER2", partial(_coded, read.her2_stain), "her2 her2status her2neu erbb2 erbb2status"),
    ("HER2", read.her2_stain, "her2ihc her2score her2ihcscore"),
    ("HER2", partial(_coded, read.her2_ratio), "her2fish her2ish"),
    ("HER2", read.her2_ratio, "her2fishratio her2ratio"),
    ("drug", _text, "drug"),
)
_READERS = {key: (name, reader) for name, reader, keys in _KINDS for key in keys.split()}


def is_covariate_header(keys: Sequence[str]) -> bool:
    return _is_long(keys) or len((_READERS.keys() - {"m", "erbb2"}) & set(keys)) > 1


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
        if table.rows or key not in _NOT_ABOVE_RESULTS:
            _add(sample, name, reader, table.values(key))


def read_others(table: Table, sample: Sample, context: str) -> None:
    """Only a table that calls its rows covariates is trusted not to list names and addresses."""
    for name, value in _pairs(table):
        key = column_key(name)
        if key and key not in (*_READERS, *context.split()) and not _IDENTIFYING.search(key):
            _add(
                sample,
                name[:_LONGEST],
                _text,
                [] if is_blank(value) or _DATE.match(value) else [value],
            )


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
                unread=name,
            )
