"""Calibration, decision and survival curves."""

from typing import NamedTuple

import numpy as np

from oncopinion_models import metrics
from oncopinion_models.validation import outcomes
from oncopinion_models.validation.outcomes import Array, Outcome
from oncopinion_models.validation.survival import Survival, kaplan_meier, log_rank

THRESHOLDS = np.arange(0.02, 0.81, 0.02)
_PER_GROUP = 30


class Point(NamedTuple):
    predicted: float
    observed: float
    low: float
    high: float


class RiskGroups(NamedTuple):
    curves: dict[str, Survival]
    times: dict[str, Array]
    chi_square: float
    p: float


def observed(outcome: Outcome) -> tuple[float, float, float] | None:
    """The share with the last class or the event, or the mean, with its interval. There is none
    if follow-up ends before the horizon with patients still alive."""
    if outcome.head == "survival":
        alive, low, high = kaplan_meier(outcome.values, outcome.events).at(outcome.horizon)
        known = alive == 0 or (outcome.values >= outcome.horizon).any()
        return (1 - alive, 1 - high, 1 - low) if known else None
    if outcome.head == "classes":
        figure = metrics.proportion((outcome.values == 1).tolist())
    else:
        figure = metrics.mean(outcome.values.tolist())
    return figure.value, figure.low, figure.high


def calibration(outcome: Outcome, predictions: Array) -> list[Point]:
    """In up to ten groups of equal size. With more than two classes, of the first answer."""
    said = predictions[:, -1]
    if len(outcome.labels) > 2:
        right = predictions.argmax(1) == outcome.values
        outcome, said = outcomes.classes(outcome.patients, right, "ab"), predictions.max(1)
    group = _quantile_groups(said, int(np.clip(len(said) // _PER_GROUP, 2, 10)))
    members = (group == each for each in np.unique(group))
    return [Point(said[m].mean(), *seen) for m in members if (seen := observed(outcome[m]))]


def net_benefit(outcome: Outcome, risk: Array, thresholds: Array = THRESHOLDS) -> Array:
    """True positives a patient, less false ones at the threshold's odds (Vickers and Elkin)."""
    benefits = []
    for threshold in thresholds:
        acted, rate = risk >= threshold, 0.0
        if acted.any() and outcome.head == "classes":
            rate = outcome.values[acted].mean()
        elif acted.any():
            rate = (observed(outcome[acted]) or [np.nan])[0]
        benefits.append(acted.mean() * (rate - (1 - rate) * threshold / (1 - threshold)))
    return np.array(benefits)


def risk_groups(outcome: Outcome, risk: Array) -> RiskGroups | None:
    """By thirds of predicted risk, so that the outcomes play no part in the cuts."""
    group = _quantile_groups(risk, 3)
    names = ("lowest third", "middle third", "highest third")
    members = {names[each]: outcome[group == each] for each in np.unique(group)}
    if len(members) < 2:
        return None
    return RiskGroups(
        {name: kaplan_meier(its.values, its.events) for name, its in members.items()},
        {name: its.values for name, its in members.items()},
        *log_rank(outcome.values, outcome.events, group),
    )


def _quantile_groups(values: Array, count: int) -> Array:
    return np.asarray(np.searchsorted(np.quantile(values, np.arange(1, count) / count), values))
