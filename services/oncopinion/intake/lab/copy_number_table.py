"""Copy number for every gene, normal ones included: counts, or GISTIC's calls from -2 to 2."""

import math

from oncopinion.intake.copy_number import Copies
from oncopinion.intake.findings import Stated, as_number
from oncopinion.intake.lab.sample import Sample
from oncopinion.intake.lab.table import Table
from oncopinion.intake.lab.variant_list import COPIES, GENE
from oncopinion.platform.errors import UnsupportedDocumentError
from oncopinion.v1 import case_pb2 as pb

CALLS = "gistic gisticcall cna cnacall"
_ABOUT_THE_GENE = f"{GENE} entrezgeneid locusid cytoband"
_CALLED = {
    -2: "deep deletion",
    -1.5: "loss",
    -1: "shallow deletion",
    1: "low-level gain",
    2: "amplification",
}
_NORMAL = Copies(1.5, 2.5)


def sample_columns(table: Table) -> list[int]:
    """In cBioPortal's matrix, each column that is not about the gene is a sample."""
    about = table.columns(_ABOUT_THE_GENE)
    return [n for n, key in enumerate(table.keys) if key and n not in about]


def read_copy_number(table: Table, sample: Sample, column: int) -> None:
    are_counts = column in table.columns(COPIES)
    gene_column = table.columns(GENE)[0]
    values = [as_number(row[column]) for _, row in table.rows]
    _check_scale(table, [value for value in values if math.isfinite(value)], are_counts=are_counts)
    region = sample.case.studied.add(change_types=[pb.CHANGE_TYPE_COPY_NUMBER])
    for (line, row), value in zip(table.rows, values, strict=True):
        genes = sample.genes_in(line, row[gene_column])
        if not genes or not math.isfinite(value):
            sample.note(line, pb.NOTE_KIND_LEFT_OUT, "no number" if genes else "no known gene")
            continue
        region.genes.extend(genes)
        if are_counts and not _NORMAL.least < value < _NORMAL.most:
            copies = Copies(max(value, 0), max(value, 0))
            sample.add(line, Stated(genes=genes, copies=copies, origin=["somatic"]))
        elif not are_counts and value:
            sample.add(line, Stated(genes=genes, effects=[_CALLED[value]], origin=["somatic"]))


def _check_scale(table: Table, values: list[float], *, are_counts: bool) -> None:
    """Log ratios or calls read as counts would make every normal gene a deep deletion."""
    if are_counts:
        # Callers' counts dip a little under zero, but seldom.
        plausible = min(values, default=0) > -1 and sum(v < 0 for v in values) <= len(values) / 50
        plausible &= not {0, 2} <= set(values) <= {0, 1, 2}  # Just as likely calls.
        plausible &= len(values) < 10 or sorted(values)[len(values) // 2] >= _NORMAL.least
    else:
        plausible = bool(values) and set(values) <= {0, *_CALLED}
    if not plausible:
        raise UnsupportedDocumentError(
            f"{table.source.name} has a number for each gene, but neither copy numbers (title "
            "`copy number`) nor calls from -2 to 2 (title `GISTIC`); ratios are not read"
        )
