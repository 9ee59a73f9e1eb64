"""The card of a model that reads genomic findings."""

from statistics import median
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray
from pydantic import FiniteFloat

from oncopinion.bundle.card import Card, Positive, Share, in_words
from oncopinion.bundle.reference import Signals
from oncopinion.bundle.steps.encode import EncodeStep
from oncopinion.bundle.steps.findings import HIGH_LEVEL, select_findings
from oncopinion.knowledge.cancer_types import classify_text
from oncopinion.platform.sections import Strict
from oncopinion.v1 import case_pb2
from oncopinion.v1.opinion_pb2 import Assessment

GRAPH = "model.onnx"


class GraphOutputs(NamedTuple):
    logits: NDArray[np.float32]  # [batch, labels + 1]; the last is for all other types.
    score_change: NDArray[np.float32]  # [batch]
    input_contributions: NDArray[np.float32]  # [batch, inputs]
    source_contributions: NDArray[np.float32]  # [batch, sources]
    pathway_contributions: NDArray[np.float32]  # [batch, pathways, members]


class Source(Strict):
    """A gene, or a group of inputs that belong to no gene."""

    name: str
    kind: Literal["gene", "genomic factor", "clinical factor"]


class PathwayNode(Strict):
    id: str
    name: str
    level: int
    genes: list[str]


class Attribution(Strict):
    method: str
    knowledge: str
    members: int
    sources: list[Source]
    pathways: list[PathwayNode]


class GroupCalibration(Strict):
    sharpness: Positive  # The inverse temperature.
    set_thresholds: list[Share]  # For each label, the least probability that is plausible.


class Calibration(Strict):
    groups: dict[str, GroupCalibration]
    set_level: Share
    unsupported_slope: FiniteFloat
    unsupported_intercept: FiniteFloat


class Limits(Strict):
    confident_probability: Share
    min_genes_tested: int
    max_unsupported_probability: Share


class GenomicCard(Card):
    model_files = (GRAPH,)

    kind: Literal["genomic"] = "genomic"
    encode: EncodeStep
    attribution: Attribution
    calibration: Calibration
    abstention: Limits

    def signals(self, case: case_pb2.Case, assessment: Assessment) -> Signals:
        counted = select_findings(case, self.encode.genes).counted
        fractions = [variant.vaf for variant in counted if variant.HasField("vaf")]
        signals: dict[str, str | float] = {
            "findings": len(counted),
            "copy-number changes": sum(v.copy_number_level in HIGH_LEVEL for v in counted),
            "allele fraction": median(fractions) if fractions else "not stated",
            "sex": in_words(case_pb2.Sex.Name(case.patient.sex), "SEX_"),
        }
        if assessment.HasField("prediction"):
            signals["coverage"] = assessment.prediction.basis.calibration_group
            signals["unsupported probability"] = assessment.prediction.unsupported_probability
        return {**signals, **super().signals(case, assessment)}

    def _truth_in_other_words(self, diagnosis: str) -> str | None:
        if not (found := classify_text(diagnosis)):
            return None
        if found.category == case_pb2.DIAGNOSIS_CATEGORY_BLOOD_CANCER:
            return "a blood cancer"
        is_plain = len(found.types) == 1 or set(found.types).isdisjoint(self.labels)
        return found.types[0] if found.types and is_plain else None
