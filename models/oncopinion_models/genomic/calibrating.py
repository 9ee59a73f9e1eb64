"""Fits a card's calibration to logits of patients whom their network did not train on."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import optimize, special

from oncopinion.bundle.card import Figure
from oncopinion.bundle.genomic.calibration import (
    Floats,
    calibrate,
    capped,
    class_probabilities,
    unsupported_margin,
    unsupported_probability,
)
from oncopinion.bundle.genomic.card import Calibration, GroupCalibration, Limits
from oncopinion.bundle.steps.encode import GROUPS
from oncopinion_models.genomic.recipe import Calibrating
from oncopinion_models.metrics import conformal_threshold, proportion

_LIKELIER_THAN_NOT = 0.5
_LEAST_GROUP_PATIENTS = 100
_LEAST_LABEL_PATIENTS = 15


@dataclass(frozen=True)
class HeldOut:
    """A patient has a row for each shifted copy. The last label stands for unsupported types."""

    logits: Floats
    labels: NDArray[np.int64]
    groups: NDArray[np.str_]
    patients: NDArray[np.int64]
    unshifted: NDArray[np.bool_]

    def where(self, mask: NDArray[np.bool_]) -> "HeldOut":
        return HeldOut(*(column[mask] for column in vars(self).values()))


def fit_calibration(rows: HeldOut, settings: Calibrating) -> tuple[Calibration, Limits]:
    is_unsupported = rows.labels == rows.logits.shape[1] - 1
    slope, intercept = _logistic(unsupported_margin(rows.logits), is_unsupported)
    unsupported = unsupported_probability(rows.logits, slope, intercept)
    limit = np.quantile(
        unsupported[rows.unshifted & ~is_unsupported], 1 - settings.unfamiliar_share
    )
    limit = max(limit, _LIKELIER_THAN_NOT)
    answered = ~is_unsupported & (unsupported <= limit)
    pooled = _fit_group(rows.where(answered), unsupported[answered], settings, None)
    groups = {}
    for group in GROUPS:
        members = answered & (rows.groups == group)
        groups[group] = _fit_group(rows.where(members), unsupported[members], settings, pooled)
    calibration = Calibration(
        groups=groups,
        set_level=settings.set_level,
        unsupported_slope=slope,
        unsupported_intercept=intercept,
    )
    return calibration, Limits(
        confident_probability=settings.confident_probability,
        min_genes_tested=settings.min_genes_tested,
        max_unsupported_probability=float(limit),
    )


def held_out_figures(
    rows: HeldOut, calibration: Calibration, limits: Limits
) -> dict[str, dict[str, Figure]]:
    """Accuracy, and what the ceiling and the abstention do for tumors of unsupported types."""
    rows = rows.where(rows.unshifted)
    probabilities, _, unsupported = calibrate(calibration, rows.logits, rows.groups.tolist())
    sharpness = np.array([[calibration.groups[group].sharpness] for group in rows.groups])
    answered = unsupported <= limits.max_unsupported_probability
    known = rows.labels < probabilities.shape[1]
    right = probabilities.argmax(axis=1) == rows.labels
    figures = {"supported types": {"accuracy": proportion(right[known & answered].tolist())}}
    if not known.all():
        tops = {
            "confident, unguarded": class_probabilities(rows.logits, sharpness).max(axis=1),
            "confident": probabilities.max(axis=1) * answered,
        }
        figures["unsupported types"] = {
            name: proportion((top[~known] >= limits.confident_probability).tolist())
            for name, top in tops.items()
        }
    return figures


def _logistic(margin: Floats, truth: NDArray[np.bool_]) -> tuple[float, float]:
    sign = np.where(truth, 1, -1)

    def loss(line: Floats) -> Any:
        return -special.log_expit(sign * (line[0] * margin + line[1])).mean()

    slope, intercept = optimize.minimize(loss, [1.0, 0.0]).x
    return float(slope), float(intercept)


def _fit_group(
    rows: HeldOut, unsupported: Floats, settings: Calibrating, pooled: GroupCalibration | None
) -> GroupCalibration:
    """Where a group or one of its labels has too few patients, the fit to all groups stands in."""
    if pooled and len(np.unique(rows.patients)) < _LEAST_GROUP_PATIENTS:
        return pooled

    right = rows.logits[:, :-1].argmax(axis=1) == rows.labels

    # Fitted on the top class, the number that readers act on. The likelihood of all classes is
    # ruled by a few far misses, and leaves that number too low.
    def loss(sharpness: float) -> Any:
        top = capped(class_probabilities(rows.logits, sharpness), 1 - unsupported).max(axis=1)
        return -np.log(np.where(right, top, 1 - top) + 1e-12).mean()

    sharpness = optimize.minimize_scalar(loss, bounds=(0.2, 3), method="bounded").x
    scores = class_probabilities(rows.logits, sharpness)[np.arange(len(right)), rows.labels]
    thresholds = []
    for label in range(rows.logits.shape[1] - 1):
        patients = len(np.unique(rows.patients[rows.labels == label]))
        if pooled and patients < _LEAST_LABEL_PATIENTS:
            thresholds.append(pooled.set_thresholds[label])
        else:
            threshold = conformal_threshold(
                scores[rows.labels == label], patients, settings.set_level
            )
            thresholds.append(min(threshold, settings.always_plausible))
    return GroupCalibration(sharpness=float(sharpness), set_thresholds=thresholds)
