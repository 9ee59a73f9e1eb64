"""One sample's microRNA, or its methylation by gene."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from statistics import fmean

from oncopinion.intake.findings import as_number
from oncopinion.intake.lab.context import SEVERAL
from oncopinion.intake.lab.sample import Sample
from oncopinion.intake.lab.table import Table
from oncopinion.intake.lab.variant_list import GENE
from oncopinion.knowledge.profiles import mirna_name
from oncopinion.knowledge.scales import beta_of
from oncopinion.platform.errors import MultiplePatientsError, UnsupportedDocumentError
from oncopinion.v1 import case_pb2 as pb

_MIRNA = "mirnaid mirna mirnaname microrna"
_PER_MILLION = "readspermillionmirnamapped readspermillion rpm cpm"
_BETA, _M_VALUE = "beta betavalue", "mvalue"
_PROBE = "probe probeid cpg compositeelementref"


def is_mirna_header(keys: Sequence[str]) -> bool:
    return _has(keys, _MIRNA) and _has(keys, _PER_MILLION)


def is_methylation_header(keys: Sequence[str]) -> bool:
    return _has(keys, GENE) and _has(keys, f"{_BETA} {_M_VALUE}")


def _has(keys: Sequence[str], names: str) -> bool:
    return not set(names.split()).isdisjoint(keys)


def read_mirna(table: Table, sample: Sample) -> None:
    column, levels = table.columns(_MIRNA)[0], {}
    for line, row, level in _numbered(table, sample, _PER_MILLION):
        if not (name := mirna_name(row[column])):
            sample.note(line, pb.NOTE_KIND_LEFT_OUT, "no name of miRBase")
        elif name in levels:
            raise MultiplePatientsError(f"{table.source.name} repeats a microRNA; send one sample")
        else:
            levels[name] = level
    if not levels or min(levels.values()) < 0 or max(levels.values()) > 10**6:
        raise UnsupportedDocumentError(
            f"{table.source.name} has no microRNA in reads per million; logarithms are not read"
        )
    names = sorted(levels)
    sample.case.mirna.CopyFrom(
        pb.Expression(unit=pb.EXPRESSION_UNIT_RPM, genes=names, values=[levels[n] for n in names])
    )


def read_methylation(table: Table, sample: Sample) -> None:
    """A gene's probes are averaged."""
    as_beta, column = bool(table.columns(_BETA)), table.columns(GENE)[0]
    found = defaultdict(list)
    for line, row, value in _numbered(table, sample, _BETA if as_beta else _M_VALUE):
        if as_beta and not 0 <= value <= 1:
            raise UnsupportedDocumentError(
                f"{table.source.name} has beta values outside 0 to 1; if they are M-values, "
                "title the column `M-value`"
            )
        genes = set(sample.genes_in(line, row[column]))
        for gene in genes:
            found[gene].append(value if as_beta else float(beta_of(value)))
        if not genes:
            sample.note(line, pb.NOTE_KIND_LEFT_OUT, "no gene that HGNC knows")
    if not found:
        raise UnsupportedDocumentError(f"{table.source.name} is methylation, but of no known gene")
    if not table.columns(_PROBE) and sum(map(len, found.values())) > 1.1 * len(found):
        raise UnsupportedDocumentError(
            f"{table.source.name} repeats its genes; send one sample, with any column of probes "
            "titled `probe`"
        )
    names = sorted(found)
    sample.case.methylation.CopyFrom(
        pb.Methylation(genes=names, beta_values=(fmean(found[name]) for name in names))
    )


def _numbered(table: Table, sample: Sample, names: str) -> Iterator[tuple[int, list[str], float]]:
    column = table.columns(names)[0]
    if table.keys.count(table.keys[column]) > 1:
        raise MultiplePatientsError(f"{table.source.name} {SEVERAL}")
    for line, row in table.rows:
        if math.isfinite(value := as_number(row[column])):
            yield line, row, value
        else:
            sample.note(line, pb.NOTE_KIND_LEFT_OUT, "no number")
