"""A release of CIViC, indexed for matching."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from oncopinion.knowledge.cancer_types import classify_diagnosis, diagnoses_of_the_test
from oncopinion.knowledge.civic.profiles import DOUBTED, Findings, Met, read_profile, terms_of
from oncopinion.knowledge.civic.readings import reading_of
from oncopinion.knowledge.civic.terms import CODON, GENE, Term
from oncopinion.knowledge.naming import name_variant
from oncopinion.v1 import case_pb2
from oncopinion.v1 import evidence_pb2 as pb

_LISTED = 500
_OTHER_ORIGIN = {
    "Somatic": case_pb2.VARIANT_ORIGIN_GERMLINE,
    "Rare Germline": case_pb2.VARIANT_ORIGIN_SOMATIC,
    "Common Germline": case_pb2.VARIANT_ORIGIN_SOMATIC,
}
# Beside those whose loss CIViC names.
_SUPPRESSORS = {
    "APC",
    "ATM",
    "BRIP1",
    "KEAP1",
    "PALB2",
    "PBRM1",
    "PTCH1",
    "RAD51C",
    "RAD51D",
    "TSC2",
}
_SOLID = ("solid tumor", "solid tumors, advanced")
# Cancer types that hold too many diseases for two of them to be called the same.
_LOOSE = ("Sarcoma", "Non-Melanoma Skin Cancer", "Other ")


class _Item(NamedTuple):
    message: pb.EvidenceItem
    types: frozenset[str]
    is_blood: bool


class _Found(NamedTuple):
    met: Met
    relation: pb.DiseaseRelation.ValueType
    item: pb.EvidenceItem


class Release:
    def __init__(self, name: str, digest: str, rows: Sequence[Mapping[str, str]]) -> None:
        self.name, self.digest = name, digest
        self.statements = {int(row["evidence_id"]): row["evidence_statement"] for row in rows}
        self._profiles = {
            text: read_profile(text) for text in {r["molecular_profile"] for r in rows}
        }
        # By gene, then by profile and the origin that cannot meet it.
        self._items: dict[str, dict[tuple[str, int], list[_Item]]] = defaultdict(dict)
        self._tumor_terms: dict[str, set[Term]] = defaultdict(set)
        for row in rows:
            text, item = row["molecular_profile"], _item(row)
            terms = [*terms_of(self._profiles[text])]
            for gene in {term.gene for term in terms}:
                key = text, _OTHER_ORIGIN.get(row["variant_origin"], -1)
                self._items[gene].setdefault(key, []).append(item)
            if (row["variant_origin"], row["evidence_direction"]) == (
                "Somatic",
                "Supports",
            ) and " AND " not in text:
                for term in terms:
                    self._tumor_terms[term.gene].add(term)
        every_term = (term for profile in self._profiles.values() for term in terms_of(profile))
        self._suppressors = {term.gene for term in every_term if term.is_loss} | _SUPPRESSORS

    @property
    def usable(self) -> int:
        """How many items have a term that a case can meet."""
        groups = (items for by_profile in self._items.values() for items in by_profile.values())
        return len({item.message.id for items in groups for item in items})

    def match(self, case: case_pb2.Case) -> pb.Evidence:
        findings = Findings(case)
        genes = findings.by_gene.keys() & self._items.keys()
        findings.suppressors = self._suppressors
        findings.known_changes = {
            n for gene in genes for n in findings.by_gene[gene] if self._is_known(case.variants[n])
        }
        diagnoses, found = diagnoses_of_the_test(case), []
        candidates = {key: items for gene in genes for key, items in self._items[gene].items()}
        for (text, excluded), items in candidates.items():
            met = findings.truth(self._profiles[text], excluded)
            if isinstance(met, Met) and met.variants:
                found += [_Found(met, _relation(item, diagnoses), item.message) for item in items]
        # The cut must not fall on the patient's own disease.
        found.sort(key=lambda one: (one.relation, one.item.level, one.met.match, one.item.id))
        evidence = pb.Evidence(release=self.name, digest=self.digest, more=len(found[_LISTED:]))
        resisting = {
            n
            for one in found
            if one.met.match < GENE and _says(one.item, "Resistance")
            for n in one.met.variants
        }
        names = {
            n: _named(case.variants[n]) for n in {n for one in found for n in one.met.variants}
        }
        for met, relation, message in sorted(found[:_LISTED], key=lambda one: one.met.match):
            item = evidence.items.add(
                match=met.match,
                relation=relation,
                alterations=[names[n] for n in sorted(met.variants)],
            )
            item.MergeFrom(message)
            if met.assumes_fusion:
                item.reading += ", with a fusion that is not among the findings"
            if (
                met.match == GENE
                and met.variants <= resisting
                and _says(item, "Sensitivity/Response")
            ):
                item.reading += ", though this very change has evidence of resistance to a therapy"
        return evidence

    def _is_known(self, variant: case_pb2.Variant) -> bool:
        return variant.kind == case_pb2.VARIANT_KIND_SMALL_VARIANT and any(
            term.kind == case_pb2.CHANGE_TYPE_SMALL_VARIANT
            and not term.of_harmful_only
            and (match := term.fit(variant))
            and (match <= CODON or variant.consequence == case_pb2.CONSEQUENCE_INFRAME_INDEL)
            for term in self._tumor_terms.get(variant.gene, ())
        )


def _says(item: pb.EvidenceItem, significance: str) -> bool:
    return (item.direction, item.significance) == ("Supports", significance)


def _named(variant: case_pb2.Variant) -> str:
    doubt = " (uncertain or benign, says the laboratory)" * (variant.significance in DOUBTED)
    return name_variant(variant) + doubt


def _item(row: Mapping[str, str]) -> _Item:
    source = f"{row['source_type']} {row['citation_id']}".strip()
    message = pb.EvidenceItem(
        id=int(row["evidence_id"]),
        profile=row["molecular_profile"],
        disease=row["disease"],
        level=row["evidence_level"],
        type=row["evidence_type"],
        direction=row["evidence_direction"],
        significance=row["significance"],
        reading=reading_of(row),
        citation=f"{row['citation']} ({source})" if source else row["citation"],
        origin=row["variant_origin"],
        flagged=row["is_flagged"].lower() == "true",
    )
    kind = classify_diagnosis((), (row["disease"],))
    is_blood = bool(kind and kind.category == case_pb2.DIAGNOSIS_CATEGORY_BLOOD_CANCER)
    return _Item(message, frozenset(kind.types if kind else ()), is_blood)


def _relation(item: _Item, diagnoses: Sequence[case_pb2.Diagnosis]) -> pb.DiseaseRelation.ValueType:
    disease = item.message.disease.casefold()
    of_blood = [d.category == case_pb2.DIAGNOSIS_CATEGORY_BLOOD_CANCER for d in diagnoses]
    if disease == "cancer" or (disease in _SOLID and not any(of_blood)):
        return pb.DISEASE_RELATION_ANY
    relations = []
    for diagnosis, is_blood in zip(diagnoses, of_blood, strict=True):
        types = set(diagnosis.cancer_types)
        if disease == diagnosis.display.casefold().removesuffix(" (disorder)").replace(
            "myelogenous", "myeloid"
        ):
            return pb.DISEASE_RELATION_SAME
        if types and types <= item.types and not any(name.startswith(_LOOSE) for name in types):
            return pb.DISEASE_RELATION_SAME
        comparable = (types or is_blood) and (item.types or item.is_blood or disease in _SOLID)
        apart = comparable and not (types & item.types or (is_blood and item.is_blood))
        relations.append(pb.DISEASE_RELATION_OTHER if apart else pb.DISEASE_RELATION_NOT_COMPARED)
    return min(relations, default=pb.DISEASE_RELATION_NOT_COMPARED)
