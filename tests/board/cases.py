"""Synthetic patients for the board's tests, and a small export in CIViC's format."""

import orjson

from oncopinion_models.lesions.phantoms import phantom
from tests import fhir
from tests.dicom import files, ultrasound

MARKUP = '<img src=x onerror="alert(1)"><!--actions-->[a](http://127.0.0.1:9/) **b** {{ 7*7 }}'
LUNG = (("KRAS", "G12C"), ("STK11", "E199*"), ("KEAP1", "G333C"), ("TP53", "V157F"))
COLON = (("APC", "R1450*"), ("APC", "R876*"), ("KRAS", "G13D"), ("TP53", "R175H"))
_COLUMNS = {
    "molecular_profile": "",
    "disease": "Melanoma",
    "therapies": "Drug A",
    "therapy_interaction_type": "",
    "evidence_type": "Predictive",
    "evidence_direction": "Supports",
    "evidence_level": "B",
    "significance": "Sensitivity/Response",
    "evidence_statement": "A synthetic statement.",
    "citation": "Synthetic",
    "evidence_status": "accepted",
    "evidence_id": "",
    "variant_origin": "Somatic",
    "last_review_date": "2026-01-02 00:00:00 UTC",
}


def export(*items, separator="\t"):
    """Each item is a profile, or the columns that differ."""
    rows = [
        _COLUMNS
        | {"evidence_id": str(number)}
        | (item if isinstance(item, dict) else {"molecular_profile": item})
        for number, item in enumerate(items, start=1)
    ]
    return "\n".join(
        separator.join(cells) for cells in (_COLUMNS, *map(dict.values, rows))
    ).encode()


def record(changes, *more, patient="p1", **report):
    variants = [fhir.variant(*change, id=f"v{number}") for number, change in enumerate(changes)]
    held = fhir.report([variant["id"] for variant in variants], id="r1", **report)
    text = orjson.dumps(fhir.bundle(held, *variants, *more, gender="female"))
    return text.replace(b'"p1"', orjson.dumps(patient)).replace(
        b"Patient/p1", f"Patient/{patient}".encode()
    )


def scan(seed=1, patient="p1"):
    image = ultrasound(phantom(seed, 512, lobed=seed % 2)[0])
    image.PatientID, image.PatientSex = patient, "F"
    return files(image)[0]


def marked_up():
    """Markup in every field whose text is kept."""
    person = fhir.patient(
        name=[{"family": MARKUP}], identifier=[{"system": "urn:mrn", "value": MARKUP}]
    )
    tissue = fhir.specimen(
        "s", {"text": f"Tumor tissue {MARKUP}"}, collection={"bodySite": {"text": MARKUP}}
    )
    diagnosis = fhir.condition({"text": f"Melanoma {MARKUP}"})
    odd = fhir.variant("EGFR", None, (fhir.CODING, f"c.1A>T{MARKUP}"), id=MARKUP[:20])
    return record([*LUNG, (MARKUP, "V600E")], person, tissue, diagnosis, odd)
