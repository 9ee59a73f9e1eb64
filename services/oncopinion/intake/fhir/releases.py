"""Other releases of FHIR than R4, told by what only they have."""

import re
from collections import Counter
from collections.abc import Sequence
from typing import TYPE_CHECKING

from oncopinion.intake.fhir.elements import SHAPE_ERRORS, Json, as_list
from oncopinion.platform.errors import UnsupportedDocumentError

if TYPE_CHECKING:
    from oncopinion.intake.fhir.record import Resource

_OWN_TYPES = {
    "DSTU2": "BodySite Conformance DiagnosticOrder MedicationOrder Order OrderResponse",
    "STU3 or earlier": "DeviceComponent ImagingManifest ProcedureRequest ReferralRequest Sequence",
    "R5": "DeviceUsage GenomicStudy ImagingSelection NutritionIntake RequestOrchestration",
}
_RELEASE_OF_TYPE = {kind: name for name, kinds in _OWN_TYPES.items() for kind in kinds.split()}
_IN_ADDRESS = re.compile(r"https?://.*/(DSTU2|STU3)/[A-Z]\w+/")
_SAMPLED = 50
_TELLING = ("Condition", "ImagingStudy", "Observation", "Patient", "Procedure", "ServiceRequest")


def require_r4(resources: Sequence["Resource"]) -> None:
    """Of one document. A few resources of an odd shape are only invalid."""
    kinds = {resource.type for resource in resources}
    found = [_RELEASE_OF_TYPE[kind] for kind in sorted(kinds & _RELEASE_OF_TYPE.keys())]
    found += [named[1] for r in resources[:_SAMPLED] if (named := _IN_ADDRESS.match(r.url))]
    if not found:
        telling = [resource for resource in resources[: 4 * _SAMPLED] if resource.type in _TELLING]
        votes = Counter(filter(None, map(_release, telling)))
        found = [votes.most_common()[0][0]] if 2 * votes.total() > len(telling) else []
    if found:
        raise UnsupportedDocumentError(
            f"{resources[0].document} is FHIR {found[0]}, and only R4 is read"
        )


def _release(resource: "Resource") -> str | None:
    body, kind = resource.body, resource.type
    try:
        if kind == "Patient":
            families = [name.get("family") for name in as_list(body.get("name"))]
            return "DSTU2" if any(isinstance(family, list) for family in families) else None
        if kind == "Condition" and body.keys() & {"patient", "dateRecorded"}:
            return "DSTU2"
        if body.keys() & {"context", "related", "assertedDate", "notDone"} or (
            isinstance(body.get("clinicalStatus"), str) and "subject" in body
        ):
            return "STU3 or earlier"
        return "R5" if kind != "Observation" and _is_r5(body) else None
    except SHAPE_ERRORS:
        return None


def _is_r5(body: Json) -> bool:
    modalities = [series.get("modality", {}) for series in as_list(body.get("series"))]
    return (
        "concept" in body.get("code", {})
        or any(reason.keys() & {"concept", "reference"} for reason in as_list(body.get("reason")))
        or any("coding" in modality for modality in modalities)
    )
