"""An audit record as a FHIR R4 AuditEvent."""

from typing import Any

import orjson

from oncopinion.platform import actions
from oncopinion.platform.auth import PRODUCT
from oncopinion.v1.audit_pb2 import AuditRecord

_DICOM = "http://dicom.nema.org/resources/ontology/DCM"
_TERMS = "http://terminology.hl7.org/CodeSystem"
_OURS = "urn:oncopinion"

_TYPES = {
    "opinion": ("110110", "Patient Record"),
    "case": ("110110", "Patient Record"),
    "call": ("110113", "Security Alert"),
    "audit": ("110101", "Audit Log Used"),
    actions.CASE_EXPORTED: ("110106", "Export"),
    actions.CASE_FETCHED: ("110107", "Import"),
    actions.CALL_REFUSED: ("110100", "Application Activity"),
    actions.MODEL_FLAGGED: ("110113", "Security Alert"),
}
_CODES = {
    actions.OPINION_GIVEN: "C",
    actions.OPINION_ERASED: "D",
    actions.OPINION_READ: "R",
    actions.OPINION_REPEATED: "R",
    actions.CASE_FETCHED: "R",
}
_MINOR_FAILURE = "4"


def audit_event(record: AuditRecord, log: str) -> str:
    group, position = record.action.partition(".")[0], record.receipt.sequence
    code, display = _TYPES.get(record.action) or _TYPES.get(
        group, ("110100", "Application Activity")
    )
    failed = group == "call" or record.action == actions.MODEL_REJECTED
    agents: list[dict[str, Any]] = [
        {"who": _reference("actor", record.actor), "requestor": record.actor != PRODUCT.actor}
    ]
    if record.organization:
        agents.append({"who": _reference("organization", record.organization), "requestor": False})
    details = {"hash": record.receipt.hash, "method": record.method, "count": record.count}
    itself = _entity(f"record:{log}", str(position), "2") | {
        "detail": [{"type": k, "valueString": str(v)} for k, v in details.items() if v]
    }
    patient = {"role": {"system": f"{_TERMS}/object-role", "code": "1", "display": "Patient"}}
    resource = {
        "resourceType": "AuditEvent",
        "id": f"{log}-{position}",
        "type": {"system": _DICOM, "code": code, "display": display},
        "subtype": [{"system": f"{_OURS}:action", "code": record.action}],
        "action": _CODES.get(record.action, "E"),
        "recorded": record.time.ToJsonString(),
        "outcome": _MINOR_FAILURE if failed else "0",
        **({"outcomeDesc": record.reason} if record.reason else {}),
        "agent": agents,
        "source": {"observer": _reference("log", log) | {"display": "Oncopinion"}},
        "entity": [
            itself,
            *([_entity("opinion", record.opinion, "2")] if record.opinion else []),
            *(_entity(f"pseudonym:{log}", name, "1") | patient for name in record.patients),
            *(
                _entity("model", model.digest or model.name, "2")
                | {"name": f"{model.name} {model.version}".strip()}
                for model in record.models
            ),
        ],
    }
    return orjson.dumps(resource).decode()


def _reference(kind: str, value: str) -> dict[str, Any]:
    return {"identifier": {"system": f"{_OURS}:{kind}", "value": value}}


def _entity(kind: str, value: str, code: str) -> dict[str, Any]:
    entity_type = {"system": f"{_TERMS}/audit-entity-type", "code": code}
    return {"what": _reference(kind, value), "type": entity_type}
