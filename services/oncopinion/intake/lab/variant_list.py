"""A table with a row for each finding: a MAF, or a laboratory's own list."""

import math
import re
from collections.abc import Callable

from oncopinion.intake import vocabulary
from oncopinion.intake.copy_number import Copies
from oncopinion.intake.findings import Stated, as_number
from oncopinion.intake.lab.sample import Sample
from oncopinion.intake.lab.table import Table, is_blank
from oncopinion.knowledge.genes import gene_names
from oncopinion.v1 import case_pb2 as pb

GENE = "hugosymbol genesymbol symbol gene genename genes"
COPIES = "copynumber copies cn totalcopynumber mincopynumber"
_PROTEIN = "hgvspshort hgvsp proteinchange aminoacidchange aachange protein phgvs proteineffect"
_CODING = "hgvsc cdnachange codingchange cdna chgvs dnachange cdschange nucleotidechange"
_NAME = "variant alteration mutation change finding fusion"
_EFFECT = "variantclassification consequence effect type varianttype alterationtype mutationtype"
CHANGE = f"{_PROTEIN} {_CODING} {_NAME} {_EFFECT}"
_FRACTION = (
    "vaf tvaf tumorvaf tumorf itumorvafwu allelefraction allelefrequency variantallelefraction "
    "variantallelefrequency vafpercent vafpct"
)
_COLUMNS = {
    "protein": _PROTEIN,
    "coding": _CODING,
    "names": _NAME,
    "effects": _EFFECT,
    "genomic": "hgvsg genomicchange",
    "sequences": "refseq transcript transcriptid",
    "origin": "mutationstatus origin source sourceclass somaticstatus somaticgermline status type",
    "significance": "significance clinicalsignificance classification pathogenicity "
    "interpretation oncogenicity variantclassification",
    "zygosity": "zygosity",
    "status": "status mutationstatus",
    "germline": "germline",
    "partner": "partner fusionpartner partnergene gene2",
    "reference": "referenceallele ref reference",
    "alternate": "tumorseqallele2 tumorseqallele1 alt alternate alternateallele",
    "position": "startposition position pos start",
    "filter": "filter",
    "entrez": "entrezgeneid",
    "copies": COPIES,
}
_YES = ("yes", "y", "true", "1", "+", "pos", "mutated", "mutant")
_NAMES_A_CHANGE = re.compile(r"[A-Za-z.]\d+[A-Za-z*_]|somatic|germline|pathogenic", re.IGNORECASE)
_NEGATIVES = re.compile(
    r"negatives|pertinent.negative|negative.(result|finding)|not.detected|wild.?type|^\W*negative\W*$",
    re.I,
)
_ORIGINS = re.compile("somatic|germline", re.IGNORECASE)
_CLASSES = re.compile(r"uncertain|unknown significance|\bVUS\b|benign variants", re.IGNORECASE)
_RETRACTED = re.compile(
    r"uncalled|invalid|redacted|retract|cancel|artifact|artefact", re.IGNORECASE
)


def read_variant_list(table: Table, sample: Sample) -> None:
    gene_column = table.columns(GENE)[0]
    columns = {name: table.columns(keys) for name, keys in _COLUMNS.items()}
    verdicts = table.columns("validationstatus mutationstatus status")
    results, names = table.columns("result detected call"), columns["names"]
    fraction_of = _fractions(table)
    for line, row in table.rows:
        cells = {
            name: [row[n] for n in found if not is_blank(row[n])] for name, found in columns.items()
        }
        if any(verdict.upper() != "PASS" for verdict in cells["filter"]):
            sample.note(line, pb.NOTE_KIND_LEFT_OUT, "did not pass the caller's filters")
        elif any(_RETRACTED.search(row[n]) for n in verdicts):
            sample.note(line, pb.NOTE_KIND_LEFT_OUT, "marked as invalid or withdrawn")
        else:
            stated = _stated(sample, line, row[gene_column], cells, fraction_of(row))
            outcomes = [row[n] for n in results if row[n]]
            stated.names = [*stated.names, *outcomes]
            outcomes += [row[n] for n in names if row[n].lower() == "none"]
            stated.status = _status(outcomes, cells["status"], stated.vaf)
            _apply_heading(table.heading, stated)
            sample.add(line, stated)


