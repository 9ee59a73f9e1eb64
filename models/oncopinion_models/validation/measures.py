"""Measures of predictions. Each takes rows of weights, so that one call gives a whole bootstrap."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from oncopinion_models.validation.outcomes import Array, Outcome
from oncopinion_models.validation.survival import concordances, status_by


class Measure(NamedTuple):
    name: str
    of: Callable[[Outcome, Array, Array], Array]
    better: int = 1  # 1 if higher is better, -1 if lower, and 0 if neither.


def measures_of(outcome: Outcome) -> list[Measure]:
    """The first is the main one."""
    brier, accuracy = Measure("Brier score", _brier, -1), Measure("accuracy", _accuracy)
    calibration = [brier, Measure("observed over expected", _observed_over_expected, 0)]
    if outcome.head == "survival":
        reached = (outcome.values >= outcome.horizon).any()
        at_horizon = [Measure("AUC at the horizon", _auc), *calibration] if reached else []
        return [Measure("C-index", _concordance), *at_horizon]
    if outcome.head == "regression":
        return [Measure("Spearman", _spearman), Measure("mean absolute error", _error, -1)]
    if len(outcome.labels) == 2:
        return [Measure("AUC", _auc), accuracy, *calibration]
    return [accuracy, Measure("macro-F1", _macro_f1), Measure("macro-AUC", _macro_auc), brier]


def _mean(values: Array, weights: Array) -> Array:
    return np.asarray(weights @ values / weights.sum(1))


def _ranks(values: Array, among: Array, weights: Array) -> Array:
    """The weight of those in `among` that are below each value, and half of those equal to it."""
    order = np.argsort(among)
    below = np.pad(weights[:, order].cumsum(1), ((0, 0), (1, 0)))
    first, last = (among[order].searchsorted(values, side) for side in ("left", "right"))
    return np.asarray((below[:, first] + below[:, last]) / 2)


def _yes_or_no(outcome: Outcome) -> tuple[Array, Array]:
    if outcome.head == "survival":
        return status_by(outcome.values, outcome.events, outcome.horizon)
    return outcome.values == 1, np.ones(len(outcome))


def _separation(scores: Array, happened: Array, weights: Array) -> Array:
    yes, no = weights[:, happened], weights[:, ~happened]
    beaten = _ranks(scores[happened], scores[~happened], no)
    return np.asarray((yes * beaten).sum(1) / (yes.sum(1) * no.sum(1)))


def _auc(outcome: Outcome, predictions: Array, weights: Array) -> Array:
    happened, known = _yes_or_no(outcome)
    return _separation(predictions[:, -1], happened, weights * known)


def _macro_auc(outcome: Outcome, predictions: Array, weights: Array) -> Array:
    """Each class that the patients have against the rest."""
    present = np.unique(outcome.values)
    areas = [_separation(predictions[:, n], outcome.values == n, weights) for n in present]
    return np.asarray(np.ma.masked_invalid(areas).mean(0).filled(np.nan))


def _brier(outcome: Outcome, predictions: Array, weights: Array) -> Array:
    if len(outcome.labels) > 2:
        truth = np.eye(len(outcome.labels))[outcome.values]
        return _mean(((predictions - truth) ** 2).sum(1), weights)
    happened, known = _yes_or_no(outcome)
    return _mean((predictions[:, -1] - happened) ** 2, weights * known)


def _observed_over_expected(outcome: Outcome, predictions: Array, weights: Array) -> Array:
    happened, known = _yes_or_no(outcome)
    return np.asarray(_mean(happened, weights * known) / _mean(predictions[:, -1], weights))


def _accuracy(outcome: Outcome, predictions: Array, weights: Array) -> Array:
    return _mean(predictions.argmax(1) == outcome.values, weights)


def _macro_f1(outcome: Outcome, predictions: Array, weights: Array) -> Array:
    """Over the classes that the patients have."""
    present = np.unique(outcome.values)
    truth, said = (each[:, None] == present for each in (outcome.values, predictions.argmax(1)))
    either = weights @ truth + weights @ said
    scores = 2 * (weights @ (truth & said)) / np.maximum(either, 1e-12)
    return np.asarray(scores.sum(1) / (either > 0).sum(1))


def _concordance(outcome: Outcome, predictions: Array, weights: Array) -> Array:
    return concordances(outcome.values, outcome.events, predictions[:, 0], weights)


def _spearman(outcome: Outcome, predictions: Array, weights: Array) -> Array:
    middle = weights.sum(1, keepdims=True) / 2
    one, other = (_ranks(x, x, weights) - middle for x in (outcome.values, predictions[:, 0]))
    spread = np.sqrt((weights * one**2).sum(1) * (weights * other**2).sum(1))
    return np.asarray((weights * one * other).sum(1) / np.maximum(spread, 1e-12))


def _error(outcome: Outcome, predictions: Array, weights: Array) -> Array:
    return _mean(np.abs(predictions[:, 0] - outcome.values), weights)
