"""The calibration images as the services answer them. One training leaves no fold to spare."""

from oncopinion.bundle.files import Bundle
from oncopinion.bundle.lesions.card import LABELS
from oncopinion.client import Client
from oncopinion_models.lesions.cohort import Example
from oncopinion_models.lesions.validation import opinions_on
from oncopinion_models.monitoring import Assessed, reference_of
from oncopinion_models.runs import serving, with_card


def with_reference(bundle: Bundle, calibration: list[Example]) -> Bundle:
    with serving(bundle) as client:
        patients = assessed(client, bundle.card.name, calibration)
    source = (
        f"{len(patients):,} calibration images. The network that reads them never saw them, but "
        "the last step, which decides, was fitted on them."
    )
    reference = reference_of(bundle.card, source, patients)
    return with_card(bundle, bundle.card.model_copy(update={"reference": reference}))


def assessed(client: Client, model: str, examples: list[Example]) -> list[Assessed]:
    return [
        Assessed(opinion.case, opinion.assessments[0], LABELS[example.label])
        for example, opinion in opinions_on(client, model, examples)
    ]
