"""Logits as calibrated probabilities and conformal sets. Training fits what serving applies."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from oncopinion.bundle.genomic.card import Calibration

Floats = NDArray[np.floating[Any]]


class Calibrated(NamedTuple):
    probabilities: Floats  # [batch, labels]
    plausible: NDArray[np.bool_]  # [batch, labels]
    unsupported: Floats  # [batch]


def unsupported_margin(logits: Floats) -> Floats:
    """The last logit stands for every type that is not a label. Gives its log odds."""
    margin: Floats = logits[:, -1] - np.logaddexp.reduce(logits[:, :-1], axis=1)
    return margin


def unsupported_probability(logits: Floats, slope: float, intercept: float) -> Floats:
    chance: Floats = (1 + np.tanh((slope * unsupported_margin(logits) + intercept) / 2)) / 2
    return chance


def class_probabilities(logits: Floats, sharpness: Floats | float) -> Floats:
    """Given that the tumor is of one of the labels."""
    scaled = logits[:, :-1] * sharpness
    odds = np.exp(scaled - scaled.max(axis=1, keepdims=True))
    probabilities: Floats = odds / odds.sum(axis=1, keepdims=True)
    return probabilities


def calibrate(calibration: Calibration, logits: Floats, groups: Sequence[str]) -> Calibrated:
    logits = logits.astype(np.float64)
    fitted = [calibration.groups[group] for group in groups]
    unsupported = unsupported_probability(
        logits, calibration.unsupported_slope, calibration.unsupported_intercept
    )
    sharpness = np.array([[group.sharpness] for group in fitted])
    probabilities = class_probabilities(logits, sharpness)
    plausible = probabilities >= np.array([group.set_thresholds for group in fitted])
    plausible[np.arange(len(logits)), probabilities.argmax(axis=1)] = True
    return Calibrated(capped(probabilities, 1 - unsupported), plausible, unsupported)


def capped(probabilities: Floats, ceiling: Floats) -> Floats:
    """No label is more probable than it is that the tumor has any of the labels.

    The excess is spread evenly, which keeps the order.
    """
    even = 1 / probabilities.shape[1]
    top = probabilities.max(axis=1)
    kept = np.clip((ceiling - even) / np.maximum(top - even, 1e-12), 0, 1)[:, None]
    spread: Floats = even + kept * (probabilities - even)
    return spread
