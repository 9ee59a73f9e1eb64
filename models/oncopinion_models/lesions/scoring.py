"""Figures from a model's answers on labeled images."""

from typing import NamedTuple

import cv2
import numpy as np

from oncopinion.bundle.card import Figure
from oncopinion.bundle.lesions.card import Limits
from oncopinion.bundle.lesions.reading import Networks, combined
from oncopinion.bundle.steps.outlines import Mask
from oncopinion.bundle.steps.views import working_picture
from oncopinion_models import metrics
from oncopinion_models.lesions.cohort import Example

THRESHOLDS = (0.1, 0.3, 0.5)
_BIRADS = ("1", "2", "3", "4a", "4b", "4c", "5")


class Answer(NamedTuple):
    example: Example
    probabilities: tuple[float, ...]  # In the order of `LABELS`.
    outlined: Mask  # All the lesions, on the example's scan.

    @property
    def dice(self) -> float:
        truth = self.example.mask
        return float(2 * (truth & self.outlined).sum() / (truth.sum() + self.outlined.sum()))


def answer_directly(networks: Networks, limits: Limits, example: Example) -> Answer:
    """Without DICOM, the services or abstention."""
    picture = working_picture(example.scan, 1, networks.steps.longest_side)
    _, findings = networks.read_frame(picture)
    outlined = np.zeros(picture.shape, np.uint8)
    for judged in findings:
        outlined |= judged.finding.mask * judged.is_outlined(limits)
    shares = cv2.resize(outlined * 255, example.scan.shape[::-1])
    return Answer(example, combined(findings), (shares > 127).astype(np.uint8))


def headline(answers: list[Answer]) -> dict[str, Figure]:
    """On the images with a lesion. One that is not outlined has a Dice of 0."""
    lesions = [answer for answer in answers if answer.example.has_lesion]
    malignant = [answer.example.label == 1 for answer in lesions]
    figures = {"Dice": metrics.mean([answer.dice for answer in lesions])} if lesions else {}
    if len(set(malignant)) < 2:
        return figures
    return {"AUC": metrics.auc([a.probabilities[1] for a in lesions], malignant)} | figures


def at_thresholds(answers: list[Answer]) -> dict[str, Figure]:
    benign, cancers, normals = ([a for a in answers if a.example.label == n] for n in range(3))
    outcomes = {}
    for threshold in THRESHOLDS:
        called = f"at {threshold:.0%}"
        outcomes[f"sensitivity {called}"] = [a.probabilities[1] >= threshold for a in cancers]
        outcomes[f"specificity {called}"] = [a.probabilities[1] < threshold for a in benign]
    outcomes["cancers called no-lesion"] = [bool(np.argmax(a.probabilities) == 2) for a in cancers]
    outcomes["cancers not outlined"] = [a.dice == 0 for a in cancers]
    outcomes["normal images given a lesion"] = [bool(a.outlined.any()) for a in normals]
    figures = metrics.proportions(outcomes)
    lesions = benign + cancers
    if benign and cancers:
        malignant = [answer.example.label == 1 for answer in lesions]
        chances = [answer.probabilities[1] for answer in lesions]
        figures["calibration error"] = metrics.calibration_error(chances, malignant)
        if all(answer.example.birads in _BIRADS for answer in lesions):
            categories = [_BIRADS.index(answer.example.birads) for answer in lesions]
            figures["radiologists' AUC"] = metrics.auc(categories, malignant)
    return figures
