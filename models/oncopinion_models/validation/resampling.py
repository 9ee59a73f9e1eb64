"""Ways to divide a cohort. All the samples of a patient stay together."""

from collections.abc import Callable, Mapping
from typing import NamedTuple

import numpy as np

from oncopinion.platform.errors import InputError
from oncopinion_models.validation.outcomes import Array, Outcome

Split = tuple[Array, Array]
"""The rows to train on, and the rows to test on."""


class Predicted(NamedTuple):
    """One model's predictions for patients that it did not train on."""

    values: Array
    # For .632+: each round's left-out rows with its predictions, and those of a fit to everyone.
    rounds: tuple[tuple[Array, Array], ...] = ()
    apparent: Array | None = None


FitAndPredict = Callable[[Array, Array], Mapping[str, Array]]
"""Given a split, each model's predictions for its test rows."""


def folds(outcome: Outcome, count: int, seed: int) -> list[Split]:
    """Each has its share of every class, or of the events."""
    _, first, patient = np.unique(outcome.patients, return_index=True, return_inverse=True)
    if len(first) < 2 * count:
        raise InputError(f"{len(first)} patients are too few for {count} folds")
    order = np.lexsort([np.random.default_rng(seed).random(len(first)), outcome.strata[first]])
    fold = (np.argsort(order) % count)[patient]
    return [(np.flatnonzero(fold != n), np.flatnonzero(fold == n)) for n in range(count)]


def patient_counts(outcome: Outcome, draws: int, seed: int) -> Array:
    """[draws, rows]: how often each row's patient is drawn, with replacement."""
    names, patient = np.unique(outcome.patients, return_inverse=True)
    drawn = np.random.default_rng(seed).integers(len(names), size=(draws, len(names)))
    return np.array([np.bincount(each, minlength=len(names)) for each in drawn], float)[:, patient]


def cross_validate(
    outcome: Outcome, rounds: int, seed: int, fit_and_predict: FitAndPredict
) -> dict[str, Predicted]:
    splits = folds(outcome, rounds, seed)
    results = [fit_and_predict(*split) for split in splits]
    order = np.argsort(np.concatenate([test for _, test in splits]))
    return {
        name: Predicted(np.concatenate([result[name] for result in results])[order])
        for name in results[0]
        if all(name in result for result in results)
    }


def bootstrap(
    outcome: Outcome, rounds: int, seed: int, fit_and_predict: FitAndPredict
) -> dict[str, Predicted]:
    """A patient's prediction is the mean of the rounds that left them out. Past `rounds`, it goes
    on until everyone has been left out."""
    everyone = np.arange(len(outcome))
    left_out: list[Array] = []
    results: list[Mapping[str, Array]] = []
    times = np.zeros(len(outcome))
    while len(results) < rounds or not times.all():
        counts = patient_counts(outcome, 1, seed + len(results))[0].astype(int)
        left_out.append(np.flatnonzero(counts == 0))
        results.append(fit_and_predict(np.repeat(everyone, counts), left_out[-1]))
        times[left_out[-1]] += 1
    predicted = {}
    for name, apparent in fit_and_predict(everyone, everyone).items():
        its = tuple((rows, result[name]) for rows, result in zip(left_out, results, strict=True))
        total = np.zeros(apparent.shape)
        for rows, predictions in its:
            total[rows] += predictions
        predicted[name] = Predicted(total / times[:, None], its, apparent)
    return predicted


def plus_632(apparent: Array, left_out: Array, chance: float) -> Array:
    """Efron and Tibshirani's estimate (1997), for a measure where higher is better."""
    floored = np.maximum(left_out, chance)
    overfit = np.where(apparent > floored, (apparent - floored) / (apparent - chance), 0)
    extra = (floored - apparent) * 0.368 * 0.632 * overfit / (1 - 0.368 * overfit)
    return np.asarray(0.368 * apparent + 0.632 * left_out + extra)
