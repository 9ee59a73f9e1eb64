"""A case's expression, microRNA and methylation, in one shape."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from oncopinion.v1 import case_pb2 as pb

BETA = "beta values"
UNITS = {
    pb.EXPRESSION_UNIT_TPM: "TPM",
    pb.EXPRESSION_UNIT_FPKM: "FPKM",
    pb.EXPRESSION_UNIT_READS: "reads",
    pb.EXPRESSION_UNIT_RPM: "RPM",
}
TITLES = {"expression": "gene expression", "mirna": "microRNA", "methylation": "methylation"}
_MIRNA = re.compile(r"(?:hsa[-_.])?((?:mir|let)[-_.][\w.-]{1,20})", re.IGNORECASE)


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


def mirna_name(text: str) -> str | None:
    """`miR-21` as `hsa-mir-21`."""
    found = _MIRNA.fullmatch(text.strip())
    return f"hsa-{re.sub('[_.]', '-', found[1].lower())}" if found else None
