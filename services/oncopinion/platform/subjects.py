"""What a request is about: a patient, what to fetch, or an earlier opinion."""

import uuid

from oncopinion.platform.errors import NotAllowedError, NotFoundError
from oncopinion.v1.case_pb2 import Patient, Subject
from oncopinion.v1.opinion_pb2 import Assessment, Opinion


def wants_record(subject: Subject, documents: int) -> bool:
    return subject.fetch_record or bool(subject.patient and not (documents or subject.study_uids))


def is_by_reference(subject: Subject, documents: int) -> bool:
    return wants_record(subject, documents) or bool(subject.study_uids)


def names_of(patient: Patient) -> list[str]:
    return [patient.id, *patient.identifiers]


def opinion_id(text: str) -> str:
    """In the one spelling in which it is stored."""
    try:
        return str(uuid.UUID(text.strip()))
    except ValueError:
        raise NotFoundError("an opinion's id is a UUID") from None


def answering(opinion: Opinion, model: str) -> Assessment:
    """The assessment that a question is about."""
    named = [a for a in opinion.assessments if model.strip().lower() in ("", a.model.name)]
    if not named:
        names = ", ".join(assessment.model.name for assessment in opinion.assessments)
        raise NotFoundError(f"the opinion's models are: {names}")
    if not (found := next((one for one in named if one.HasField("prediction")), None)):
        raise NotAllowedError("the model gave no answer to ask about")
    if found.HasField("recall"):
        raise NotAllowedError(f"that version of {found.model.name} has been recalled")
    return found
