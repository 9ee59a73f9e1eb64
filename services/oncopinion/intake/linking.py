"""Whether the request, FHIR, a laboratory's files and DICOM are all about one patient."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, NamedTuple

from oncopinion.platform.errors import MultiplePatientsError
from oncopinion.v1 import case_pb2 as pb

if TYPE_CHECKING:
    from oncopinion.intake.dicom.identity import Person

_NO_ISSUER = "default"


class Linking(NamedTuple):
    named: str = ""  # By the request.
    systems: Mapping[str, str] = {}  # The FHIR system of each issuer of DICOM's Patient ID.

    def name_of(self, person: "Person") -> str:
        issuer = person.issuer or _NO_ISSUER
        system = next((s for name, s in self.systems.items() if name.casefold() == issuer), "")
        return (
            f"{system}|{person.patient.id}" if system and person.patient.id else person.patient.id
        )

    def add_images(
        self, case: pb.Case, birth_dates: set[str], person: "Person", *, alone: bool
    ) -> None:
        patient, name = case.patient, self.name_of(person)
        conflicts = {
            "id": is_identified(patient) and name and not goes_by(patient, name),
            "sex": patient.sex and person.patient.sex and patient.sex != person.patient.sex,
            "birth date": birth_dates
            and person.birth_date
            and not any(map(person.birth_date.startswith, birth_dates)),
        }
        if facts := [fact for fact, differs in conflicts.items() if differs]:
            raise MultiplePatientsError(
                f"the images and the other documents differ in the patient's "
                f"{' and '.join(facts)}; send one patient, with DICOM's Patient ID among the "
                "FHIR Patient's identifiers"
            )
        if not (alone or (is_identified(patient) and name)):
            message = "no patient id links the images to the other documents; the caller alone does"
            case.notes.add(kind=pb.NOTE_KIND_ASSUMED, message=message)
        patient.id, patient.sex = patient.id or person.patient.id, patient.sex or person.patient.sex
        if name != person.patient.id and name not in patient.identifiers:
            patient.identifiers.append(name)

    def check_request(self, case: pb.Case) -> None:
        patient = case.patient
        if not self.named:
            return
        if not is_identified(patient):
            message = (
                "the documents name no patient, and are linked to this one by the caller alone"
            )
            case.notes.add(kind=pb.NOTE_KIND_ASSUMED, message=message)
            if "|" in self.named:
                patient.identifiers.append(self.named)
            else:
                patient.id = self.named.removeprefix("Patient/")
                patient.in_fhir = self.named != patient.id
        elif not goes_by(patient, self.named):
            raise MultiplePatientsError("the documents are not about the patient that is named")
        elif "|" in self.named:  # The id may be the laboratory's own.
            patient.in_fhir = False


def is_identified(patient: pb.Patient) -> bool:
    return bool(patient.id or patient.identifiers)


def goes_by(patient: pb.Patient, name: str) -> bool:
    """Where both sides give a system, it must be the same."""
    system, bar, value = name.partition("|")
    known = [key.partition("|") for key in patient.identifiers]
    if not bar:
        return name.removeprefix("Patient/") == patient.id or any(name == k[2] for k in known)
    return any(k[0] in (system, "") and k[2] == value for k in known) or (
        not known and value == patient.id
    )
