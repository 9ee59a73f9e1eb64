"""The recipe of a genomic model."""

from pathlib import Path
from typing import Literal

from pydantic import Field

from oncopinion.bundle.card import Description
from oncopinion.platform.sections import Strict
from oncopinion_models.recipe import checked, read_recipe


class Data(Strict):
    """Paths are within the data folder."""

    cohort: Path
    panels: Path
    external_cohort: Path | None = None
    unsupported_type: str  # The `tumor_type` of tumors that have no label of their own.
    unknown_primary: str  # The `cancer_type` of those among them whose type nobody knows.
    test_one_in: int = Field(ge=2)


class Knowledge(Strict):
    hierarchy: str
    release: str
    min_genes: int = Field(ge=1)
    max_depth: int | None = None
    exclude: list[str] = []


class Inputs(Strict):
    """In how many training patients a thing must be seen to become an input."""

    hotspot_patients: int
    feature_patients: int
    region_patients: int
    factor_patients: int


class Network(Strict):
    members: int = Field(ge=1)
    units: int = Field(ge=1)
    head_units: int = Field(ge=1)


class Training(Strict):
    seed: int
    epochs: int = Field(ge=1)
    batch_size: int = Field(ge=1)
    learning_rate: float
    weight_decay: float
    input_dropout: float
    pathway_dropout: float
    head_dropout: float
    shifted_copies: int = Field(ge=1)
    unshifted_share: float
    unsupported_weight: float


class Calibrating(Strict):
    folds: int = Field(ge=2)
    set_level: float = Field(gt=0, lt=1)
    always_plausible: float
    confident_probability: float
    min_genes_tested: int
    unfamiliar_share: float  # Of patients with a supported type, those turned away as unfamiliar.


class Recipe(Strict):
    kind: Literal["genomic"] = "genomic"
    card: Description
    data: Data
    knowledge: Knowledge
    inputs: Inputs
    network: Network
    training: Training
    calibration: Calibrating


def load_recipe(name_or_path: str) -> Recipe:
    return checked(Recipe, read_recipe(name_or_path))
