"""The card's reference for monitoring, from the assessments of development patients."""

from collections.abc import Sequence
from typing import NamedTuple

from oncopinion.bundle.card import Card
from oncopinion.bundle.reference import Outcome, Reference, summarize
from oncopinion.v1.case_pb2 import Case
from oncopinion.v1.opinion_pb2 import Assessment


class Assessed(NamedTuple):
    """A patient who is no test patient, as answered by a network that did not train on them."""

    case: Case
    assessment: Assessment
    truth: str = ""


def reference_of(card: Card, source: str, patients: Sequence[Assessed]) -> Reference:
    signals = (card.signals(one.case, one.assessment) for one in patients)
    return summarize(source, signals, outcomes_of(card, patients))


def outcomes_of(card: Card, patients: Sequence[Assessed]) -> list[Outcome]:
    return [
        Outcome(one.truth, first.label, first.probability)
        for one in patients
        for first in one.assessment.prediction.classes[:1]
        if one.truth in card.labels
    ]
