"""Variant Observations (LOINC 69548-6), as mCODE and Genomics Reporting write them."""

import math
import re
from collections.abc import Sequence

from oncopinion.intake import vocabulary
from oncopinion.intake.copy_number import Copies, call_copy_number
from oncopinion.intake.fhir.elements import Json, codes, components, value_terms, words
from oncopinion.intake.fhir.genes import read_genes, split_gene_names
from oncopinion.intake.fhir.record import Record, Resource
from oncopinion.intake.small_variants import describe_small_variant
from oncopinion.knowledge.genes import gene_names
from oncopinion.v1 import case_pb2 as pb

VARIANT = "69548-6"
IMPLICATIONS = ("diagnostic-implication", "molecular-consequence")

_GENE, _FUSED_GENES = "48018-6", "95123-6"
_CHANGE_TYPE, _NAME, _ZYGOSITY, _COPY_NUMBER = "48019-4", "81252-9", "53034-5", "82155-3"
_PROTEIN, _CODING, _GENOMIC = "48005-3", "48004-6", "81290-9"
_EFFECTS = ("molecular-consequence", "feature-consequence", "functional-effect", "48006-1")
_FROM_IMPLICATIONS = (*_EFFECTS, "53037-8", _PROTEIN, _CODING)
_LARGEST_SMALL_VARIANT = 1000
_NAMED_FUSION = re.compile(r"(\S{1,40})( fusion| rearrangement|$)", re.IGNORECASE)
_DATABASE_ID = re.compile(r"(rs|COS[MV]|[RV]CV|CA)?\d+")
_NOT_COPIES = re.compile("log|ratio|fold", re.IGNORECASE)
_NAMED_GENE = re.compile(r"\(([A-Za-z][\w-]+)\):|^([A-Za-z][\w-]+)[ :]")


class _Fields:
    """A variant's components, joined by those of the Observations derived from it."""

    def __init__(self, observation: Json, derived: Sequence[Resource]) -> None:
        self.by_code = components(observation)
        for implication in derived:
            for code, found in components(implication.body).items():
                if code in _FROM_IMPLICATIONS:
                    self.by_code.setdefault(code, []).extend(found)

    def terms(self, *wanted: str) -> list[str]:
        by_code = self.by_code
        return [
            t for code in wanted if code in by_code for c in by_code[code] for t in value_terms(c)
        ]

    def first(self, code: str) -> Json:
        return self.by_code[code][0] if code in self.by_code else {}


