"""The terms of CIViC's profiles, such as `BRAF V600E`, as tests of one variant."""

import re
import tomllib
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import NamedTuple, TypeAlias

from oncopinion.knowledge.genes import gene_names
from oncopinion.knowledge.hgvs import parse_protein_change
from oncopinion.v1 import case_pb2 as pb
from oncopinion.v1 import evidence_pb2

Match: TypeAlias = evidence_pb2.EvidenceMatch.ValueType
Fit = Callable[[pb.Variant], Match | None]

EXACT, CODON = evidence_pb2.EVIDENCE_MATCH_EXACT, evidence_pb2.EVIDENCE_MATCH_CODON
CATEGORY, GENE = evidence_pb2.EVIDENCE_MATCH_CATEGORY, evidence_pb2.EVIDENCE_MATCH_GENE
TRUNCATING = (
    pb.CONSEQUENCE_STOP_GAINED,
    pb.CONSEQUENCE_FRAMESHIFT,
    pb.CONSEQUENCE_SPLICE_SITE,
    pb.CONSEQUENCE_START_LOST,
)
PATHOGENIC = (pb.SIGNIFICANCE_PATHOGENIC, pb.SIGNIFICANCE_LIKELY_PATHOGENIC)

_CHANGING = (*TRUNCATING, pb.CONSEQUENCE_MISSENSE, pb.CONSEQUENCE_INFRAME_INDEL)
_FUSION = re.compile(r"(\S+)::(\S+) fusion", re.IGNORECASE)
_CODING = re.compile(r"c\.[-*\d]\S*?(?=\)|\s|$)")
_PROTEIN = re.compile(
    r"[A-Z*]\d+([A-Z*=]|(_[A-Z]\d+)?(delins|del|ins|dup)[A-Z]*|[A-Z]?fs(\*|X|Ter)?\d*)",
    re.IGNORECASE,
)
_TERT_PROMOTER = {"C228T": "c.-124C>T", "C250T": "c.-146C>T"}
_TERT_HOTSPOTS = re.compile(r"c\.1?-(57|124|125|138|139|146)(?!\d)")
_CODING_RANGE = re.compile(r"c\.(\d+)([-+]\d+)?(?:_(\d+)([-+]\d+)?)?")
# Its first and last base, on each of the two transcripts in use.
_MET_EXON_14 = (2888, 3028), (2942, 3082)
# Histones are usually numbered without their first residue.
_HISTONE = re.compile(r"(K27|G34|K36)([A-Z]?)")


class Term(NamedTuple):
    gene: str
    kind: pb.ChangeType.ValueType  # A term never fits another kind of change.
    fit: Fit
    partner: str = ""
    of_harmful_only: bool = False  # It is too broad for a change of unknown effect.
    is_loss: bool = False
    wild_type: bool = False  # It holds if `fit` finds nothing.


def read_term(text: str) -> Term | None:
    """None for what a Case cannot say, such as expression or a fusion's breakpoint."""
    known = gene_names().by_name
    if fusion := _FUSION.fullmatch(text):
        named = [name for name in fusion.groups() if name not in ("v", "?")]
        genes = [gene for gene in map(known, named) if gene]
        return _fusion(*genes) if genes and len(genes) == len(named) else None
    symbol, _, change = text.partition(" ")
    if not (gene := known(symbol)):
        return None
    change = change.removeprefix(f"{symbol} ").strip()
    return _class_of_changes(gene, change.lower()) or _small_variant(gene, change)


def _small(gene: str, match: Match, test: Callable[[pb.Variant], object], **marks: bool) -> Term:
    return Term(
        gene, pb.CHANGE_TYPE_SMALL_VARIANT, lambda v: match if test(v) else None, "", **marks
    )


def _fusion(gene: str, partner: str | None = None) -> Term:
    def fit(variant: pb.Variant) -> Match | None:
        if not partner:
            return CATEGORY
        return EXACT if {gene, partner} == {variant.gene, variant.partner} else None

    return Term(gene, pb.CHANGE_TYPE_FUSION, fit, partner=partner or "")


def _copy_number(gene: str, level: int, match: Match, *, is_loss: bool = False) -> Term:
    def fit(variant: pb.Variant) -> Match | None:
        return match if variant.copy_number_level == level else None

    return Term(gene, pb.CHANGE_TYPE_COPY_NUMBER, fit, is_loss=is_loss)


def _class_of_changes(gene: str, words: str) -> Term | None:
    match words:
        case "mutation":
            return _small(gene, GENE, lambda v: v.consequence in _CHANGING, of_harmful_only=True)
        case "wildtype":
            return _small(gene, GENE, lambda v: v.consequence in _CHANGING, wild_type=True)
        case "amplification":
            return _copy_number(gene, pb.COPY_NUMBER_LEVEL_AMPLIFICATION, EXACT)
        case "deletion" | "loss":  # CIViC's "loss" also covers loss of the protein.
            match = EXACT if words == "deletion" else CATEGORY
            return _copy_number(gene, pb.COPY_NUMBER_LEVEL_DEEP_DELETION, match, is_loss=True)
        case "fusion" | "rearrangement" | "rearrangements" | "translocation":
            return _fusion(gene)
        case "loss-of-function" | "inactivating mutation" | "deleterious mutation":
            return _small(gene, CATEGORY, _is_inactivating, is_loss=True)
        case "truncating mutation" | "truncation":
            return _small(gene, CATEGORY, lambda v: v.consequence in TRUNCATING[:2], is_loss=True)
        case "frameshift" | "frameshift truncation":
            return _small(gene, CATEGORY, lambda v: v.consequence == TRUNCATING[1], is_loss=True)
        case "promoter mutation":
            return _small(gene, CATEGORY, _is_promoter_mutation)
        case "exon 14 skipping mutation" if gene == "MET":
            return _small(gene, CATEGORY, _skips_exon_14)
    if exon := re.fullmatch(r"exon (\d+) (mutation|del|deletion|insertion)", words):
        return _in_exon(gene, *exon.groups())
    return None


