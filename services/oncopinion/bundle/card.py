"""What the cards of all kinds of model have in common."""

import re
from typing import Annotated, ClassVar, Literal

from pydantic import Field, FiniteFloat, field_validator

from oncopinion.bundle.reference import Reference, Signals
from oncopinion.platform.sections import Strict
from oncopinion.v1.case_pb2 import Case
from oncopinion.v1.opinion_pb2 import AbstentionReason, Assessment

Share = Annotated[float, Field(ge=0, le=1)]
Positive = Annotated[float, Field(gt=0, allow_inf_nan=False)]

_HEDGED = re.compile(
    r"\b(no|not|without|negative|or|vs|versus|potential)\b|\?|"
    r"exclu|r/o|rule.? out|possibl|probabl|likely|susp[ei]c|(non|pre).?(malignan|cancer)",
    re.IGNORECASE,
)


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
    reference: Reference | None = None  # What monitoring compares with.

    @field_validator("labels")
    @classmethod
    def _are_distinct(cls, labels: list[str]) -> list[str]:
        if len({label.strip().casefold() for label in labels} - {""}) < max(len(labels), 2):
            raise ValueError("there must be two or more, all different")
        return labels

    @property
    def figures(self) -> Figures:
        """Those that it is approved on."""
        return self.validation

    def signals(self, case: Case, assessment: Assessment) -> Signals:
        """What monitoring watches. A kind adds its own, and leaves out those that do not apply."""
        if assessment.HasField("abstention"):
            reason = AbstentionReason.Name(assessment.abstention.reason)
            return {"abstention": in_words(reason, "ABSTENTION_REASON_")}
        if not (prediction := assessment.prediction).classes:
            return {"abstention": "none"}
        return {
            "abstention": "none",
            "first answer": prediction.classes[0].label,
            "first probability": prediction.classes[0].probability,
            "plausible answers": len(prediction.plausible_labels),
        }

    def truth_in(self, diagnosis: str) -> str | None:
        """A label, or a diagnosis that is none of them. None if the words leave any doubt."""
        if label := {_spelled(label): label for label in self.labels}.get(_spelled(diagnosis)):
            return label
        return None if _HEDGED.search(diagnosis) else self._truth_in_other_words(diagnosis)

    def _truth_in_other_words(self, diagnosis: str) -> str | None:
        return None


def in_words(constant: str, prefix: str) -> str:
    return constant.removeprefix(prefix).lower().replace("_", " ")


def _spelled(name: str) -> str:
    return " ".join(name.casefold().replace("-", " ").rstrip(".").split())
