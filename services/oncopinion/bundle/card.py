"""What the cards of all kinds of model have in common."""

from typing import Annotated, ClassVar, Literal

from pydantic import Field, FiniteFloat, field_validator

from oncopinion.platform.sections import Strict

Share = Annotated[float, Field(ge=0, le=1)]
Positive = Annotated[float, Field(gt=0, allow_inf_nan=False)]


class Description(Strict):
    """The part that people write, in the recipe."""

    name: str = Field(pattern=r"^[a-z0-9][a-z0-9-]*$", max_length=64)
    intended_use: str
    population: str
    notice: str = Field(min_length=1, max_length=1000)
    limits: list[str]
    unsupported_labels: list[str]
    sex_specific_labels: dict[str, Literal["female", "male"]] = {}
    credits: list[str]


class Figure(Strict):
    value: FiniteFloat
    low: FiniteFloat  # Of the 95% interval.
    high: FiniteFloat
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

    @field_validator("labels")
    @classmethod
    def _are_distinct(cls, labels: list[str]) -> list[str]:
        if len({label.strip().casefold() for label in labels} - {""}) < max(len(labels), 2):
            raise ValueError("there must be two or more, all different")
        return labels