def _is_inactivating(variant: pb.Variant) -> bool:
    harmful = variant.significance in PATHOGENIC and variant.consequence in _CHANGING
    return harmful or variant.consequence in TRUNCATING


def _is_promoter_mutation(variant: pb.Variant) -> bool:
    """The promoter of TERT has common polymorphisms too."""
    named = variant.gene == "TERT" and variant.coding_change
    return variant.consequence == pb.CONSEQUENCE_PROMOTER and (
        not named or bool(_TERT_HOTSPOTS.match(named))
    )


def _skips_exon_14(variant: pb.Variant) -> bool:
    """It touches the 30 bases before the exon, its last base, or the 5 after."""
    if re.fullmatch(r"\D*(963|1009|1010)\D*splice.*|D(1010|1028)[HNY]", variant.protein_change):
        return True
    if not (found := _CODING_RANGE.match(variant.coding_change)):
        return False
    start = int(found[1]), int(found[2] or 0)
    end = (int(found[3]), int(found[4] or 0)) if found[3] else start
    return any(
        start <= high and end >= low
        for first, last in _MET_EXON_14
        for low, high in (
            ((first, -30), (first, -1)),
            ((last, int(bool(variant.protein_change))), (last, 5)),
        )
    )


@cache
def _exons() -> dict[str, dict[str, list[int]]]:
    return tomllib.loads(Path(__file__).with_name("exons.toml").read_text(encoding="utf-8"))


def _in_exon(gene: str, number: str, kind: str) -> Term | None:
    if not (span := _exons().get(gene, {}).get(number)):
        return None

    def test(variant: pb.Variant) -> bool:
        # An insertion is named by the codon before it.
        codon = variant.codon + bool(re.search(r"\dins", variant.protein_change))
        if not span[0] <= codon <= span[1]:
            return False
        in_frame = variant.consequence == pb.CONSEQUENCE_INFRAME_INDEL
        if kind == "mutation":  # These are oncogenes, in which a truncation is not what is meant.
            return in_frame or variant.consequence == pb.CONSEQUENCE_MISSENSE
        return in_frame and _growth(variant.protein_change) * (1 if kind == "insertion" else -1) > 0

    return _small(gene, CATEGORY, test, of_harmful_only=kind == "mutation")


def _growth(change: str) -> int:
    """Its sign says whether the protein gets longer."""
    if not (found := re.fullmatch(r"\D*(\d+)(?:_\D*(\d+))?(delins|del|ins|dup)([A-Z]*).*", change)):
        return 0
    removed = int(found[2] or found[1]) - int(found[1]) + 1
    return {"del": -1, "delins": len(found[4]) - removed}.get(found[3], 1)


def _small_variant(gene: str, change: str) -> Term | None:
    change = _renumbered(gene, change)
    name = re.split(r"[ (]", change)[0]
    if codons := re.fullmatch(r"[A-Z]\d+(/[A-Z]\d+)*", change):
        starts = codons[0].split("/")
        return _small(
            gene,
            CODON,
            lambda v: (
                v.consequence == pb.CONSEQUENCE_MISSENSE
                and _renumbered(gene, v.protein_change)[:-1] in starts
            ),
        )
    coding = found[0] if (found := _CODING.search(change)) else ""
    if gene == "TERT" and name in _TERT_PROMOTER:
        coding, name = _TERT_PROMOTER[name], ""
    proteins = set()
    if either := re.fullmatch(r"([A-Z]\d+)([A-Z](?:/[A-Z])+)", name):
        proteins = {either[1] + residue for residue in either[2].split("/")}
    elif _PROTEIN.fullmatch(name) and not name.lower().startswith("rs"):
        parsed = parse_protein_change(name)
        proteins = {_protein_key(parsed.short)} if parsed else set()
    # Other words narrow the term in a way that is not understood.
    rest = change.replace(name, "", 1).replace(coding, "", 1).strip(" ()") if proteins else ""
    if rest or not (proteins or coding):
        return None

    def fit(variant: pb.Variant) -> Match | None:
        if coding and _coding_key(variant.coding_change) == _coding_key(coding):
            agrees = not (proteins and variant.protein_change)
            if agrees or _protein_key(variant.protein_change) in proteins:
                return EXACT
        if gene == "TERT" and coding and _TERT_PROMOTER.get(variant.protein_change) == coding:
            return EXACT
        if _protein_key(_renumbered(gene, variant.protein_change)) not in proteins:
            return None
        # Several frameshifts begin at one codon.
        return CODON if coding and variant.consequence == pb.CONSEQUENCE_FRAMESHIFT else EXACT

    return Term(gene, pb.CHANGE_TYPE_SMALL_VARIANT, fit)


def _renumbered(gene: str, change: str) -> str:
    found = gene.startswith(("H3-", "H3C")) and _HISTONE.fullmatch(change)
    return f"{found[1][0]}{int(found[1][1:]) + 1}{found[2]}" if found else change


def _protein_key(short: str) -> str:
    return re.sub(r"(del|dup)[A-Z]+$", r"\1", re.sub(r"[A-Z]?fs.*", "fs", short))


def _coding_key(change: str) -> str:
    return re.sub(r"(DEL|DUP)[ACGT\d]+$", r"\1", change.upper().replace("C.1-", "C.-"))
