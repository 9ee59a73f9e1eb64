"""The `encode` step: a Case as the inputs of a genomic graph."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from oncopinion.bundle.steps.coverage import CHANGE_TYPES, COPY_NUMBER, SMALL_VARIANTS, tested_genes
from oncopinion.bundle.steps.features import extract_features
from oncopinion.bundle.steps.findings import HIGH_LEVEL, Findings, select_findings
from oncopinion.knowledge.regions import states_coverage
from oncopinion.platform.sections import Strict
from oncopinion.v1 import case_pb2 as pb

# By the share of the cohort's alterations that the tested genes would have shown.
_STATED = {"broad panel": 0.85, "medium panel": 0.6, "narrow panel": 0.0}
# With nothing stated, the number of findings is the only hint of the panel's size.
_UNSTATED = {"coverage not stated": 4, "coverage not stated, few findings": 0}
_DETAILS = ("without copy number", "with copy number", "tumor-only")
_TUMOR_ONLY_VARIANTS = 4
GROUPS = tuple(f"{amount}, {detail}" for amount in _STATED | _UNSTATED for detail in _DETAILS)


class EncodeStep(Strict):
    step: Literal["encode"] = "encode"
    genes: dict[str, int]  # With the number of driver-like alterations of each in training.
    hotspots: list[str]  # `KRAS 12`: a gene and a codon.
    inputs: list[str]  # Feature names, in the graph's order.


@dataclass(slots=True)
class Encoded:
    rows: list[int]
    values: list[float]
    tested: NDArray[np.bool_]
    findings: Findings
    coverage_stated: bool
    group: str  # Reports of one group are calibrated together.


class Encoder:
    def __init__(self, step: EncodeStep) -> None:
        self.genes = {gene: position for position, gene in enumerate(step.genes)}
        counts = np.array(list(step.genes.values())) + 1
        self._gene_shares = counts / counts.sum()
        self.hotspots = frozenset(step.hotspots)
        self._rows = {name: row for row, name in enumerate(step.inputs)}

    def encode(self, case: pb.Case) -> Encoded:
        findings = select_findings(case, self.genes)
        features = extract_features(findings.counted, case.patient.sex, self.hotspots)
        known = [name for name in features if name in self._rows]
        tested = tested_genes(case, self.genes)
        stated = states_coverage(case)
        return Encoded(
            rows=[self._rows[name] for name in known],
            values=[features[name] for name in known],
            tested=tested,
            findings=findings,
            coverage_stated=stated,
            group=self._group(tested, stated, findings.counted, features.possibly_inherited),
        )

    def stack(self, cases: Sequence[Encoded]) -> dict[str, NDArray[np.float32]]:
        """The graph's `features` [batch, inputs] and `tested` [batch, change types, genes]."""
        features = np.zeros((len(cases), len(self._rows)), dtype=np.float32)
        tested = np.empty((len(cases), len(CHANGE_TYPES), len(self.genes)), dtype=np.float32)
        for position, case in enumerate(cases):
            features[position, case.rows] = case.values
            tested[position] = case.tested
        return {"features": features, "tested": tested}

    def _group(
        self, tested: NDArray[np.bool_], stated: bool, counted: list[pb.Variant], suspects: int
    ) -> str:
        amounts, measure = (
            (_STATED, self._gene_shares @ tested[SMALL_VARIANTS])
            if stated
            else (_UNSTATED, len(counted) - suspects)
        )
        amount = next(name for name, least in amounts.items() if measure >= least)
        has_copy_number = tested[COPY_NUMBER].any() or any(
            variant.copy_number_level in HIGH_LEVEL for variant in counted
        )
        detail = _DETAILS[2 if suspects >= _TUMOR_ONLY_VARIANTS else int(has_copy_number)]
        return f"{amount}, {detail}"
