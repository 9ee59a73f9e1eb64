"""The model card: all that serving and people need to know about a bundle besides its graph."""

from typing import Literal

from pydantic import Field

from oncopinion.bundle.steps.encode import EncodeStep
from oncopinion.platform.settings import Strict


class Description(Strict):
    """The part that people write, in the recipe."""

    name: str = Field(pattern=r"^[a-z0-9][a-z0-9-]*$")
    intended_use: str
    population: str
    notice: str
    limits: list[str]
    unsupported_labels: list[str]
    sex_specific_labels: dict[str, Literal["female", "male"]] = {}
    credits: list[str]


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
    sharpness: float  # The inverse temperature.
    set_thresholds: list[float]  # For each label, the least probability that is plausible.


class Calibration(Strict):
    groups: dict[str, GroupCalibration]
    set_level: float
    unsupported_slope: float
    unsupported_intercept: float


class Limits(Strict):
    confident_probability: float
    min_genes_tested: int
    max_unsupported_probability: float


class Figure(Strict):
    value: float
    low: float  # Of the 95% interval.
    high: float
    patients: int


class Card(Description):
    format: Literal[1] = 1
    labels: list[str]
    encode: EncodeStep
    attribution: Attribution
    calibration: Calibration
    abstention: Limits
    cross_validation: dict[str, dict[str, Figure]] = {}  # On the development patients.
    validation: dict[str, dict[str, Figure]] = {}
