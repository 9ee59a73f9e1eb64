"""Which kind of table a document is, and the sample that it describes."""

import re
from collections.abc import Sequence
from dataclasses import replace

from oncopinion.intake.formats import Source
from oncopinion.intake.lab import covariates, profile_tables
from oncopinion.intake.lab.context import CONTEXT, SEVERAL, read_context
from oncopinion.intake.lab.copy_number_table import CALLS, read_copy_number, sample_columns
from oncopinion.intake.lab.expression_table import is_expression_header, read_expression
from oncopinion.intake.lab.sample import Sample
from oncopinion.intake.lab.table import Table, column_key, is_comment, read_tables
from oncopinion.intake.lab.variant_list import CHANGE, COPIES, GENE, read_variant_list
from oncopinion.knowledge.genes import gene_names
from oncopinion.platform.errors import MultiplePatientsError, UnsupportedDocumentError

_GENE_KEYS = set(GENE.split())
_FINDING_KEYS = set(f"{CHANGE} {COPIES} {CALLS}".split())
_REFUSALS = (
    (
        "tpm fpkm rpkm expression log2tpm log2fpkm zscore",
        "is gene expression in a form that is not read; title its columns `gene` and `TPM`, "
        "`FPKM` or `reads`, with values that are not logarithms",
    ),
    (
        "segmentmean segmean nmajor numprobes nummark widepeaklimits",
        "is copy number by segment or region; first make it gene-level, for example with GISTIC2",
    ),
    ("mirnaid mirna microrna", "is microRNA, but no column is titled `RPM`, for reads per million"),
    ("beta betavalue mvalue", "is methylation, but no column is titled `gene`"),
    ("log2 log2ratio foldchange", "has copy-number ratios; give counts or calls from -2 to 2"),
    (
        GENE,
        "lists genes, but no column says how they changed; title one `variant` or `copy number`",
    ),
)
_KIND_OF_SHEET = re.compile(
    r"sheet|somatic|germline|variant|mutation|snv|indel|cn[va]|copy|fusion|negative|detected|vus|"
    r"expression|rna|tpm|methyl",
    re.IGNORECASE,
)


def is_header(keys: Sequence[str]) -> bool:
    has_findings = not _FINDING_KEYS.isdisjoint(keys) or "hugosymbol" in keys
    return has_findings and not _GENE_KEYS.isdisjoint(keys)


def read_table_samples(source: Source) -> list[Sample]:
    # A line of clinical facts may stand above a table of results, which is looked for first.
    found = read_tables(source, _is_header_of_results, covariates.is_covariate_header)
    tables = [table for table in found if _is_header_of_results(table.keys)]
    clinical = [t for t in found if not (_is_header_of_results(t.keys) or _lists_genes(t))]
    if not (tables or clinical):
        raise UnsupportedDocumentError(f"{source.name} {_why_not_read(source)}")
    if sum(not _KIND_OF_SHEET.search(table.sheet) for table in tables) > 1:
        raise MultiplePatientsError(
            f"{source.name} has several sheets of findings, which may be of different patients; "
            "name each for its kind of finding, or send one"
        )
    samples = [_read(section) for table in tables for section in sections(table)]
    return samples + [_read_covariates(table) for table in clinical]


def _is_header_of_results(keys: Sequence[str]) -> bool:
    return (
        is_header(keys)
        or is_expression_header(keys)
        or profile_tables.is_mirna_header(keys)
        or profile_tables.is_methylation_header(keys)
    )


def _lists_genes(table: Table) -> bool:
    rows = table.titles, *(row for _, row in table.rows)
    return any(column_key(cell) in _GENE_KEYS for row in rows for cell in row)


def _read_covariates(table: Table) -> Sample:
    row = covariates.as_one_row(table)
    if row is table and len(table.rows) > 1:
        raise MultiplePatientsError(f"{table.source.name} has several rows; send one patient's")
    sample = read_context(row)
    covariates.read_known(row, sample)
    covariates.read_others(table, sample, CONTEXT)
    return sample.finished()


def sections(table: Table) -> list[Table]:
    """A report may go on under a new heading, such as `Germline findings`, or a new header."""
    lone = [line for line in table.lines_above() if not is_comment(line)]
    found = [replace(table, rows=[], heading=" ".join([table.sheet, *lone[-1:]]))]
    for line, row in table.rows:
        filled = [*filter(None, row)]
        if len(filled) == 1 and not gene_names().by_name(filled[0]):
            found.append(replace(found[-1], rows=[], heading=f"{table.sheet} {filled[0]}"))
        elif column_key(filled[0]) in _GENE_KEYS and is_header([*map(column_key, row)]):
            found.append(replace(found[-1], titles=row, rows=[]))
        elif column_key(filled[0]) != "total":
            found[-1].rows.append((line, row))
    return [section for section in found if section.rows] or found[:1]


def _why_not_read(source: Source) -> str:
    for keys, reason in _REFUSALS:
        if read_tables(source, set(keys.split()).intersection):
            return reason
    return "is not FHIR, DICOM, a VCF, or a table with a gene column and a change"


def _read(table: Table) -> Sample:
    sample = read_context(table)
    covariates.read_known(replace(table, rows=[]), sample)
    if profile_tables.is_mirna_header(table.keys):
        profile_tables.read_mirna(table, sample)
    elif profile_tables.is_methylation_header(table.keys) and not is_expression_header(table.keys):
        profile_tables.read_methylation(table, sample)
    elif table.columns(CHANGE):
        read_variant_list(table, sample)
    elif (column := table.column(f"{COPIES} {CALLS}")) is not None:
        read_copy_number(table, sample, column)
    elif is_expression_header(table.keys):
        read_expression(table, sample)
    elif "entrezgeneid" in table.keys and (columns := sample_columns(table)):
        read_copy_number(table, sample, columns[0])
        if len(columns) > 1:
            raise MultiplePatientsError(f"{table.source.name} {SEVERAL}")
        sample.name = table.titles[columns[0]]
    else:
        raise UnsupportedDocumentError(f"{table.source.name} {_why_not_read(table.source)}")
    return sample.finished()
