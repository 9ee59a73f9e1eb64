"""Logits as predictions or abstentions. Training makes the card's reference with the same code."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from oncopinion.bundle.genomic.calibration import Floats, calibrate
from oncopinion.bundle.genomic.card import GenomicCard
from oncopinion.bundle.steps.encode import Encoded
from oncopinion.inference.genomic import abstention
from oncopinion.inference.genomic.comparison import compare_with_record
from oncopinion.v1 import case_pb2, opinion_pb2


class Asked(NamedTuple):
    case: case_pb2.Case
    encoded: Encoded
    assessment: opinion_pb2.Assessment


def add_answers(card: GenomicCard, asked: Sequence[Asked], logits: Floats) -> None:
    calibrated = calibrate(card.calibration, logits, [one.encoded.group for one in asked])
    order = np.argsort(-logits[:, :-1], axis=1, kind="stable").tolist()
    for one, ranks, *row in zip(asked, order, *(a.tolist() for a in calibrated), strict=True):
        if refusal := abstention.after_running(card, one.case, card.labels[ranks[0]], row[-1]):
            one.assessment.abstention.CopyFrom(refusal)
        else:
            _predict(card, one, ranks, *row)


def _predict(
    card: GenomicCard,
    asked: Asked,
    ranks: list[int],
    probabilities: list[float],
    plausible: list[bool],
    unsupported: float,
) -> None:
    labels, prediction = card.labels, asked.assessment.prediction
    for position in ranks:
        prediction.classes.add(label=labels[position], probability=probabilities[position])
    plausible_labels = [labels[position] for position in ranks if plausible[position]]
    prediction.plausible_labels.extend(plausible_labels)
    prediction.plausible_level = card.calibration.set_level
    prediction.confident = probabilities[ranks[0]] >= card.abstention.confident_probability
    prediction.unsupported_probability = unsupported
    prediction.basis.CopyFrom(_basis(asked.encoded))
    prediction.recorded_diagnosis.CopyFrom(
        compare_with_record(asked.case, labels, plausible_labels)
    )


def _basis(encoded: Encoded) -> opinion_pb2.Basis:
    small, copy_number, fusion = encoded.tested.sum(axis=1).tolist()
    genes = encoded.tested.shape[1]
    if encoded.coverage_stated:
        summary = (
            f"Of the model's {genes} genes, {small} are known to be tested for small variants, "
            f"{copy_number} for copy number and {fusion} for fusions. "
            "The rest is not read as normal."
        )
    else:
        summary = (
            "Reported findings only: the documents do not say what was tested, so no gene is read "
            "as normal."
        )
    return opinion_pb2.Basis(
        reported_findings_only=not encoded.coverage_stated,
        model_genes=genes,
        small_variant_genes=small,
        copy_number_genes=copy_number,
        fusion_genes=fusion,
        calibration_group=encoded.group,
        summary=summary,
    )
