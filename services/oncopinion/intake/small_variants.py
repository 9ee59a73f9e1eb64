"""A small variant's effect, from whichever of its descriptions a laboratory gives."""

import re
from collections.abc import Iterable

from oncopinion.knowledge.hgvs import parse_protein_change
from oncopinion.knowledge.hotspots import is_other_transcript, translate
from oncopinion.knowledge.nucleotides import NucleotideChange, parse_nucleotide_change
from oncopinion.v1 import case_pb2 as pb

_TERT_NAMES = re.compile(r"C2(28|50)T|promoter|-1(24|46)C>T|\b1295(228|250|113|135)", re.IGNORECASE)
# Upstream of TERT's start codon in both GRCh37 and GRCh38.
_TERT_POSITIONS = range(1_295_105, 1_295_600)
_MET_EXON_14_ENDS = (2888, 3028, 2942, 3082)  # In NM_000245 and NM_001127500.
_PATHOGENIC = (pb.SIGNIFICANCE_PATHOGENIC, pb.SIGNIFICANCE_LIKELY_PATHOGENIC)
_CODING = re.compile(r"\bc\.[^\s;,]*[^\s;,)]", re.IGNORECASE)
_PROTEIN = re.compile(r"\bp\.\S+|(?<![\w.>])[A-Z](?:[a-z]{2})?\d+(?:[A-Z*]|_|del|dup|fs)\S*")
_UNLISTED = re.compile(r"ENST\d|LRG_\d")  # Nothing here says which isoform these are.
_NEAR_THE_EXON = 50
_BASES = re.compile(r"[ACGT]+")


def describe_small_variant(
    variant: pb.Variant,
    *,
    protein: Iterable[str] = (),
    coding: Iterable[str] = (),
    genomic: Iterable[str] = (),
    names: Iterable[str] = (),
    alleles: tuple[str, str] = ("", ""),
    position: int = 0,
    sequences: Iterable[str] = (),
) -> int:
    """Fill in the changes, codon, alleles and consequence. Returns the bases spanned, if known.

    `names` are free descriptions, such as `EGFR L858R`. A stated consequence is kept.
    """
    protein, coding, genomic = list(protein), list(coding), list(genomic)
    # A field is often given more than its own change: `c.35G>A (p.G12D)`, `KRAS G12D`.
    names = [*names, *protein, *coding]
    coding_text, on_transcript = _first_change(
        found[0] for text in (*coding, *names) if (found := _CODING.search(text))
    )
    variant.coding_change = coding_text
    variant.genomic_change, on_genome = _first_change(genomic)
    if variant.gene == "TERT" and (
        on_transcript.upstream
        or (on_genome.position or position) in _TERT_POSITIONS
        or any(map(_TERT_NAMES.search, (*names, *genomic)))
    ):
        variant.consequence = pb.CONSEQUENCE_PROMOTER
    else:
        protein += (
            found[0] for text in names if (found := _PROTEIN.search(text.replace(variant.gene, "")))
        )
        changes = (parse_protein_change(text.removeprefix(f"{variant.gene} ")) for text in protein)
        change = next(filter(None, changes), None)
        if not change and on_transcript.codon:
            described = " ".join((*sequences, *names))
            if is_other_transcript(variant.gene, described):
                on_transcript = on_transcript._replace(codon=0)
            elif not _UNLISTED.search(described) and (
                translated := translate(variant.gene, coding_text)
            ):
                change = parse_protein_change(translated)
        if change:
            variant.protein_change, variant.codon = change.short, change.codon
            variant.consequence = variant.consequence or change.consequence
    variant.consequence = variant.consequence or on_transcript.consequence
    if _disrupts_splicing(variant, on_transcript):
        variant.consequence = pb.CONSEQUENCE_SPLICE_SITE
    variant.codon = variant.codon or on_transcript.codon
    for reference, alternate in (
        (alleles[0].upper(), alleles[1].upper()),
        (on_genome.reference, on_genome.alternate),
        (on_transcript.reference, on_transcript.alternate),
    ):
        if _BASES.fullmatch(reference) and _BASES.fullmatch(alternate):
            variant.reference_allele, variant.alternate_allele = reference, alternate
            break
    return max(on_genome.length, on_transcript.length)


def _disrupts_splicing(variant: pb.Variant, change: NucleotideChange) -> bool:
    """Beyond the two bases of a splice site: on the laboratory's word, or around MET exon 14."""
    if not change.intronic and variant.consequence != pb.CONSEQUENCE_SYNONYMOUS:
        return False
    if variant.significance:
        return variant.significance in _PATHOGENIC
    return (
        variant.gene == "MET"
        and change.intronic in _MET_EXON_14_ENDS
        and change.depth <= _NEAR_THE_EXON
    )


def _first_change(texts: Iterable[str]) -> tuple[str, NucleotideChange]:
    first = ""
    for text in texts:
        if change := parse_nucleotide_change(text):
            return text, change
        first = first or text
    return first, NucleotideChange()
