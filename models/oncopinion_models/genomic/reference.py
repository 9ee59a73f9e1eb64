"""The development patients as the service would have answered them, out of fold."""

from collections.abc import Sequence

from oncopinion.bundle.genomic.card import GenomicCard
from oncopinion.bundle.reference import Reference
from oncopinion.bundle.steps.encode import Encoder
from oncopinion.inference.genomic.abstention import before_running
from oncopinion.inference.genomic.answers import Asked, add_answers
from oncopinion.v1.opinion_pb2 import Assessment
from oncopinion_models.genomic.calibrating import HeldOut
from oncopinion_models.genomic.cohort import Sample
from oncopinion_models.monitoring import Assessed, reference_of


def genomic_reference(card: GenomicCard, samples: Sequence[Sample], rows: HeldOut) -> Reference:
    patients = out_of_fold(card, samples, rows)
    source = f"{len(patients):,} development patients, each answered out of fold."
    return reference_of(card, source, patients)


def out_of_fold(card: GenomicCard, samples: Sequence[Sample], rows: HeldOut) -> list[Assessed]:
    encoder, rows = Encoder(card.encode), rows.where(rows.unshifted)
    logits = dict(zip(rows.patients.tolist(), rows.logits, strict=True))
    patients = []
    for position, sample in enumerate(samples):
        if sample.is_first:
            encoded = encoder.encode(sample.case)
            found = Assessment(abstention=before_running(card, sample.case, encoded))
            if not found.HasField("abstention"):
                add_answers(card, [Asked(sample.case, encoded, found)], logits[position][None])
            patients.append(Assessed(sample.case, found, sample.tumor_type))
    return patients