def read_variants(
    record: Record, resource: Resource, derived: Sequence[Resource]
) -> list[pb.Variant]:
    """One variant, or one for each gene where a result covers several."""
    body = resource.body
    fields = _Fields(body, derived)
    interpretation = [t for c in body.get("interpretation") or () for t in codes(c) + words(c)]
    names = fields.terms(_NAME, "47999-8") + words(body.get("valueCodeableConcept"))
    # Fields meant for HGVS also hold words: `amplification`, `exon 19 deletion`.
    names += [term for term in fields.terms(_PROTEIN, _CODING) if "." not in term]
    genes = _genes(record, resource, fields, names)
    effects = fields.terms(_CHANGE_TYPE, *_EFFECTS)
    described = effects + names + interpretation
    variant = pb.Variant(
        gene=genes[0] if genes else "",
        status=_status(record, resource, fields, interpretation),
        origin=vocabulary.ORIGIN.find(fields.terms("48002-0")) or pb.VARIANT_ORIGIN_NOT_STATED,
        significance=vocabulary.SIGNIFICANCE.find(fields.terms("53037-8") or interpretation)
        or pb.SIGNIFICANCE_UNSPECIFIED,
        consequence=vocabulary.CONSEQUENCE.find(effects)
        or vocabulary.CONSEQUENCE.find(names)
        or pb.CONSEQUENCE_UNSPECIFIED,
        vaf=_allele_fraction(record, resource, fields.first("81258-6").get("valueQuantity")),
    )
    length = describe_small_variant(
        variant,
        protein=fields.terms(_PROTEIN),
        coding=fields.terms(_CODING),
        genomic=fields.terms(_GENOMIC) or [name for name in names if name.startswith("NC_")],
        names=names,
        alleles=("".join(fields.terms("69547-8")[:1]), "".join(fields.terms("69551-0")[:1])),
        position=int(fields.first("81254-5").get("valueRange", {}).get("low", {}).get("value", 0)),
    )
    if variant.status == pb.VARIANT_STATUS_PRESENT and any(
        map(vocabulary.NEGATION.search, described)
    ):
        record.note(pb.NOTE_KIND_CONFLICT, resource, "it is marked present, but its words deny it")
        variant.status = pb.VARIANT_STATUS_INDETERMINATE
    shape = _shape(variant, fields, vocabulary.SHAPE.find(described), len(genes), length)
    if shape == "small":
        variant.kind = pb.VARIANT_KIND_SMALL_VARIANT
        return [variant]
    for field in ("consequence", "codon", "reference_allele", "alternate_allele"):
        variant.ClearField(field)
    if shape == "fusion":
        variant.kind = pb.VARIANT_KIND_FUSION
        variant.partner = genes[1] if len(genes) > 1 else ""
        return [variant]
    if shape == "any":
        variant.kind = pb.VARIANT_KIND_ANY
        if variant.status == pb.VARIANT_STATUS_PRESENT:
            record.note(pb.NOTE_KIND_CAUTION, resource, "its kind of change is not recognized")
    else:
        _set_copy_number(record, resource, variant, fields, shape, described)
    variants = [pb.Variant() for _ in genes[1:]]
    for copy, gene in zip(variants, genes[1:], strict=True):
        copy.CopyFrom(variant)
        copy.gene = gene
    return [variant, *variants]


def _genes(record: Record, resource: Resource, fields: _Fields, names: list[str]) -> list[str]:
    genes: list[str] = []
    for component in fields.by_code.get(_GENE, []):
        found, unknown = read_genes(component)
        genes += found
        for name in unknown[:1]:
            record.note(pb.NOTE_KIND_CAUTION, resource, f"HGNC has no single gene named {name!r}")
    for fusion in fields.terms(_FUSED_GENES)[:1]:
        genes += filter(None, map(gene_names().by_name, split_gene_names(fusion)))
    for fused in filter(None, map(_NAMED_FUSION.match, names)):
        pair = list(filter(None, map(gene_names().by_name, split_gene_names(fused[1]))))
        genes += pair if len(pair) == 2 and set(genes) <= set(pair) else ()
    if not genes and _GENE not in fields.by_code:
        for text in names + fields.terms(_CODING, _PROTEIN):
            if (named := _NAMED_GENE.search(text)) and (
                gene := gene_names().by_name(named[1] or named[2])
            ):
                return [gene]
        record.note(pb.NOTE_KIND_CAUTION, resource, "the variant names no gene")
    return list(dict.fromkeys(genes))


def _status(
    record: Record, resource: Resource, fields: _Fields, interpretation: list[str]
) -> pb.VariantStatus.ValueType:
    body = resource.body
    if "dataAbsentReason" in body:
        return pb.VARIANT_STATUS_NO_CALL
    if "low" in (term.lower() for term in fields.terms("variant-confidence-status")):
        record.note(pb.NOTE_KIND_CAUTION, resource, "called with low confidence: not a finding")
        return pb.VARIANT_STATUS_INDETERMINATE
    if "valueBoolean" in body:
        return pb.VARIANT_STATUS_PRESENT if body["valueBoolean"] else pb.VARIANT_STATUS_ABSENT
    terms = value_terms(body)
    if status := vocabulary.STATUS.find(terms or interpretation):
        return status
    if not terms and fields.by_code.keys() & {_PROTEIN, _CODING, _GENOMIC, _CHANGE_TYPE, _NAME}:
        record.note(pb.NOTE_KIND_ASSUMED, resource, "it has no value but names a change: present")
        return pb.VARIANT_STATUS_PRESENT
    record.note(pb.NOTE_KIND_CAUTION, resource, "it says neither present nor absent")
    return pb.VARIANT_STATUS_INDETERMINATE


