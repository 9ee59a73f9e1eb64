"""The recipe of a lesion model. Each kind of knowledge is a key that switches it on."""

from pathlib import Path
from typing import Any, Literal, Self

from pydantic import Field, model_validator

from oncopinion.bundle.card import Description
from oncopinion.bundle.lesions.card import LABELS, Applicability, Steps
from oncopinion.platform.sections import Strict

PATCH = 14


class Cohort(Strict):
    """The shares are of patients. The rest train."""

    folder: Path
    calibration: float = Field(ge=0, le=1)
    test: float = Field(ge=0, le=1)
    # Images without a lesion are few, and teach little that the others' tissue does not.
    test_without_lesion: float = Field(default=0, ge=0, le=1)


class Descriptor(Strict):
    column: str
    words: dict[str, str]  # From the start of a cell to the word that is shown.

    @property
    def values(self) -> list[str]:
        return list(dict.fromkeys(self.words.values()))


class Data(Strict):
    cohorts: list[Cohort] = Field(min_length=1)
    unseen_site: Path | None = None
    descriptors: dict[str, Descriptor] = {}


class Network(Strict):
    transfer: str  # The name or folder of a DINOv2 model. Empty starts from random weights.
    width: int = Field(multiple_of=64)
    blocks: int = Field(ge=3)
    frozen_blocks: int = Field(ge=0)
    mask_attention: bool


class Training(Strict):
    seed: int
    steps: int = Field(ge=10)
    batch_size: int = Field(ge=2)
    learning_rate: float
    head_learning_rate: float
    bfloat16: bool
    boundary_loss: float
    shape_loss: float
    descriptor_loss: float
    curriculum: bool
    hard_negatives: int = Field(ge=0)  # Images without a lesion in each batch.
    erasures: float = Field(ge=0, le=1)
    decoys_on_normals: float = Field(ge=0)
    transplants: float = Field(ge=0, le=1)
    decoy_calipers: float = Field(ge=0, le=1)


class Deciding(Strict):
    whole_image: bool
    fusion: Literal["none", "input", "feature", "decision"]
    prevalence: dict[str, float]
    sharpness: float = Field(gt=0)
    set_level: float = Field(gt=0, lt=1)
    confident_probability: float
    suspicious_probability: float
    strangeness_room: float = Field(gt=0)


class LesionRecipe(Strict):
    kind: Literal["lesions"]
    card: Description
    applies_to: Applicability
    data: Data
    steps: Steps
    network: Network
    training: Training
    decision: Deciding
    ablations: dict[str, dict[str, Any]] = {}

    @model_validator(mode="after")
    def _is_consistent(self) -> Self:
        prevalence = self.decision.prevalence
        if set(prevalence) != set(LABELS) or abs(sum(prevalence.values()) - 1) > 1e-6:
            raise ValueError(f"the prevalence of {', '.join(LABELS)} must add up to 1")
        if self.steps.view_side % PATCH:
            raise ValueError(f"view_side must be a multiple of {PATCH}")
        if self.steps.measures_as_input != (self.decision.fusion == "input"):
            raise ValueError("the fusion `input` and measures_as_input go together")
        if not self.steps.measures:
            raise ValueError("name at least one measure")
        return self

    @property
    def descriptor_sizes(self) -> list[int]:
        return [len(descriptor.values) for descriptor in self.data.descriptors.values()]
