"""The card of a model that finds, outlines and judges lesions in 2D images."""

from typing import Literal

from oncopinion.bundle.card import Card
from oncopinion.platform.sections import Strict

READER, READER_INT8, WEIGHTS, DECIDER = "model.onnx", "int8.onnx", "weights.bin", "decider.onnx"
BENIGN, MALIGNANT, NO_LESION = LABELS = ("benign", "malignant", "no-lesion")

Measure = Literal[
    "height over width",
    "height over the scan's width",
    "irregularity",
    "concavity",
    "margin sharpness",
    "echogenicity",
    "posterior brightness",
]


class Applicability(Strict):
    modality: str
    body_part: str
    least_side: int  # Of the scan, in pixels.


class Steps(Strict):
    """The work before and between the networks."""

    longest_side: int  # Of the working picture, in pixels.
    view_side: int
    window_scale: float  # The close view's side is this many lesions, plus the margin.
    window_margin: float
    close_view: bool
    mirror: bool  # Each view is also read left to right, and the two are averaged.
    shape_prior: bool
    max_lesions: int  # In one frame.
    measures: list[Measure]
    measures_as_input: bool = False


class Calibration(Strict):
    prevalence: dict[str, float]
    set_level: float
    set_thresholds: dict[str, float]  # For each label, the least probability that is plausible.


class Limits(Strict):
    confident_probability: float
    suspicious_probability: float  # From this chance of malignancy, a finding is always outlined.
    max_strangeness: float


class LesionCard(Card):
    model_files = (READER, READER_INT8, WEIGHTS, DECIDER)

    kind: Literal["lesions"] = "lesions"
    applies_to: Applicability
    steps: Steps
    method: str
    descriptors: dict[str, list[str]]
    calibration: Calibration
    abstention: Limits
