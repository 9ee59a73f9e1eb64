"""Whom a request is about, and what it asks to have fetched."""

import uuid

from oncopinion.platform.errors import NotFoundError
from oncopinion.v1.case_pb2 import Patient, Subject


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
