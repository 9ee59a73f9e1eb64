"""An export of several patients, narrowed to the one that the request names."""

from collections import Counter

from oncopinion.intake.fhir.elements import SHAPE_ERRORS, as_list, identifier_key
from oncopinion.intake.fhir.record import Record, Resource
from oncopinion.intake.formats import FETCHED_RECORD
from oncopinion.intake.linking import goes_by
from oncopinion.v1 import case_pb2 as pb


def narrow(record: Record, named: str, tables: set[str]) -> None:
    """`tables` are the NDJSON documents. Any other that is of one patient is left to be checked."""
    patients = [patient for patient in record.by_type["Patient"] if not patient.container]
    exports = {name for name, count in Counter(p.document for p in patients).items() if count > 1}
    chosen = [patient for patient in patients if _is_named(patient, named)]
    if not (exports - {FETCHED_RECORD} and chosen) or len(chosen) == len(patients):
        return
    exports = (exports | tables) - {FETCHED_RECORD}
    others, unowned = set(), 0
    for resource in (r for own in list(record.by_type.values()) for r in own):
        top = resource.container or resource
        if top.document not in exports or top in chosen:
            continue
        owned = _is_about(record, top, chosen)
        unowned += owned is None and top.type in ("Observation", "DiagnosticReport", "Condition")
        if not owned:
            others.add(resource)
    record.forget(others)
    message = f"{len(patients) - len(chosen)} other patient(s) of the export"
    record.note(pb.NOTE_KIND_LEFT_OUT, None, message)
    if unowned:
        record.lost_observation = True
        record.note(pb.NOTE_KIND_LEFT_OUT, None, f"{unowned} result(s) that name no known patient")


def _is_named(patient: Resource, named: str) -> bool:
    try:
        keys = [*map(identifier_key, as_list(patient.body.get("identifier")))]
        return goes_by(pb.Patient(id=str(patient.body.get("id", "")), identifiers=keys), named)
    except SHAPE_ERRORS:
        return False


def _is_about(record: Record, resource: Resource, chosen: list[Resource]) -> bool | None:
    """None if it does not say."""
    try:
        if subject := resource.body.get("subject") or resource.body.get("patient"):
            patient = record.resolve(resource, subject, "Patient")
            # A plain id that no Patient has is another's. Anything else might be this one's.
            plain = subject.get("reference", "").startswith("Patient/")
            return patient in chosen if patient or plain else None
    except SHAPE_ERRORS:
        pass
    return None
