"""Panels' gene lists, as a table of panel and gene or as one of cBioPortal's panel files."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from oncopinion.intake.lab.files import one_table, settings_in
from oncopinion.intake.lab.table import is_blank
from oncopinion.intake.lab.variant_list import GENE
from oncopinion.knowledge.genes import gene_names, resolve_genes
from oncopinion.platform.errors import UnsupportedDocumentError

_PANEL = "panel panelname panelid assay"


def read_panels(path: Path) -> dict[str, tuple[list[str], list[str]]]:
    """For each, the approved symbols and the names that have none."""
    names: defaultdict[str, list[str]] = defaultdict(list)
    described = settings_in(path)
    if "gene_list" in described:
        names[described.get("stable_id") or path.stem] = described["gene_list"].split()
    else:
        table = one_table(path, _is_header, "`panel` and `gene`")
        panel, gene, ids = (
            table.columns(_PANEL)[0],
            table.columns(GENE)[0],
            table.columns("entrezid"),
        )
        for line, row in table.rows:
            if is_blank(row[panel]):
                raise UnsupportedDocumentError(f"line {line} of {path.name} names no panel")
            # An old symbol can be another gene's name today; an id cannot.
            by_id = [gene_names().by_ncbi_id(row[column]) for column in ids]
            names[row[panel]].append(next(filter(None, by_id), row[gene]))
    panels = {name: resolve_genes(listed) for name, listed in names.items()}
    if not panels or not all(genes for genes, _ in panels.values()):
        raise UnsupportedDocumentError(f"{path.name} has a panel with no gene that HGNC knows")
    return panels


def _is_header(keys: Sequence[str]) -> bool:
    return all(set(keys) & set(wanted.split()) for wanted in (_PANEL, GENE))