def _shape(
    variant: pb.Variant, fields: _Fields, stated: str | None, genes: int, length: int
) -> str:
    """`small`, `fusion`, `any`, or a copy-number change: `gain`, `loss` or `copy number`."""
    if stated == "fusion" or _FUSED_GENES in fields.by_code:
        return "fusion"
    in_protein = bool(variant.protein_change or variant.consequence)
    has_bases = any(term.isalpha() and term != "N" for term in fields.terms("69547-8", "69551-0"))
    named_by_id = any(map(_DATABASE_ID.fullmatch, fields.terms(_NAME)))
    counted = _COPY_NUMBER in fields.by_code
    if stated in ("deletion", "duplication"):
        is_short = 0 < length <= _LARGEST_SMALL_VARIANT if length else has_bases or named_by_id
        if variant.protein_change or (not counted and (is_short or (in_protein and not length))):
            return "small"
        return "loss" if stated == "deletion" else "gain"
    if stated and not variant.protein_change:
        return stated
    if counted and not (in_protein or variant.alternate_allele):
        return "copy number"
    in_sequence = has_bases or variant.coding_change or variant.genomic_change.startswith("NC_")
    present = variant.status == pb.VARIANT_STATUS_PRESENT
    if genes == 2 and present and not (in_protein or (in_sequence and (length or has_bases))):
        return "fusion"
    return "small" if in_protein or length or has_bases or named_by_id else "any"


def _set_copy_number(
    record: Record,
    resource: Resource,
    variant: pb.Variant,
    fields: _Fields,
    shape: str,
    described: list[str],
) -> None:
    copies = _copies(fields.first(_COPY_NUMBER))
    if copies.least == copies.most:
        variant.copy_number = copies.least
    zygosity = fields.terms(_ZYGOSITY) if shape == "loss" else []
    height = vocabulary.COPY_NUMBER_HEIGHT.find(
        [term for term in described if not term.startswith("SO:")] + zygosity
    ) or vocabulary.COPY_NUMBER_HEIGHT.find(described)
    variant.kind, variant.copy_number_level, conflict = call_copy_number(shape, height, copies)
    if conflict:
        record.note(pb.NOTE_KIND_CONFLICT, resource, conflict)


def _copies(component: Json) -> Copies:
    if span := component.get("valueRange"):
        copies = Copies(
            float(span.get("low", {}).get("value", 0)),
            float(span.get("high", {}).get("value", math.inf)),
        )
    else:
        quantity = component.get("valueQuantity") or {"value": component.get("valueInteger")}
        if quantity.get("value") is None or _NOT_COPIES.search(str(quantity.get("unit"))):
            return Copies()
        value = float(quantity["value"])
        copies = {
            ">": Copies(least=math.nextafter(value, math.inf)),
            ">=": Copies(least=value),
            "<": Copies(most=value - 1 if value.is_integer() else math.nextafter(value, 0)),
            "<=": Copies(most=value),
        }.get(quantity.get("comparator", ""), Copies(value, value))
    # A negative number is a log ratio, not a count.
    return copies if 0 <= copies.least <= copies.most else Copies()


def _allele_fraction(record: Record, resource: Resource, quantity: Json | None) -> float | None:
    if not quantity or quantity.get("value") is None:
        return None
    value = float(quantity["value"])
    unit = f"{quantity.get('code')} {quantity.get('unit')}".lower()
    if value > 1 or "%" in unit or "percent" in unit:
        value = round(value / 100, 10)
    if 0 <= value <= 1:
        return value
    record.note(pb.NOTE_KIND_LEFT_OUT, resource, "its allele fraction is not between 0 and 100%")
    return None
