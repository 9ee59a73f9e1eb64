"""The card of a model that finds, outlines and judges lesions in 2D images."""

import re
from typing import Literal, Self

from pydantic import model_validator

from oncopinion.bundle.card import Card, Positive, Share
from oncopinion.bundle.reference import Signals
from oncopinion.knowledge.cancer_types import classify_text
from oncopinion.platform.sections import Strict
from oncopinion.v1.case_pb2 import Case
from oncopinion.v1.opinion_pb2 import Assessment

READER, READER_INT8, WEIGHTS, DECIDER = "model.onnx", "int8.onnx", "weights.bin", "decider.onnx"
BENIGN, MALIGNANT, NO_LESION = LABELS = ("benign", "malignant", "no-lesion")

# Model-labelled. Without these, only cancers would be understood, and accuracy would be theirs.
_WORDS = {
    BENIGN: r"benign|fibroadenoma|fibrocystic|\bcysts?\b|papilloma|adenosis|mastitis|abscess|"
    r"fat necrosis|lipoma|hamartoma",
    MALIGNANT: r"\bDCIS\b|ductal carcinoma in.situ",
    NO_LESION: r"^normal\b",
}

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
    prevalence: dict[str, Share]
    set_level: Share
    set_thresholds: dict[str, Share]  # For each label, the least probability that is plausible.


class Limits(Strict):
    confident_probability: Share
    suspicious_probability: Share  # From this chance of malignancy, a finding is always outlined.
    max_strangeness: Positive


class LesionCard(Card):
    model_files = (READER, READER_INT8, WEIGHTS, DECIDER)

    kind: Literal["lesions"] = "lesions"
    applies_to: Applicability
    steps: Steps
    method: str
    descriptors: dict[str, list[str]]
    calibration: Calibration
    abstention: Limits

    @model_validator(mode="after")
    def _has_the_three_labels(self) -> Self:
        prevalence, thresholds = self.calibration.prevalence, self.calibration.set_thresholds
        if not set(LABELS) == set(self.labels) == prevalence.keys() == thresholds.keys():
            raise ValueError(f"its labels and its calibration must name {', '.join(LABELS)}")
        if abs(sum(prevalence.values()) - 1) > 0.01:
            raise ValueError("the prevalences must add up to 1")
        return self

    def signals(self, case: Case, assessment: Assessment) -> Signals:
        signals: dict[str, str | float] = {}
        if assessment.HasField("prediction"):
            prediction, regions = assessment.prediction, assessment.explanation.regions
            chances = {entry.label: entry.probability for entry in prediction.classes}
            measured = {one.name: one.value for region in regions[:1] for one in region.features}
            signals = {
                "strangeness": prediction.basis.strangeness,
                "frames read": sum(side.frames_read for side in prediction.sides),
                "lesions": len(regions),
                **{name: measured[name] for name in self.steps.measures if name in measured},
                "malignant probability": chances[MALIGNANT],
            }
        return {**signals, **super().signals(case, assessment)}

    def _truth_in_other_words(self, diagnosis: str) -> str | None:
        meant = {label for label, words in _WORDS.items() if re.search(words, diagnosis, re.I)}
        # Feedback is on the whole opinion, so a cancer of another organ says nothing of this one.
        organ = classify_text(f"{self.applies_to.body_part} cancer")
        if (found := classify_text(diagnosis)) and (found == organ or not found.category):
            meant.add(MALIGNANT)
        return meant.pop() if len(meant) == 1 else None
