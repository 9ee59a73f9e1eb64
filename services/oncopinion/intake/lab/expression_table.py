"""One sample's gene expression, as quantifiers and laboratories write it."""

import math
from collections.abc import Sequence

from oncopinion.intake.expression import UNITS, expression_of
from oncopinion.intake.findings import as_number
from oncopinion.intake.lab.sample import Sample
from oncopinion.intake.lab.table import Table
from oncopinion.intake.lab.variant_list import GENE
from oncopinion.platform.errors import UnsupportedDocumentError
from oncopinion.v1 import case_pb2 as pb

_NAMES = f"geneid ensemblgeneid ensemblid ensembl {GENE} targetid name id"
# With the titles of the Genomic Data Commons and RSEM.
_LEVELS = UNITS | {
    "tpmunstranded": pb.EXPRESSION_UNIT_TPM,
    "fpkmunstranded": pb.EXPRESSION_UNIT_FPKM,
    "expectedcount": pb.EXPRESSION_UNIT_READS,
}


def is_expression_header(keys: Sequence[str]) -> bool:
    return not _LEVELS.keys().isdisjoint(keys) and not set(_NAMES.split()).isdisjoint(keys)


def read_expression(table: Table, sample: Sample) -> None:
    names = table.columns(_NAMES)
    column = min(table.columns(" ".join(_LEVELS)), key=lambda n: _LEVELS[table.keys[n]])
    if table.rows and table.rows[0][1][names[0]].startswith(("ENST", "NM_")):
        raise UnsupportedDocumentError(
            f"{table.source.name} is expression by transcript; first sum it by gene"
        )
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
