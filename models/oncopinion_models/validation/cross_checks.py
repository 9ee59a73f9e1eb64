"""Other ways to attribute a score, to hold the served contributions against."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import torch
from scipy import stats
from torch import Tensor

from oncopinion_models.validation.outcomes import Array

Score = Callable[[Tensor], Tensor]
"""From [patients, inputs] to each patient's explained score."""

_STEPS = 32
_NOISE = 0.15  # Of each input's range among the patients, as in Smilkov et al.


class CrossCheck(NamedTuple):
    method: str
    of: str
    by_patient: float  # The median correlation of one patient's contributions.
    ranking: float  # Spearman's, of their mean sizes.


def integrated_gradients(score: Score, values: Tensor, baseline: Tensor) -> Tensor:
    change = values - baseline
    points = (baseline + change * (step + 0.5) / _STEPS for step in range(_STEPS))
    return change * sum(_gradient(score, point) for point in points) / _STEPS


def smooth_grad(score: Score, values: Tensor, baseline: Tensor) -> Tensor:
    """Times the change from the baseline, to be in a contribution's unit."""
    draw, spread = torch.Generator().manual_seed(0), _NOISE * (values.amax(0) - values.amin(0))
    points = (values + spread * torch.randn(values.shape, generator=draw) for _ in range(_STEPS))
    return (values - baseline) * sum(_gradient(score, point) for point in points) / _STEPS


def compared(method: str, of: str, served: Array, other: Array) -> CrossCheck:
    """Both are [patients, parts]. Patients with nothing to explain are passed over."""
    pairs = [(a, b) for a, b in zip(served, other, strict=True) if a.std() > 0 and b.std() > 0]
    by_patient = np.median([np.corrcoef(*pair)[0, 1] for pair in pairs] or np.nan)
    ranking = stats.spearmanr(np.abs(served).mean(0), np.abs(other).mean(0))[0]
    return CrossCheck(method, of, float(by_patient), float(ranking))


def _gradient(score: Score, point: Tensor) -> Tensor:
    point = point.detach().requires_grad_()
    return torch.autograd.grad(score(point).sum(), point)[0]
