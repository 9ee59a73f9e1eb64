"""Variant Observations (LOINC 69548-6), as mCODE and Genomics Reporting write them."""

import math
import re
from collections.abc import Sequence

from oncopinion.intake import vocabulary
from oncopinion.intake.copy_number import Copies
from oncopinion.intake.fhir.elements import Json, codes, components, value_terms, words
from oncopinion.intake.fhir.genes import read_genes
from oncopinion.intake.fhir.record import GENETICS_EXTENSION, Record, Resource
from oncopinion.intake.findings import Noter, Stated, as_number, interpret
from oncopinion.v1 import case_pb2 as pb

VARIANT = "69548-6"
IMPLICATIONS = ("diagnostic-implication", "molecular-consequence")

_GENE, _FUSED_GENES, _CHANGE_TYPE, _NAME = "48018-6", "95123-6", "48019-4", "81252-9"
_PROTEIN, _CODING, _GENOMIC, _SIGNIFICANCE = "48005-3", "48004-6", "81290-9", "53037-8"
_EFFECTS = ("molecular-consequence", "feature-consequence", "functional-effect", "48006-1")
_FROM_IMPLICATIONS = (*_EFFECTS, _SIGNIFICANCE, _PROTEIN, _CODING)
_OLD_EXTENSIONS = {
    "Gene": _GENE,
    "GenomicSourceClass": "48002-0",
    "DNARegionName": "47999-8",
    "AminoAcidChange.Name": _PROTEIN,
    "AminoAcidChange.Type": "48006-1",
    "Variant.Name": _CODING,
    "Variant.Id": _NAME,
    "Variant.Type": _CHANGE_TYPE,
    "Allele.State": "53034-5",
    "CopyNumberEvent": _CHANGE_TYPE,
}
_GENE_FUSION = "SO:0001565"
_NOT_COPIES = re.compile("log|ratio|fold", re.IGNORECASE)


class _Fields:
    """A variant's components, joined by those of the Observations derived from it."""

    def __init__(self, observation: Json, derived: Sequence[Resource]) -> None:
        self.by_code = components(observation)
        for extension in observation.get("extension") or ():
            name = extension.get("url", "").rpartition(GENETICS_EXTENSION)[2]
            for part in extension.get("extension") or [extension]:
                key = name if part is extension else f"{name}.{part.get('url')}"
                if key in _OLD_EXTENSIONS:
                    self.by_code.setdefault(_OLD_EXTENSIONS[key], []).append(part)
        for implication in derived:
            for code, found in components(implication.body).items():
                if code in _FROM_IMPLICATIONS:
                    self.by_code.setdefault(code, []).extend(found)

    def terms(self, *wanted: str) -> list[str]:
        found = []
        for code in wanted:
            for component in self.by_code.get(code, ()):
                found += value_terms(component)
        return found

    def first(self, code: str) -> Json:
        return self.by_code[code][0] if code in self.by_code else {}


def read_variants(
    record: Record, resource: Resource, derived: Sequence[Resource]
) -> list[pb.Variant]:
    def note(kind: pb.NoteKind.ValueType, message: str) -> None:
        record.note(kind, resource, message)

    body = resource.body
    fields = _Fields(body, derived)
    interpretation = [t for c in body.get("interpretation") or () for t in codes(c) + words(c)]
    named = [read_genes(c) for code in (_GENE, _FUSED_GENES) for c in fields.by_code.get(code, ())]
    position = as_number(fields.first("81254-5").get("valueRange", {}).get("low", {}).get("value"))
    stated = Stated(
        genes=[gene for found, _ in named for gene in found],
        unknown_genes=[name for _, unknown in named for name in unknown],
        status=_status(body, fields, interpretation, note),
        origin=fields.terms("48002-0"),
        significance=fields.terms(_SIGNIFICANCE) or interpretation,
        effects=fields.terms(_CHANGE_TYPE, *_EFFECTS)
        + interpretation
        + [_GENE_FUSION] * (_FUSED_GENES in fields.by_code),
        names=fields.terms(_NAME, "47999-8") + words(body.get("valueCodeableConcept")),
        protein=fields.terms(_PROTEIN),
        coding=fields.terms(_CODING),
        genomic=fields.terms(_GENOMIC),
        alleles=("".join(fields.terms("69547-8")[:1]), "".join(fields.terms("69551-0")[:1])),
        position=int(position) if math.isfinite(position) else 0,
        sequences=fields.terms("51958-7", "48013-7"),
        vaf=_allele_fraction(fields.first("81258-6").get("valueQuantity")),
        copies=_copies(fields.first("82155-3")),
        zygosity=fields.terms("53034-5"),
    )
    return interpret(stated, note)


def _status(
    body: Json, fields: _Fields, interpretation: list[str], note: Noter
) -> pb.VariantStatus.ValueType:
    if "dataAbsentReason" in body:
        return pb.VARIANT_STATUS_NO_CALL
    if "low" in (term.lower() for term in fields.terms("variant-confidence-status")):
        note(pb.NOTE_KIND_CAUTION, "called with low confidence: not a finding")
        return pb.VARIANT_STATUS_INDETERMINATE
    if "valueBoolean" in body:
        return pb.VARIANT_STATUS_PRESENT if body["valueBoolean"] else pb.VARIANT_STATUS_ABSENT
    terms = value_terms(body)
    if status := vocabulary.STATUS.find(terms or interpretation):
        return status
    if not terms and fields.by_code.keys() & {_PROTEIN, _CODING, _GENOMIC, _CHANGE_TYPE, _NAME}:
        note(pb.NOTE_KIND_ASSUMED, "it has no value but names a change: present")
        return pb.VARIANT_STATUS_PRESENT
    note(pb.NOTE_KIND_CAUTION, "it says neither present nor absent")
    return pb.VARIANT_STATUS_INDETERMINATE


def _copies(component: Json) -> Copies | None:
    if not component:
        return None
    if span := component.get("valueRange"):
        return Copies(
            as_number(span.get("low", {}).get("value", 0)),
            as_number(span.get("high", {}).get("value", math.inf)),
        )
    quantity = component.get("valueQuantity") or {"value": component.get("valueInteger")}
    if _NOT_COPIES.search(str(quantity.get("unit"))):
        return Copies()
    value = as_number(quantity.get("value"))
    return {
        ">": Copies(least=math.nextafter(value, math.inf)),
        ">=": Copies(least=value),
        "<": Copies(most=value - 1 if value.is_integer() else math.nextafter(value, 0)),
        "<=": Copies(most=value),
    }.get(quantity.get("comparator", ""), Copies(value, value))


def _allele_fraction(quantity: Json | None) -> float | None:
    if not quantity or quantity.get("value") is None:
        return None
    value = as_number(quantity["value"])
    unit = f"{quantity.get('code')} {quantity.get('unit')}".lower()
    return round(value / 100, 10) if value > 1 or "%" in unit or "percent" in unit else value
