"""What a model's patients and answers were like in development, as counts alone."""

from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import Annotated, Any, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike
from pydantic import Field, FiniteFloat, field_validator, model_validator

from oncopinion.platform.sections import Strict

Signals = Mapping[str, str | float]
"""What one assessment shows, by name: a category, or a number that will be binned."""

_Name = Annotated[str, Field(min_length=1, max_length=100)]
_Count = Annotated[int, Field(ge=1, le=1 << 40)]
_QUINTILES = (0.2, 0.4, 0.6, 0.8)
_CALIBRATION_BINS = 10


class Outcome(NamedTuple):
    """A first answer beside the truth."""

    truth: str
    answer: str
    probability: float


class Distribution(Strict):
    edges: list[FiniteFloat] = Field(max_length=100)  # A number at an edge is in the bin below.
    patients: dict[_Name, _Count] = Field(min_length=1, max_length=1000)  # By bin or category.

    @field_validator("edges")
    @classmethod
    def _rise(cls, edges: list[float]) -> list[float]:
        if edges != sorted(set(edges)):
            raise ValueError("they must rise")
        return edges

    def count(self, values: Iterable[str | float]) -> Counter[str]:
        return _count(self.edges, values)


class Tally(Strict):
    patients: _Count
    right: int = Field(ge=0)

    @model_validator(mode="after")
    def _is_possible(self) -> Self:
        if self.right > self.patients:
            raise ValueError("more are right than there are patients")
        return self


class Performance(Strict):
    """Of first answers, on the answered patients whose truth is one of the labels."""

    by_truth: dict[_Name, Tally] = Field(min_length=1)
    calibration_error: float = Field(ge=0, le=1)


class Reference(Strict):
    source: str = Field(max_length=1000)  # Which patients, and how they were answered.
    signals: dict[_Name, Distribution] = Field(max_length=50)  # Each becomes a metric's series.
    performance: Performance | None = None


def summarize(source: str, patients: Iterable[Signals], outcomes: Sequence[Outcome]) -> Reference:
    signals = {name: _distribution(values) for name, values in by_signal(patients).items()}
    return Reference(source=source, signals=signals, performance=_performance(outcomes))


def by_signal(patients: Iterable[Signals]) -> defaultdict[str, list[str | float]]:
    columns: defaultdict[str, list[str | float]] = defaultdict(list)
    for signals in patients:
        for name, value in signals.items():
            columns[name].append(value)
    return columns


def expected_calibration_error(confidence: ArrayLike, correct: ArrayLike) -> Any:
    """Of the top class, in ten bins of equal width. `correct` may have a row for each draw."""
    confidence = np.asarray(confidence)
    bins = np.minimum((confidence * _CALIBRATION_BINS).astype(int), _CALIBRATION_BINS - 1)
    gaps = (confidence - np.asarray(correct)) @ np.eye(_CALIBRATION_BINS)[bins]
    return np.abs(gaps).sum(axis=-1) / len(bins)


def _distribution(values: Sequence[str | float]) -> Distribution:
    numbers = [value for value in values if not isinstance(value, str)]
    quantiles = np.quantile(numbers, _QUINTILES, method="lower").tolist() if numbers else []
    # A value that fills a bin by itself would hide a shift to smaller ones.
    for common in [q for q in quantiles if numbers.count(q) > _QUINTILES[0] * len(numbers)]:
        quantiles.append(max((number for number in numbers if number < common), default=common))
    edges = sorted({float(f"{quantile:.3g}") for quantile in quantiles})
    in_order = sorted(values, key=lambda value: (isinstance(value, str), value))
    return Distribution(edges=edges, patients=_count(edges, in_order))


def _count(edges: Sequence[float], values: Iterable[str | float]) -> Counter[str]:
    above, up_to = [f"over {edge:g}" for edge in edges], [f"up to {edge:g}" for edge in edges]
    bins = [", ".join(filter(None, ends)) for ends in zip(["", *above], [*up_to, ""], strict=True)]
    return Counter(v if isinstance(v, str) else bins[bisect_left(edges, v)] for v in values)


def _performance(outcomes: Sequence[Outcome]) -> Performance | None:
    if not outcomes:
        return None
    patients = Counter(one.truth for one in outcomes)
    right = Counter(one.truth for one in outcomes if one.answer == one.truth)
    error = expected_calibration_error(
        [one.probability for one in outcomes], [one.answer == one.truth for one in outcomes]
    )
    return Performance(
        by_truth={n: Tally(patients=patients[n], right=right[n]) for n in sorted(patients)},
        calibration_error=round(float(error), 4),
    )
