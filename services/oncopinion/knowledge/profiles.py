"""Expression, microRNA and methylation on the scales that models and reference cohorts use."""

import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from oncopinion.v1 import case_pb2 as pb

Floats = NDArray[np.float64]

BETA = "beta values"
UNITS = {
    pb.EXPRESSION_UNIT_TPM: "TPM",
    pb.EXPRESSION_UNIT_FPKM: "FPKM",
    pb.EXPRESSION_UNIT_READS: "reads",
    pb.EXPRESSION_UNIT_RPM: "RPM",
}
TITLES = {"expression": "gene expression", "mirna": "microRNA", "methylation": "methylation"}
_MIRNA = re.compile(r"(?:hsa[-_.])?((?:mir|let)[-_.][\w.-]{1,20})", re.IGNORECASE)
_LEAST_BETA = 1e-4


class Profile(NamedTuple):
    unit: str
    names: Sequence[str]
    values: Sequence[float]  # As measured.


def profiles_of(case: pb.Case) -> dict[str, Profile]:
    """By layer, those that the case has."""
    expression, mirna, methylation = case.expression, case.mirna, case.methylation
    profiles = {
        "expression": Profile(UNITS.get(expression.unit, ""), expression.genes, expression.values),
        "mirna": Profile(UNITS.get(mirna.unit, ""), mirna.genes, mirna.values),
        "methylation": Profile(BETA, methylation.genes, methylation.beta_values),
    }
    return {layer: profile for layer, profile in profiles.items() if profile.names}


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


def mirna_name(text: str) -> str | None:
    """`miR-21` as `hsa-mir-21`."""
    found = _MIRNA.fullmatch(text.strip())
    return f"hsa-{re.sub('[_.]', '-', found[1].lower())}" if found else None
