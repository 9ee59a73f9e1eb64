"""What the service needs of a loaded model of any kind."""

from abc import ABC, abstractmethod
from collections.abc import Awaitable

from oncopinion.bundle.card import Card
from oncopinion.v1.case_pb2 import Case
from oncopinion.v1.inference_pb2 import ModelOutput
from oncopinion.v1.opinion_pb2 import Assessment, Contrast, ModelVersion


class ServedModel(ABC):
    def __init__(
        self, version: ModelVersion, card: Card, device: str, precision: str, contrasts: list[str]
    ) -> None:
        self.version = version
        self.contrast_labels = contrasts
        self.blank = Assessment(
            model=version,
            notice=card.notice,
            unsupported_labels=card.unsupported_labels,
            device=device,
            precision=precision,
        )

    @abstractmethod
    def reads(self, case: Case) -> bool:
        """Whether it is run when the request names no model."""

    @abstractmethod
    def assess(self, case: Case, contrast: Contrast) -> Awaitable[ModelOutput]:
        """The work is queued at once, so that the cases of one request share a batch."""

    def as_in(self, assessment: Assessment) -> "ServedModel":
        """With whatever else than its bundle gave that assessment."""
        return self

    def spelled_as_on_the_card(self, contrast: Contrast) -> Contrast | None:
        """None if the contrast is not between this model's labels."""
        if not (contrast.label or contrast.versus):
            return contrast
        known = {label.lower(): label for label in ("", *self.contrast_labels)}
        label, versus = (known.get(n.strip().lower()) for n in (contrast.label, contrast.versus))
        if label is None or versus is None or label == versus:
            return None
        return Contrast(label=label, versus=versus)
