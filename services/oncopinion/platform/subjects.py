"""Whom a request is about, and what it asks to have fetched."""

from oncopinion.v1.case_pb2 import Patient, Subject


def wants_record(subject: Subject, documents: int) -> bool:
    return subject.fetch_record or bool(subject.patient and not (documents or subject.study_uids))


def is_by_reference(subject: Subject, documents: int) -> bool:
    return wants_record(subject, documents) or bool(subject.study_uids)


def names_of(patient: Patient) -> list[str]:
    return [patient.id, *patient.identifiers]
