"""Gene names, resolved offline through HGNC."""

import csv
import gzip
import re
from collections import defaultdict
from collections.abc import Iterable
from functools import cache
from pathlib import Path

from oncopinion.knowledge.store import load_compiled

_PROTEIN_CODING = "gene with protein product"


class GeneNames:
    """Each lookup gives the approved symbol, or None for a name that is unknown or ambiguous."""

    def __init__(self, tables: dict[str, dict[str, str]]) -> None:
        self._by_name = tables["names"]
        self._by_hgnc_id = tables["hgnc"]
        self._by_ncbi_id = tables["ncbi"]

    def by_name(self, name: str) -> str | None:
        """Resolve a symbol, an old symbol, an alias, an Ensembl id or `HGNC:1100`, in any case."""
        key = name.strip().upper()
        if key.startswith("HGNC:"):
            return self.by_hgnc_id(key)
        return self._by_name.get(key.partition(".")[0] if key.startswith("ENSG0") else key)

    def by_hgnc_id(self, code: str) -> str | None:
        return self._by_hgnc_id.get(code.strip().upper().removeprefix("HGNC:"))

    def by_ncbi_id(self, code: str) -> str | None:
        return self._by_ncbi_id.get(code.strip())


@cache
def gene_names() -> GeneNames:
    return GeneNames(load_compiled("hgnc"))


def resolve_genes(names: Iterable[str]) -> tuple[list[str], list[str]]:
    """The distinct approved symbols, and the names that have none."""
    resolved = {name: gene_names().by_name(name) for name in names}
    genes = dict.fromkeys(gene for gene in resolved.values() if gene)
    return list(genes), [name for name, gene in resolved.items() if not gene]


def split_gene_names(text: str) -> list[str]:
    """A list, a pair or a family: `CDKN2A/B`. A hyphen divides `EML4-ALK`, but not `NKX2-1`."""
    known = gene_names().by_name
    if known(text):
        return [text]
    if family := re.fullmatch(r"(\w{2,12}?)((?:\d+|[A-Z])(?:/(?:\d+|[A-Z]))+)", text):
        return [family[1] + member for member in family[2].split("/")]
    names = re.split("::|--|[,;/]", text)
    for hyphen in re.finditer("-", text[:40]) if len(names) == 1 else ():
        halves = [text[: hyphen.start()], text[hyphen.end() :]]
        if all(map(known, halves)):
            return halves
    return names


def compile_hgnc(table: Path) -> dict[str, dict[str, str]]:
    """An approved symbol wins over an old one, and an old one over an alias."""
    with gzip.open(table, "rt", encoding="utf-8") as lines:
        rows = list(csv.DictReader(lines, delimiter="\t"))
    coding = {row["symbol"] for row in rows if row["locus_type"] == _PROTEIN_CODING}
    names: dict[str, str] = {}
    for column in ("alias_symbols", "previous_symbols", "ensembl_gene_id", "symbol"):
        claims: defaultdict[str, set[str]] = defaultdict(set)
        for row in rows:
            for name in filter(None, row[column].upper().split("|")):
                claims[name].add(row["symbol"])
        for name, symbols in claims.items():
            candidates = symbols & coding or symbols
            if len(candidates) == 1:
                names[name] = candidates.pop()
            else:
                names.pop(name, None)
    return {
        "names": names,
        "hgnc": {row["hgnc_id"].removeprefix("HGNC:"): row["symbol"] for row in rows},
        "ncbi": {row["entrez_id"]: row["symbol"] for row in rows if row["entrez_id"]},
    }
