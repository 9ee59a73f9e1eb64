"""A site's table of what happened to its patients."""

import math
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from oncopinion.bundle.card import Card
from oncopinion.bundle.omics.card import OmicsCard, Regression, Survival
from oncopinion.intake.lab.files import one_table
from oncopinion.intake.lab.table import Table, column_key, is_blank
from oncopinion.platform.errors import InputError
from oncopinion_models.validation import outcomes
from oncopinion_models.validation.outcomes import Array, Outcome

OTHER = "other"
_MOST_MONTHS = 1000
_NAME, _PATIENT = "name case sampleid sample id", "patientid patient"
_EVENTS = dict.fromkeys(["1", "1.0", "true", "yes"], True)
_EVENTS |= dict.fromkeys(["0", "0.0", "false", "no"], False)


class Labels(NamedTuple):
    names: list[str]
    outcome: Outcome  # A patient that is not named is empty.
    columns: dict[str, Array]
    passed_over: dict[str, str]  # By name, with the cause.


def read_labels(path: Path, card: Card) -> Labels:
    head = card.head if isinstance(card, OmicsCard) else None
    needed = ["value"] if isinstance(head, Regression) else ["label"]
    needed = ["months", "event"] if isinstance(head, Survival) else needed
    table = one_table(
        path,
        lambda keys: set(needed) <= set(keys) and set(f"{_NAME} {_PATIENT}".split()) & set(keys),
        " and ".join(f"`{title}`" for title in ["name", *needed]),
    )
    name, *used = table.columns(f"{_NAME} {_PATIENT}")
    patient = table.column(_PATIENT)
    first, *second = (table.keys.index(key) for key in needed)
    _require_distinct(table, name)
    known = {label.casefold(): position for position, label in enumerate(card.labels)}
    passed_over, rows = {}, []
    for line, row in table.rows:
        if row[first].casefold() in known:
            rows.append((line, row))
        elif any(is_blank(row[column]) for column in (first, *second)):
            passed_over[row[name]] = "no label"
        elif row[first].casefold() == OTHER:
            passed_over[row[name]] = "a label that the model cannot give"
        else:
            rows.append((line, row))

    def cells(column: int, meanings: dict[str, int] | dict[str, bool], wanted: str) -> list[int]:
        for line, row in rows:
            if row[column].casefold() not in meanings:
                raise InputError(f"line {line} of {path.name}: {wanted}")
        return [meanings[row[column].casefold()] for _, row in rows]

    patients = ["" if patient is None or is_blank(r[patient]) else r[patient] for _, r in rows]
    if isinstance(head, Survival):
        months = [_number(path, line, row[first], is_months=True) for line, row in rows]
        events = cells(second[0], _EVENTS, "`event` must be 1, or 0 for a censored patient")
        outcome = outcomes.survival(patients, months, events, head.horizon_months)
    elif isinstance(head, Regression):
        outcome = outcomes.regression(patients, [_number(path, n, r[first]) for n, r in rows])
    else:
        wanted = f"`label` must be one of {', '.join(card.labels)}, or `{OTHER}`"
        outcome = outcomes.classes(patients, cells(first, known, wanted), card.labels)
    columns = {
        title: np.array(["" if is_blank(row[column]) else row[column] for _, row in rows], str)
        for column, title in enumerate(table.titles)
        if title and column not in (name, *used, first, *second)
    }
    return Labels([row[name] for _, row in rows], outcome, columns, passed_over)


def titles_of(labels: Labels, wanted: Sequence[str]) -> list[str]:
    titles = {column_key(title): title for title in labels.columns}
    if missing := [name for name in wanted if column_key(name) not in titles]:
        raise InputError(f"the labels have no column of covariates named {', '.join(missing)}")
    return [titles[column_key(name)] for name in wanted]


def _require_distinct(table: Table, name: int) -> None:
    lines: dict[str, int] = {}
    for line, row in table.rows:
        if (earlier := lines.setdefault(row[name], line)) != line:
            raise InputError(f"lines {earlier} and {line} of {table.source.name} name one case")


def _number(path: Path, line: int, cell: str, *, is_months: bool = False) -> float:
    try:
        number = float(cell.replace(",", "."))
    except ValueError:
        number = math.nan
    if is_months and not 0 <= number <= _MOST_MONTHS:
        rule = f"`months` must be a number from 0 to {_MOST_MONTHS}, and not days"
        raise InputError(f"line {line} of {path.name}: {rule}")
    if not math.isfinite(number):
        raise InputError(f"line {line} of {path.name}: `value` must be a number")
    return number
