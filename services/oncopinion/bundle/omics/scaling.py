"""Measurements as a graph's inputs: the same arithmetic in training and serving."""

import warnings
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from oncopinion.bundle.omics.card import REFERENCED, Input

Matrix = NDArray[np.float32]


class Scale(NamedTuple):
    """For each input. A spread of NaN means that the reference cannot score it."""

    center: Matrix
    spread: Matrix


def fit_scale(inputs: Sequence[Input], raw: Matrix) -> Scale:
    """`raw` is a reference cohort, [patients, inputs], on a log scale; NaN is not measured."""
    referenced = np.array([one.layer in REFERENCED for one in inputs])
    with warnings.catch_warnings(action="ignore"):  # An input may be measured in nobody.
        center, spread = np.nanmean(raw, axis=0), np.nanstd(raw, axis=0)
    spread = np.where(spread > 1e-6, spread, np.nan)
    return Scale(np.where(referenced, center, 0), np.where(referenced, spread, 1))


def graph_inputs(raw: Matrix, scale: Scale) -> dict[str, Matrix]:
    scored = (raw - scale.center) / scale.spread
    measured = np.isfinite(scored)
    return {
        "values": np.where(measured, scored, 0).astype(np.float32),
        "measured": measured.astype(np.float32),
    }
