"""The card of a model that reads genomic findings."""

from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray
from pydantic import FiniteFloat

from oncopinion.bundle.card import Card, Positive, Share
from oncopinion.bundle.steps.encode import EncodeStep
from oncopinion.platform.sections import Strict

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
