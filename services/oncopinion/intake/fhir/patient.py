"""Who the documents are about. Two patients are never one case."""

from dataclasses import dataclass, field

from oncopinion.intake.fhir.elements import (
    SHAPE_ERRORS,
    as_list,
    codes,
    extensions,
    identifier_key,
)
from oncopinion.intake.fhir.record import (
    Record,
    Resource,
    named_identifier,
    relative_url,
    server_of,
)
from oncopinion.intake.vocabulary import SEXES
from oncopinion.platform.errors import (
    MalformedDocumentError,
    MultiplePatientsError,
    NoPatientDataError,
)
from oncopinion.v1 import case_pb2 as pb

_CLINICAL = ("Observation", "DiagnosticReport", "Condition", "Specimen", "Procedure")
_WEAK_FACTS = ("given name", "server")


@dataclass
class _Identity:
    """`keys` can show that two mentions are one person; `facts` can show that they are not."""

    keys: set[str]
    facts: dict[str, set[str]] = field(default_factory=dict)

    def absorb(self, other: "_Identity") -> bool:
        shared = self.keys & other.keys
        # An identifier outweighs a nickname or a second server; a mere resource id does not.
        excused = _WEAK_FACTS if any("|" in key for key in shared) else ()
        if not shared or any(
            name not in excused and values.isdisjoint(self.facts.get(name, values))
            for name, values in other.facts.items()
        ):
            return False
        self.keys |= other.keys
        self.facts |= other.facts
        return True


def read_patient(record: Record) -> tuple[pb.Patient, set[str]]:
    """With the birth date, which gives ages and is compared with that of any images."""
    patients = record.by_type["Patient"]
    if not patients and not any(record.by_type[kind] for kind in _CLINICAL):
        raise NoPatientDataError(
            "the documents hold no patient data: no Patient, " + ", ".join(_CLINICAL)
        )
    try:
        identities = [_identity(patient) for patient in patients] + _subjects(record)
        sex = _sex(record, patients)
    except SHAPE_ERRORS:
        raise MalformedDocumentError(
            "a Patient is not valid FHIR R4, so the patient cannot be identified"
        ) from None
    if not identities:
        return pb.Patient(), set()
    person, *others = identities
    while others:
        unmatched = [other for other in others if not person.absorb(other)]
        if len(unmatched) == len(others):
            raise MultiplePatientsError(
                "the documents are about more than one patient; send one patient in each request, "
                "with every subject referring to the same Patient, or name one of an export"
            )
        others = unmatched
    ids = sorted(key for key in person.keys if "|" not in key)
    patient = pb.Patient(
        id=ids[0].removeprefix("Patient/") if ids else "",
        identifiers=sorted(key for key in person.keys if "|" in key),
        sex=sex,
        in_fhir=len(ids) == 1,
    )
    return patient, person.facts.get("birth date") or person.facts.get("born", set())


def _identity(resource: Resource) -> _Identity:
    patient = resource.body
    identity = _Identity({f"Patient/{patient['id']}"} if patient.get("id") else set())
    for identifier in as_list(patient.get("identifier")):
        if value := identifier.get("value"):
            identity.keys.add(identifier_key(identifier))
            identity.facts.setdefault(f"{identifier.get('system')}|", set()).add(str(value))
    if born := patient.get("birthDate"):
        identity.facts["birth year"] = {born[:4]}
        identity.facts["birth date" if len(born) >= len("2000-01-01") else "born"] = {born[:10]}
    if (gender := str(patient.get("gender")).lower()) in SEXES:
        identity.facts["gender"] = {gender}
    if families := {n["family"].lower() for n in as_list(patient.get("name")) if n.get("family")}:
        identity.facts["family name"] = families
    if given := {g.lower() for n in as_list(patient.get("name")) for g in n.get("given") or ()}:
        identity.facts["given name"] = given
    if server := server_of(resource.url):
        identity.facts["server"] = {server}
    return identity


def _subjects(record: Record) -> list[_Identity]:
    """What references say of the patient, beyond pointing at a Patient that was sent."""
    found, invalid = {}, set()
    for resource in (
        one for kind in (*_CLINICAL, "ServiceRequest") for one in record.by_type[kind]
    ):
        try:
            if identity := _subject(record, resource):
                found[repr(identity)] = identity
        except SHAPE_ERRORS:
            record.leave_out(resource)
            invalid.add(resource)
    record.forget(invalid)
    return list(found.values())


def _subject(record: Record, resource: Resource) -> _Identity | None:
    if not (subject := resource.body.get("subject")):
        return None
    patient, identifier = record.resolve(resource, subject, "Patient"), named_identifier(subject)
    identity, url = _Identity(set()), subject.get("reference") or ""
    if identifier and identifier.get("value"):
        identity = _identity(Resource("Patient", {"identifier": identifier}, "", ""))
    if patient:
        return (
            _Identity(identity.keys | _identity(patient).keys, identity.facts)
            if identity.keys
            else None
        )
    if url and not (identifier and "?" in url):
        identity.keys.add(relative_url(url))
    if server := server_of(url):
        identity.facts["server"] = {server}
    return identity if identity.keys else None


def _sex(record: Record, patients: list[Resource]) -> pb.Sex.ValueType:
    at_birth = [
        code
        for patient in patients
        for extension in extensions(patient.body, "birthsex")
        for code in (extension.get("valueCode"), *codes(extension.get("valueCodeableConcept")))
    ]
    for recorded in (at_birth, [patient.body.get("gender") for patient in patients]):
        sexes = {SEXES[code.lower()] for code in recorded if code and code.lower() in SEXES}
        if len(sexes) == 1:
            return sexes.pop()
        if sexes:
            record.note(pb.NOTE_KIND_CONFLICT, patients[0], "two sexes are recorded; none is used")
            break
    return pb.SEX_UNSPECIFIED
