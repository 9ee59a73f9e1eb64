"""A frame through both graphs. Training runs the same steps on the torch networks."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from oncopinion.bundle.lesions.card import Limits, Steps
from oncopinion.bundle.runtime import Tensors
from oncopinion.bundle.steps.looking import Finding, Read, look_at
from oncopinion.bundle.steps.views import Picture


class Decision(NamedTuple):
    """The decider's outputs. Contributions are to `malignancy`."""

    probabilities: NDArray[np.float32]  # [batch, labels]
    malignancy: NDArray[np.float32]  # [batch]: the log odds, given that it is a lesion.
    baseline: NDArray[np.float32]  # [batch]
    zone_contributions: NDArray[np.float32]  # [batch, zones + 1]; the last is the whole image.
    feature_contributions: NDArray[np.float32]  # [batch, measures]
    heat_map: NDArray[np.float32]  # [batch, cells, cells]
    descriptors: NDArray[np.float32]  # [batch, descriptor values]


Decide = Callable[[Tensors], Decision]


class Judged(NamedTuple):
    finding: Finding
    decision: Decision  # Without the batch axis.

    @property
    def malignant(self) -> float:
        return float(self.decision.probabilities[1])

    @property
    def lesion(self) -> float:
        return 1 - float(self.decision.probabilities[2])

    def is_outlined(self, limits: Limits) -> bool:
        most_likely_none = int(self.decision.probabilities.argmax()) == 2
        return not most_likely_none or self.malignant >= limits.suspicious_probability


class Networks(NamedTuple):
    steps: Steps
    read: Read
    decide: Decide

    def read_frame(self, picture: Picture) -> tuple[float, list[Judged]]:
        """The frame's strangeness, and at least one finding."""
        look = look_at(picture, self.steps, self.read)
        return look.strangeness, [self.judge(finding) for finding in look.findings]

    def judge(self, finding: Finding) -> Judged:
        decided = self.decide({name: tensor[None] for name, tensor in finding.tensors.items()})
        if not np.isfinite(decided.probabilities).all():
            raise FloatingPointError
        return Judged(finding, Decision(*(output[0] for output in decided)))


def combined(findings: list[Judged]) -> tuple[float, float, float]:
    """A case is as malignant as its worst finding, and free of lesions only if its surest is."""
    malignant = max(finding.malignant for finding in findings)
    lesion = max(finding.lesion for finding in findings)
    return max(lesion - malignant, 0), malignant, 1 - lesion