def _status(
    outcomes: list[str], statuses: list[str], vaf: float | None
) -> pb.VariantStatus.ValueType:
    """A result that is filled in must say that the change was found, or what it was."""
    for outcome in outcomes:
        status = (
            pb.VARIANT_STATUS_PRESENT
            if outcome.lower() in _YES
            else vocabulary.STATUS.find([outcome])
        )
        describes = vocabulary.SHAPE.find([outcome]) or _NAMES_A_CHANGE.search(outcome)
        if status != pb.VARIANT_STATUS_PRESENT and (status or not describes):
            return status or pb.VARIANT_STATUS_INDETERMINATE
    if vaf == 0:
        return pb.VARIANT_STATUS_ABSENT
    return vocabulary.STATUS.find(statuses) or pb.VARIANT_STATUS_PRESENT


def _apply_heading(heading: str, stated: Stated) -> None:
    if _NEGATIVES.search(heading):
        stated.status = pb.VARIANT_STATUS_ABSENT
    origins = {origin.lower() for origin in _ORIGINS.findall(heading)}
    if len(origins) == 1 and not vocabulary.ORIGIN.find(stated.origin):
        stated.origin = list(origins)
    if not stated.significance and (found := _CLASSES.search(heading)):
        stated.significance = [found[0]]


def _stated(
    sample: Sample, line: int, gene: str, cells: dict[str, list[str]], vaf: float | None
) -> Stated:
    genes = sample.genes_in(line, gene) or list(
        filter(None, map(gene_names().by_ncbi_id, cells["entrez"]))
    )
    partners = [found for cell in cells["partner"] for found in sample.genes_in(line, cell)]
    reference = "".join(cells["reference"][:1])
    position = as_number("".join(cells["position"][:1]))
    copies = as_number(cells["copies"][0]) if cells["copies"] else math.nan
    marked = ["germline" for cell in cells["germline"] if cell.lower() in _YES]
    return Stated(
        genes=genes + partners,
        unknown_genes=[] if genes or is_blank(gene) else [gene],
        origin=marked or cells["origin"],
        significance=cells["significance"],
        effects=cells["effects"],
        names=cells["names"],
        protein=cells["protein"],
        coding=cells["coding"],
        genomic=cells["genomic"],
        # A MAF gives both tumor alleles, and either may be the changed one.
        alleles=(reference, next((a for a in cells["alternate"] if a != reference), "")),
        position=int(position) if math.isfinite(position) else 0,
        sequences=cells["sequences"],
        vaf=vaf,
        copies=None if math.isnan(copies) else Copies(copies, copies),
        zygosity=cells["zygosity"],
    )


def fraction_column(table: Table) -> int | None:
    """A MAF's `AF` is a population's frequency, so that title counts only in other tables."""
    return table.column(_FRACTION if "tumorsamplebarcode" in table.keys else f"{_FRACTION} af")


def is_in_percent(table: Table, column: int) -> bool:
    """One column has one unit: among percentages, 0.8 is under one percent."""
    return bool(re.search("%|percent|pct", table.titles[column].lower())) or any(
        row[column].endswith("%") or 1 < as_number(row[column]) <= 100 for _, row in table.rows
    )


def _fractions(table: Table) -> Callable[[list[str]], float | None]:
    column = fraction_column(table)
    altered, unaltered, depth = map(table.column, ("taltcount", "trefcount", "tdepth"))

    def from_reads(row: list[str]) -> float | None:
        reads, others, total = (
            math.nan if n is None else as_number(row[n]) for n in (altered, unaltered, depth)
        )
        total = total if math.isnan(others) else reads + others
        return reads / total if total > 0 and reads >= 0 else None

    if column is None:
        return from_reads
    in_percent = is_in_percent(table, column)

    def from_column(row: list[str]) -> float | None:
        if is_blank(cell := row[column]):
            return from_reads(row)
        value = as_number(cell.removesuffix("%").strip())
        return round(value / 100, 10) if in_percent else value

    return from_column
