"""Whose images they are. Names and birth dates are compared, and are not kept."""

import re
from collections import defaultdict
from datetime import date
from typing import NamedTuple

from oncopinion.intake.dicom.objects import DicomObject
from oncopinion.platform.errors import MultiplePatientsError
from oncopinion.v1 import case_pb2 as pb

_SEXES = {"F": pb.SEX_FEMALE, "M": pb.SEX_MALE}


class Person(NamedTuple):
    patient: pb.Patient
    birth_date: str  # YYYY-MM-DD, or empty.
    issuer: str  # Of the id, in lower case.


def read_person(objects: list[DicomObject], notes: list[pb.Note]) -> Person:
    stated: defaultdict[str, dict[str, str]] = defaultdict(dict)
    studies: defaultdict[str, list[DicomObject]] = defaultdict(list)
    for found in objects:
        with found.reading():
            facts = _facts(found)
            if study := found.identifier("StudyInstanceUID"):
                studies[study].append(found)
        for fact, value in facts.items():
            if value:
                stated[fact].setdefault(value, found.source.name)
            if len(stated[fact]) > 1:
                raise MultiplePatientsError(
                    f"{' and '.join(stated[fact].values())} differ in the patient's {fact}; "
                    "send one patient in each request"
                )
    for members in studies.values():
        if len(studies) > 1 and not any(found.text("PatientID") for found in members):
            message = "its study has no patient id, and is linked to the others by the caller alone"
            notes.append(
                pb.Note(kind=pb.NOTE_KIND_ASSUMED, source=members[0].source.name, message=message)
            )
    known = {fact: next(iter(values), "") for fact, values in stated.items()}
    return Person(
        pb.Patient(id=known["id"], sex=_SEXES.get(known["sex"], pb.SEX_UNSPECIFIED)),
        known["birth date"],
        known["id's issuer"],
    )


def iso_date(text: str) -> str:
    found = re.fullmatch(r"([12]\d{3})[-./]?(\d\d)[-./]?(\d\d)", text)
    try:
        return date(*map(int, found.groups())).isoformat() if found else ""
    except ValueError:
        return ""


def _facts(found: DicomObject) -> dict[str, str]:
    family_and_given = re.split(r"\^", found.text("PatientName").partition("=")[0])[:2]
    sex = found.text("PatientSex").upper()[:1]
    return {
        "id": found.text("PatientID"),
        "id's issuer": found.text("IssuerOfPatientID").casefold(),
        "name": re.sub(r"\W", "", "".join(family_and_given)).casefold(),
        "birth date": iso_date(found.text("PatientBirthDate")),
        "sex": sex if sex in _SEXES else "",
    }
