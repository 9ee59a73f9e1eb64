"""Profiles on the scales that models and reference cohorts use."""

import numpy as np
from numpy.typing import ArrayLike, NDArray

from oncopinion.knowledge.profiles import BETA

Floats = NDArray[np.float64]

_LEAST_BETA = 1e-4


def on_log_scale(unit: str, values: ArrayLike) -> Floats:
    """M-values for methylation, and otherwise log2(x + 1)."""
    linear = np.asarray(values, dtype=np.float64)
    if unit != BETA:
        return np.log2(linear + 1)
    beta = np.clip(linear, _LEAST_BETA, 1 - _LEAST_BETA)
    return np.log2(beta / (1 - beta))


def beta_of(m_values: ArrayLike) -> Floats:
    beta: Floats = (1 + np.tanh(np.asarray(m_values, dtype=np.float64) * np.log(2) / 2)) / 2
    return beta
