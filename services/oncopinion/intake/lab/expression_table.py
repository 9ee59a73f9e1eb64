"""One sample's gene expression, as quantifiers and laboratories write it."""

import math
import re
from collections.abc import Sequence

from oncopinion.intake.expression import UNITS, expression_of
from oncopinion.intake.findings import as_number
from oncopinion.intake.lab.sample import Sample
from oncopinion.intake.lab.table import Table
from oncopinion.intake.lab.variant_list import GENE
from oncopinion.platform.errors import UnsupportedDocumentError
from oncopinion.v1 import case_pb2 as pb

_NAMES = f"geneid ensemblgeneid ensemblid ensembl {GENE} targetid name id"
_ABOUT_THE_GENE = "length effectivelength genetype biotype description transcriptids entrezgeneid"
_FINDING = re.compile("vaf|allele|partner|fusion|change|^aa$")
# With the titles of the Genomic Data Commons and RSEM.
_LEVELS = UNITS | {
    "tpmunstranded": pb.EXPRESSION_UNIT_TPM,
    "fpkmunstranded": pb.EXPRESSION_UNIT_FPKM,
    "expectedcount": pb.EXPRESSION_UNIT_READS,
}


def is_expression_header(keys: Sequence[str]) -> bool:
    """A list of findings has read counts too, so other columns must be known to be harmless."""
    units = {_LEVELS[key] for key in keys if key in _LEVELS}
    if not units or set(_NAMES.split()).isdisjoint(keys):
        return False
    others = set(keys) - {*_LEVELS, *_NAMES.split(), *_ABOUT_THE_GENE.split(), ""}
    return not (
        others if units == {pb.EXPRESSION_UNIT_READS} else any(map(_FINDING.search, others))
    )


def read_expression(table: Table, sample: Sample) -> None:
    names = table.columns(_NAMES)
    column = min(table.columns(" ".join(_LEVELS)), key=lambda n: _LEVELS[table.keys[n]])
    if problem := _ambiguity(table, names[0], column):
        raise UnsupportedDocumentError(f"{table.source.name} is gene expression, but {problem}")
    levels = []
    for line, row in table.rows:
        genes = next(filter(None, (sample.genes_in(line, row[name]) for name in names)), [])
        if len(genes) != 1:
            sample.note(line, pb.NOTE_KIND_LEFT_OUT, "no single gene that HGNC knows")
        elif math.isnan(level := as_number(row[column])):
            sample.note(line, pb.NOTE_KIND_LEFT_OUT, "no number")
        else:
            levels.append((genes[0], level))
    unit = _LEVELS[table.keys[column]]
    sample.case.expression.CopyFrom(expression_of(unit, levels, table.source.name))


def _ambiguity(table: Table, name: int, column: int) -> str | None:
    genes, cells = ([row[n] for _, row in table.rows if row[name]] for n in (name, column))
    if genes and genes[0].startswith(("ENST", "NM_")):
        return "by transcript; first sum it by gene"
    if any(re.search(r"\blog|z.?score", line, re.IGNORECASE) for line in table.lines_above()):
        return "its title speaks of logarithms or scores; give TPM, FPKM or reads"
    # A few symbols stand for two loci. If most repeat, the rows are of several samples.
    if table.keys.count(table.keys[column]) > 1 or len(set(genes)) < 0.9 * len(genes):
        return "of more than one sample; send one"
    in_reads = _LEVELS[table.keys[column]] == pb.EXPRESSION_UNIT_READS
    if any(re.search(r"\d,\d{3}(\D|$)", cell) for cell in cells) and (
        in_reads or any("." in cell for cell in cells)
    ):
        return "its numbers seem to have a separator of thousands; save them without it"
    return None
