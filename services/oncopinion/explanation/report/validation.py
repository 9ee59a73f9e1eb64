"""How a model did, by its card, on answers as confident as this one."""

from collections.abc import Mapping
from math import sqrt
from typing import NamedTuple

from oncopinion.bundle.card import Card, Figure
from oncopinion.v1.opinion_pb2 import Prediction

_Z = 1.96
# By a word of the calibration group, the validation group most like it. The first that fits counts.
_CLOSEST = {
    ("coverage not stated", "tumor-only"): "tumor-only, coverage not stated",
    ("few findings",): "50 often altered genes, coverage not stated",
    ("coverage not stated", "without copy number"): "no copy number, coverage not stated",
    ("coverage not stated",): "coverage not stated",
    ("narrow panel",): "50 often altered genes",
    ("medium panel",): "150 often altered genes",
    ("tumor-only",): "tumor-only",
    ("without copy number",): "no copy number",
    (): "full panel",
}
_ALWAYS = ("full panel", "external cohort")


class Row(NamedTuple):
    patients: str
    is_closest: bool
    right: float
    low: float
    high: float
    answers: int


def record_on_such_answers(card: Card, prediction: Prediction) -> list[Row]:
    if not prediction.classes:
        return []
    groups, closest = list(card.validation), ""
    if (group := prediction.basis.calibration_group) and _ALWAYS[0] in groups:
        closest = next(name for parts, name in _CLOSEST.items() if all(p in group for p in parts))
        groups = [name for name in dict.fromkeys((closest, *_ALWAYS)) if name in groups]
    counts = {
        name: _counts(card.validation[name], confident=prediction.confident) for name in groups
    }
    return [
        Row(name, name == closest, right / count, *_wilson(right, count), count)
        for name, (right, count) in counts.items()
        if count > 0 and 0 <= right <= count
    ]


def _counts(figures: Mapping[str, Figure], *, confident: bool) -> tuple[int, int]:
    """How many such answers were right, and of how many."""

    def tally(measure: str) -> tuple[int, int]:
        figure = figures.get(measure)
        return (round(figure.value * figure.patients), figure.patients) if figure else (0, 0)

    if "confident and wrong" in figures:
        sure = tally("confident")[0]
        return (sure - tally("confident and wrong")[0], sure) if confident else (0, 0)
    (sure_right, sure), (right, answered) = tally("accuracy when confident"), tally("accuracy")
    if confident:
        return sure_right, sure
    return (right - sure_right, answered - sure) if "confident" in figures else (0, 0)


def _wilson(right: int, count: int) -> tuple[float, float]:
    middle, scale = right + _Z**2 / 2, count + _Z**2
    half = _Z * sqrt(right * (count - right) / count + _Z**2 / 4)
    return (middle - half) / scale, (middle + half) / scale
