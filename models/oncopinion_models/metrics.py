"""Figures with 95% intervals, over patients."""

from collections.abc import Mapping, Sequence

import numpy as np
from numpy.typing import ArrayLike
from scipy import stats

from oncopinion.bundle.card import Figure
from oncopinion.bundle.reference import expected_calibration_error

_RESAMPLES = 1000


def _figure(value: float, low: float, high: float, patients: int) -> Figure:
    value, low, high = (round(float(number), 4) for number in (value, low, high))
    return Figure(value=value, low=low, high=high, patients=patients)


def from_resamples(value: float, resampled: ArrayLike, patients: int) -> Figure:
    """With the percentile interval of those resamples in which the measure is defined."""
    values = np.asarray(resampled)
    low, high = np.quantile(values[np.isfinite(values)], [0.025, 0.975])
    return _figure(value, low, high, patients)


def proportion(outcomes: Sequence[bool]) -> Figure:
    """With Wilson's interval."""
    test = stats.binomtest(sum(outcomes), len(outcomes))
    low, high = test.proportion_ci(method="wilson")
    return _figure(test.statistic, low, high, len(outcomes))


def proportions(outcomes: Mapping[str, Sequence[bool]]) -> dict[str, Figure]:
    return {name: proportion(each) for name, each in outcomes.items() if each}


def auc(scores: Sequence[float], positive: Sequence[bool]) -> Figure:
    """With DeLong's interval."""
    values, marked = np.asarray(scores, float), np.asarray(positive)
    wins = (np.sign(values[marked, None] - values[~marked]) + 1) / 2
    margin = 1.96 * np.sqrt(sum(wins.mean(axis).var() / wins.shape[1 - axis] for axis in (0, 1)))
    area = wins.mean()
    return _figure(area, max(area - margin, 0), min(area + margin, 1), len(values))


def mean(values: Sequence[float]) -> Figure:
    center, margin = np.mean(values), 1.96 * np.std(values) / np.sqrt(len(values))
    return _figure(float(center), center - margin, center + margin, len(values))


def calibration_error(confidence: Sequence[float], correct: Sequence[bool]) -> Figure:
    """With a bootstrap interval, which lies high: resampling noise can only add to this measure."""
    pairs = np.array([confidence, correct])
    draws = np.random.default_rng(0).integers(len(correct), size=(_RESAMPLES, len(correct)))
    resampled = [expected_calibration_error(*pairs[:, draw]) for draw in draws]
    return from_resamples(expected_calibration_error(*pairs), resampled, len(correct))


def conformal_threshold(scores: ArrayLike, patients: int, level: float) -> float:
    """The score that a new patient's reaches with chance `level`, from `patients` earlier ones.

    Copies of one patient are not independent, so the finite-sample rank counts patients.
    """
    rank = np.floor((patients + 1) * (1 - level) + 1e-9)
    if rank < 1:
        return 0.0
    return float(np.quantile(np.asarray(scores), (rank - 0.5) / patients, method="inverted_cdf"))
