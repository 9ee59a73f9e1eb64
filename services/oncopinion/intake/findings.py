"""A result as a laboratory states it, in any format, made into Variants."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from oncopinion.intake import vocabulary
from oncopinion.intake.copy_number import Copies, call_copy_number
from oncopinion.intake.small_variants import describe_small_variant
from oncopinion.knowledge.genes import gene_names, split_gene_names
from oncopinion.knowledge.loci import gene_at, gene_of_accession
from oncopinion.knowledge.nucleotides import parse_nucleotide_change
from oncopinion.v1 import case_pb2 as pb

Noter = Callable[[pb.NoteKind.ValueType, str], None]

_LARGEST_SMALL_VARIANT = 1000
_NAMED_FUSION = re.compile(r"(\S{1,40})( fusion| rearrangement|$)", re.IGNORECASE)
_NAMED_GENE = re.compile(r"\(([A-Za-z][\w-]+)\):|^([A-Za-z][\w-]+)[ :]")
_EXON = re.compile(r"exon ?\d+", re.IGNORECASE)
_DATABASE_ID = re.compile(r"(rs|COS[MV]|[RV]CV|CA)?\d+")


@dataclass(slots=True)
class Stated:
    """Each sequence of strings holds codes or words, as found."""

    genes: Sequence[str] = ()  # Approved symbols.
    unknown_genes: Sequence[str] = ()
    status: pb.VariantStatus.ValueType = pb.VARIANT_STATUS_PRESENT
    origin: Sequence[str] = ()
    significance: Sequence[str] = ()
    effects: Sequence[str] = ()  # Kinds of change and consequences.
    names: Sequence[str] = ()  # Free descriptions and database ids.
    protein: Sequence[str] = ()
    coding: Sequence[str] = ()
    genomic: Sequence[str] = ()
    alleles: tuple[str, str] = ("", "")
    position: int = 0
    sequences: Sequence[str] = ()  # Accessions of the transcript or the chromosome.
    vaf: float | None = None
    copies: Copies | None = None
    zygosity: Sequence[str] = ()


def interpret(stated: Stated, note: Noter) -> list[pb.Variant]:
    """One variant, or one for each gene where a result covers several."""
    # Fields meant for HGVS also hold words: `amplification`, `exon 19 deletion`.
    names = [*stated.names, *(t for t in (*stated.protein, *stated.coding) if "." not in t)]
    described = [*stated.effects, *names]
    genes = _genes(stated, names, note)
    by_position = "" if genes or stated.unknown_genes else _gene_by_position(stated, note)
    consequence = vocabulary.CONSEQUENCE.find(stated.effects) or vocabulary.CONSEQUENCE.find(names)
    variant = pb.Variant(
        gene=genes[0] if genes else by_position,
        status=stated.status,
        origin=vocabulary.ORIGIN.find(stated.origin) or pb.VARIANT_ORIGIN_NOT_STATED,
        significance=vocabulary.SIGNIFICANCE.find(stated.significance)
        or pb.SIGNIFICANCE_UNSPECIFIED,
        consequence=consequence or pb.CONSEQUENCE_UNSPECIFIED,
    )
    if stated.vaf is not None and 0 <= stated.vaf <= 1:
        variant.vaf = stated.vaf
    elif stated.vaf is not None:
        note(pb.NOTE_KIND_LEFT_OUT, "its allele fraction is not a number from 0 to 100%")
    length = describe_small_variant(
        variant,
        protein=stated.protein,
        coding=stated.coding,
        genomic=stated.genomic or [name for name in names if name.startswith("NC_")],
        names=names,
        alleles=stated.alleles,
        position=stated.position,
        sequences=stated.sequences,
    )
    if variant.status == pb.VARIANT_STATUS_PRESENT and any(
        map(vocabulary.NEGATION.search, described)
    ):
        note(pb.NOTE_KIND_CONFLICT, "it is listed as a finding, but its words deny it")
        variant.status = pb.VARIANT_STATUS_INDETERMINATE
    shape = _shape(variant, stated, vocabulary.SHAPE.find(described), len(genes), length)
    if shape == "small":
        variant.kind = pb.VARIANT_KIND_SMALL_VARIANT
        variant.gene_by_position = bool(by_position and not (variant.consequence or variant.codon))
        if variant.coding_change and not (variant.protein_change or variant.consequence):
            note(pb.NOTE_KIND_CAUTION, "its coding change is not matched to a protein change")
        return [variant]
    if by_position:
        variant.gene = ""  # A larger change only begins there.
    for field in ("consequence", "codon", "reference_allele", "alternate_allele"):
        variant.ClearField(field)
    if shape == "fusion":
        variant.kind = pb.VARIANT_KIND_FUSION
        variant.partner = genes[1] if len(genes) > 1 else ""
        return [variant]
    if shape != "any":
        _set_copy_number(variant, stated, shape, described, note)
    else:
        variant.kind = pb.VARIANT_KIND_ANY
        if variant.status == pb.VARIANT_STATUS_PRESENT:
            note(pb.NOTE_KIND_CAUTION, "its kind of change is not recognized")
    variants = [pb.Variant() for _ in genes[1:]]
    for copy, gene in zip(variants, genes[1:], strict=True):
        copy.CopyFrom(variant)
        copy.gene = gene
    return [variant, *variants]


def _genes(stated: Stated, names: list[str], note: Noter) -> list[str]:
    genes = list(stated.genes)
    for name in stated.unknown_genes[:1]:
        note(pb.NOTE_KIND_CAUTION, f"HGNC has no single gene named {name[:40]!r}")
    for fused in filter(None, map(_NAMED_FUSION.match, names)):
        pair = list(filter(None, map(gene_names().by_name, split_gene_names(fused[1]))))
        genes += pair if len(pair) == 2 and set(genes) <= set(pair) else ()
    if not genes and not stated.unknown_genes:
        for named in filter(
            None, map(_NAMED_GENE.search, (*names, *stated.coding, *stated.protein))
        ):
            if gene := gene_names().by_name(named[1] or named[2]):
                return [gene]
        named_sequences = (*stated.sequences, *stated.coding, *stated.protein, *names)
        if gene := next(filter(None, map(gene_of_accession, named_sequences)), None):
            note(pb.NOTE_KIND_ASSUMED, "it names no gene: that of its transcript")
            return [gene]
    return list(dict.fromkeys(genes))


def _gene_by_position(stated: Stated, note: Noter) -> str:
    note(pb.NOTE_KIND_CAUTION, "the variant names no gene")
    places = [(sequence, stated.position) for sequence in stated.sequences]
    for text in (*stated.genomic, *stated.names):
        if change := parse_nucleotide_change(text):
            places.insert(0, (text, change.position))
    return next(filter(None, (gene_at(*place) for place in places)), "")


def _shape(variant: pb.Variant, stated: Stated, worded: str | None, genes: int, length: int) -> str:
    """`small`, `fusion`, `any`, or a copy-number change: `gain`, `loss` or `copy number`."""
    if worded == "fusion":
        return worded
    in_protein = bool(variant.protein_change or variant.consequence)
    has_bases = any(allele.isalpha() and allele != "N" for allele in stated.alleles)
    named_by_id = any(map(_DATABASE_ID.fullmatch, stated.names))
    if worded in ("deletion", "duplication"):
        is_short = (
            length <= _LARGEST_SMALL_VARIANT if length else has_bases or named_by_id or in_protein
        )
        if variant.protein_change or (is_short and not stated.copies):
            return "small"
        return "loss" if worded == "deletion" else "gain"
    if worded and not variant.protein_change:
        return worded
    if stated.copies and not (in_protein or variant.alternate_allele):
        return "copy number"
    placed = variant.coding_change or variant.genomic_change.startswith("NC_")
    present = variant.status == pb.VARIANT_STATUS_PRESENT
    if genes == 2 and present and not (in_protein or has_bases or (placed and length)):
        return "fusion"
    in_exon = any(map(_EXON.fullmatch, stated.names))
    return "small" if in_protein or length or has_bases or named_by_id or in_exon else "any"


def _set_copy_number(
    variant: pb.Variant, stated: Stated, shape: str, described: list[str], note: Noter
) -> None:
    copies = stated.copies or Copies()
    # A negative number is a log ratio, not a count.
    copies = copies if 0 <= copies.least <= copies.most else Copies()
    if copies.least == copies.most:
        variant.copy_number = copies.least
    worded = [term for term in described if not term.startswith("SO:")]
    worded += stated.zygosity if shape == "loss" else ()
    height = vocabulary.COPY_NUMBER_HEIGHT.find(worded) or vocabulary.COPY_NUMBER_HEIGHT.find(
        described
    )
    variant.kind, variant.copy_number_level, conflict = call_copy_number(shape, height, copies)
    if conflict:
        note(pb.NOTE_KIND_CONFLICT, conflict)


def as_number(value: object) -> float:
    """NaN for anything that is not a number. A decimal comma is read as a point."""
    try:
        return float(str(value).replace(",", "."))
    except ValueError:
        return float("nan")
