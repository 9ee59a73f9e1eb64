"""What the cards of all kinds of model have in common."""

from typing import ClassVar, Literal

from pydantic import Field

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


class Figure(Strict):
    value: float
    low: float  # Of the 95% interval.
    high: float
    patients: int


Figures = dict[str, dict[str, Figure]]
"""By group of patients, then by measure."""


class Card(Description):
    """All that serving and people need to know about a bundle besides its graphs."""

    model_files: ClassVar[tuple[str, ...]]

    format: Literal[1] = 1
    labels: list[str]
    cross_validation: Figures = {}  # On the development patients.
    validation: Figures = {}
