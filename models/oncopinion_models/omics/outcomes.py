"""Outcomes and clinical covariates, from the text of a table of samples."""

import re
from collections.abc import Callable, Iterator

import numpy as np
from numpy.typing import NDArray

from oncopinion.bundle.omics.card import Input
from oncopinion.bundle.omics.covariates import key
from oncopinion.platform.errors import ConfigurationError
from oncopinion_models.omics.cohort import Outcome
from oncopinion_models.omics.files import some
from oncopinion_models.omics.recipe import Target

_EVENTS = dict.fromkeys(("1", "true", "yes", "deceased", "dead"), True) | dict.fromkeys(
    ("0", "false", "no", "living", "alive", ""), False
)
_NUMBER = re.compile(r"[-+]?(\d+[.,]?\d*|\.\d+)([eE][-+]?\d+)?")
_MOST_CATEGORIES = 30
# Serving gives these facts in one spelling, which a model trained on another would never match.
_SPELLINGS = dict.fromkeys(
    ("er", "pr", "her2"), ("positive|negative|[01]", "positive or negative")
) | {
    "sex": ("female|male", "female or male"),
    "grade": ("[123]", "1, 2 or 3"),
    "stage": ("[0-4]|(iv|i{1,3})[a-d]?[1-3]?", "0 to 4, or as in IIB"),
}
_LEAST_MEDIAN_MM = 8


def _numbers(cells: list[str], title: str) -> NDArray[np.float64]:
    if texts := sum(not _NUMBER.fullmatch(cell) for cell in cells if cell):
        raise ConfigurationError(f"`{title}` must be numbers, but {texts} of its cells are text")
    return np.array([float(cell.replace(",", ".") or "nan") for cell in cells])


def read_outcome(target: Target, cells_of: Callable[[str], list[str]]) -> Outcome:
    """Every row has an outcome."""
    cells = cells_of(target.column)
    events = np.ones(len(cells), bool)
    if target.kind == "classes":
        classes = target.classes or {value: [value] for value in sorted(set(cells))}
        position = {value.casefold(): n for n, own in enumerate(classes.values()) for value in own}
        if unknown := sorted({cell for cell in cells if cell.casefold() not in position}):
            raise ConfigurationError(
                f"`{target.column}` has values of no class: {some(unknown)}; "
                "add them to `outcome.classes`, or leave them out with `keep`"
            )
        if len(position) < len(classes) or len(classes) > _MOST_CATEGORIES:
            raise ConfigurationError(
                f"`{target.column}` has over {_MOST_CATEGORIES} classes, or one in two spellings"
            )
        positions = np.array([position[cell.casefold()] for cell in cells], np.int64)
        return Outcome("classes", list(classes), positions, events)
    values = _numbers(cells, target.column)
    if target.kind == "survival":
        if (values < 0).any():
            raise ConfigurationError(f"`{target.column}` has negative follow-up times")
        events = np.array([_is_event(cell, target) for cell in cells_of(target.event)], bool)
    return Outcome(target.kind, [target.name or target.event or target.column], values, events)


def _is_event(cell: str, target: Target) -> bool:
    if target.events:
        return cell.casefold() in map(str.casefold, target.events)
    code = cell.partition(":")[0].removesuffix(".0").casefold()  # cBioPortal writes `1:DECEASED`.
    if code not in _EVENTS:
        raise ConfigurationError(
            f"`{target.event}` is not 0 or 1; list the values that count under `outcome.events`"
        )
    return _EVENTS[code]


def read_covariate(name: str, cells: list[str]) -> Iterator[tuple[Input, NDArray[np.float64]]]:
    """A number, or a flag for each value. A test's result needs only the flag for `positive`."""
    cells = ["" if cell.lower() == "equivocal" else cell for cell in cells]
    values = {cell.lower() for cell in cells} - {""}
    pattern, wanted = _SPELLINGS.get(key(name), (".*", ""))
    if odd := sorted(v for v in values if not re.fullmatch(pattern, v.removesuffix(".0"))):
        raise ConfigurationError(f"`{name}` must be {wanted}, as in serving; it has {some(odd)}")
    if key(name) == "tumorsize" and np.nanmedian(_numbers(cells, name)) < _LEAST_MEDIAN_MM:
        raise ConfigurationError(f"`{name}` seems to be in cm; serving gives it in mm")
    if 2 * sum(bool(_NUMBER.fullmatch(value)) for value in values) >= len(values):
        yield Input(layer="clinical", name=name), _numbers(cells, name)
        return
    if len(values) > _MOST_CATEGORIES:
        raise ConfigurationError(f"`{name}` has over {_MOST_CATEGORIES} different values")
    for value in ["positive"] if values <= {"positive", "negative"} else sorted(values):
        flags = np.array([cell.lower() == value if cell else np.nan for cell in cells], float)
        yield Input(layer="clinical", name=name, equals=value), flags
