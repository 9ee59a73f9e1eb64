"""When a difference from the card is an alarm: it exceeds what chance gives by a margin."""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from oncopinion.bundle.reference import (
    Distribution,
    Outcome,
    Performance,
    Tally,
    expected_calibration_error,
)
from oncopinion.v1 import models_pb2 as pb

LEAST_PATIENTS = 50

_ENOUGH_TO_HIDE_IN = 10  # The accuracy expected of one patient gives the diagnosis away.
_DRIFT_MARGIN, _ACCURACY_MARGIN, _CALIBRATION_MARGIN = 0.1, 0.05, 0.05
_CHANCE = 0.01
_DRAWS = 1000
_JEFFREYS = 0.5


def drift_of(name: str, usual: Distribution, values: Sequence[str | float]) -> pb.Drift:
    drift = pb.Drift(signal=name, patients=len(values))
    if len(values) < LEAST_PATIENTS:
        return drift
    seen = usual.count(values)
    for one in dict.fromkeys([*usual.patients, *seen]):
        share = usual.patients.get(one, 0) / sum(usual.patients.values())
        drift.bins.add(name=one, usual=share, seen=seen[one] / len(values))
    drift.distance = sum(abs(one.seen - one.usual) for one in drift.bins) / 2
    drift.limit = _distance_by_chance(usual, len(values)) + _DRIFT_MARGIN
    drift.drifting = drift.distance > drift.limit
    return drift


def score(outcomes: Sequence[Outcome], usual: Performance | None) -> pb.Score:
    found = pb.Score(patients=len(outcomes))
    if not outcomes:
        return found
    stated = np.array([one.probability for one in outcomes])
    right = np.array([one.answer == one.truth for one in outcomes])
    found.accuracy, found.stated_probability = right.mean(), stated.mean()
    found.calibration_error = expected_calibration_error(stated, right)
    if not usual or len(outcomes) < _ENOUGH_TO_HIDE_IN:
        return found
    # Some diagnoses are confirmed more often than others, and some are harder.
    mix = Counter(one.truth for one in outcomes)
    tallies = [usual.by_truth.get(truth) or overall(usual) for truth in sorted(mix)]
    counts = np.array([mix[truth] for truth in sorted(mix)])
    hits, totals = np.array([(tally.right, tally.patients) for tally in tallies]).T
    found.expected_accuracy = counts @ (hits / totals) / len(outcomes)
    if len(outcomes) < LEAST_PATIENTS:
        return found
    draw = _seeded()
    rates = draw.beta(hits + _JEFFREYS, totals - hits + _JEFFREYS, (_DRAWS, len(mix)))
    accuracies = draw.binomial(counts, rates).sum(axis=1) / len(outcomes)
    errors = expected_calibration_error(stated, draw.random((_DRAWS, len(stated))) < stated)
    found.accuracy_limit = np.quantile(accuracies, _CHANCE) - _ACCURACY_MARGIN
    found.calibration_limit = (
        usual.calibration_error + np.quantile(errors, 1 - _CHANCE) + _CALIBRATION_MARGIN
    )
    found.degraded = (
        found.accuracy < found.accuracy_limit or found.calibration_error > found.calibration_limit
    )
    return found


def overall(usual: Performance) -> Tally:
    tallies = usual.by_truth.values()
    return Tally(patients=sum(t.patients for t in tallies), right=sum(t.right for t in tallies))


def _distance_by_chance(usual: Distribution, patients: int) -> float:
    """The reference is a sample too, and a last bin stands for all that it never saw."""
    counts, draw = np.array([*usual.patients.values(), 0]), _seeded()
    windows = draw.multinomial(patients, draw.dirichlet(counts + _JEFFREYS, _DRAWS))
    distances = np.abs(windows / patients - counts / counts.sum()).sum(axis=1) / 2
    return float(np.quantile(distances, 1 - _CHANCE))


def _seeded() -> np.random.Generator:
    """Every replica then comes to the same limits."""
    return np.random.default_rng(0)
