"""A Case written as the FHIR bundle that a laboratory would send, for validation."""

from typing import Any

import orjson

from oncopinion.v1 import case_pb2 as pb

Json = dict[str, Any]

_LOINC, _SO, _HGVS = "http://loinc.org", "http://sequenceontology.org", "http://varnomen.hgvs.org"
_TBD = "http://hl7.org/fhir/uv/genomics-reporting/CodeSystem/tbd-codes-cs"
_EXTENSION = "http://hl7.org/fhir/uv/genomics-reporting/StructureDefinition/genomic-study-analysis-"
_CONSEQUENCES = {
    pb.CONSEQUENCE_MISSENSE: "SO:0001583",
    pb.CONSEQUENCE_STOP_GAINED: "SO:0001587",
    pb.CONSEQUENCE_FRAMESHIFT: "SO:0001589",
    pb.CONSEQUENCE_SPLICE_SITE: "SO:0001629",
    pb.CONSEQUENCE_INFRAME_INDEL: "SO:0001820",
    pb.CONSEQUENCE_START_LOST: "SO:0002012",
    pb.CONSEQUENCE_STOP_LOST: "SO:0001578",
    pb.CONSEQUENCE_PROMOTER: "SO:0001631",
    pb.CONSEQUENCE_SYNONYMOUS: "SO:0001819",
    pb.CONSEQUENCE_NON_CODING: "SO:0001627",
}
_KINDS = {
    pb.VARIANT_KIND_COPY_NUMBER_GAIN: "SO:0001742",
    pb.VARIANT_KIND_COPY_NUMBER_LOSS: "SO:0001743",
    pb.VARIANT_KIND_FUSION: "SO:0001565",
}
# Cohorts give levels and not counts; these counts stand for the levels.
_COPIES = {pb.COPY_NUMBER_LEVEL_AMPLIFICATION: 8, pb.COPY_NUMBER_LEVEL_DEEP_DELETION: 0}
_CHANGE_TYPES = {
    pb.CHANGE_TYPE_SMALL_VARIANT: "SO:0001483",
    pb.CHANGE_TYPE_COPY_NUMBER: "SO:0001019",
    pb.CHANGE_TYPE_FUSION: "SO:0001565",
}
_SEXES = {pb.SEX_FEMALE: "female", pb.SEX_MALE: "male"}


def write_report(case: pb.Case) -> bytes:
    subject = {"subject": {"reference": f"Patient/{case.patient.id}"}}
    tumor = _concept("http://terminology.hl7.org/CodeSystem/v2-0487", "TUMOR")
    observations = [_variant(variant) for variant in case.variants]
    resources: list[Json] = [
        {"resourceType": "Specimen", "id": "tumor", "type": tumor},
        {
            "resourceType": "DiagnosticReport",
            "id": "report",
            "status": "final",
            "code": _concept(_LOINC, "51969-4"),
            "specimen": [{"reference": "Specimen/tumor"}],
        }
        | _unless_empty(
            result=[{"reference": f"Observation/v{n}"} for n in range(len(observations))]
        ),
        *(observation | {"id": f"v{n}"} for n, observation in enumerate(observations)),
        *(_analysis(region) for region in case.studied),
    ]
    patient = {"resourceType": "Patient", "id": case.patient.id}
    patient |= _unless_empty(gender=_SEXES.get(case.patient.sex))
    entries = [{"resource": patient}, *({"resource": resource | subject} for resource in resources)]
    return orjson.dumps({"resourceType": "Bundle", "type": "collection", "entry": entries})


def _unless_empty(**elements: Any) -> Json:
    return {name: value for name, value in elements.items() if value}


def _concept(system: str, code: str) -> Json:
    return {"coding": [{"system": system, "code": code}]}


def _gene(symbol: str) -> Json:
    return {"coding": [{"system": "http://www.genenames.org", "display": symbol}]}


def _variant(variant: pb.Variant) -> Json:
    components = []

    def add(code: str, system: str = _LOINC, **value: Any) -> None:
        components.append({"code": _concept(system, code), **value})

    for gene in filter(None, (variant.gene, variant.partner)):
        add("48018-6", valueCodeableConcept=_gene(gene))
    if variant.origin == pb.VARIANT_ORIGIN_SOMATIC:
        add("48002-0", valueCodeableConcept=_concept(_LOINC, "LA6684-0"))
    if kind := _KINDS.get(variant.kind):
        add("48019-4", valueCodeableConcept=_concept(_SO, kind))
    if variant.copy_number_level:
        add("82155-3", valueQuantity={"value": _COPIES[variant.copy_number_level]})
    if consequence := _CONSEQUENCES.get(variant.consequence):
        add("molecular-consequence", _TBD, valueCodeableConcept=_concept(_SO, consequence))
    if variant.protein_change:
        add("48005-3", valueCodeableConcept=_concept(_HGVS, f"p.{variant.protein_change}"))
    for code, allele in (
        ("69547-8", variant.reference_allele),
        ("69551-0", variant.alternate_allele),
    ):
        if allele:
            add(code, valueString=allele)
    if variant.HasField("vaf"):
        add("81258-6", valueQuantity={"value": variant.vaf})
    return {
        "resourceType": "Observation",
        "status": "final",
        "code": _concept(_LOINC, "69548-6"),
        "valueCodeableConcept": _concept(_LOINC, "LA9633-4"),
        "component": components,
    }


def _analysis(region: pb.StudiedRegion) -> Json:
    """mCODE's region studied, or a version 3 analysis where kinds of change must be stated."""
    if not region.change_types:
        genes = [
            {"code": _concept(_LOINC, "48018-6"), "valueCodeableConcept": _gene(g)}
            for g in region.genes
        ]
        code = _concept(_LOINC, "53041-0")
        return {"resourceType": "Observation", "status": "final", "code": code, "component": genes}
    studied = [{"url": "studied", "valueCodeableConcept": _gene(gene)} for gene in region.genes]
    kinds = [
        {
            "url": f"{_EXTENSION}change-type",
            "valueCodeableConcept": _concept(_SO, _CHANGE_TYPES[kind]),
        }
        for kind in region.change_types
    ]
    extensions = [{"url": f"{_EXTENSION}regions", "extension": studied}, *kinds]
    return {"resourceType": "Procedure", "status": "completed", "extension": extensions}
