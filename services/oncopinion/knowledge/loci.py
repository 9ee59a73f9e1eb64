"""The gene of a RefSeq transcript or protein, and of a place on a chromosome."""

import csv
import gzip
import re
from bisect import bisect_right
from collections import defaultdict
from functools import cache
from itertools import accumulate, pairwise
from pathlib import Path
from typing import Any

from oncopinion.knowledge.genes import gene_names
from oncopinion.knowledge.store import load_compiled

_ACCESSION = re.compile(r"\b(N[MP]_\d{6,9})")
_CHROMOSOME = re.compile(r"\bNC_0000(\d\d)\.(\d+)")
# The versions of NC_000001 to NC_000024 in GRCh37. Those of GRCh38 are one higher.
_VERSIONS = "10 11 11 11 9 11 13 10 11 10 9 11 10 8 9 9 10 9 9 10 8 10 10 9"
_NUMBERS = {str(number): number for number in range(1, 23)} | {"X": 23, "Y": 24}


def gene_of_accession(text: str) -> str | None:
    found = _ACCESSION.search(text)
    return found and _by_accession().get(found[1])


def gene_at(sequence: str, position: int) -> str | None:
    """`sequence` holds a chromosome's accession. None between genes, and where two overlap."""
    found = _CHROMOSOME.search(sequence)
    starts, genes = _stretches(f"{int(found[1])}.{found[2]}") if found else ([], [])
    return genes[index - 1] or None if (index := bisect_right(starts, position)) else None


@cache
def _facts() -> Any:
    return load_compiled("loci")


@cache
def _by_accession() -> dict[str, str]:
    return {name: gene for gene, names in _facts()["accessions"].items() for name in names.split()}


@cache
def _stretches(chromosome: str) -> tuple[list[int], list[str]]:
    steps, genes = _facts()["stretches"].get(chromosome, ([], []))
    return list(accumulate(steps)), genes


def compile_loci(folder: Path) -> dict[str, Any]:
    """Each chromosome is cut into stretches that lie in one gene, or in none or several."""
    accessions = defaultdict(set)
    for row in _rows(folder / "transcripts.tsv.gz"):
        if gene := gene_names().by_ncbi_id(row["entrez_id"]):
            accessions[gene].add(row["transcript"].partition(".")[0])
    edges: defaultdict[str, set[tuple[int, int, str]]] = defaultdict(set)
    for row in _rows(folder / "spans.tsv.gz"):
        gene, number = gene_names().by_name(row["ensembl_gene_id"]), _NUMBERS.get(row["chromosome"])
        if gene and number:
            version = int(_VERSIONS.split()[number - 1]) + (row["build"] == "GRCh38")
            span = {(int(row["start"]), 1, gene), (int(row["end"]) + 1, -1, gene)}
            edges[f"{number}.{version}"] |= span
    return {
        "accessions": {gene: " ".join(sorted(names)) for gene, names in accessions.items()},
        "stretches": {chromosome: _cut(sorted(own)) for chromosome, own in edges.items()},
    }


def _cut(edges: list[tuple[int, int, str]]) -> tuple[list[int], list[str]]:
    within: list[str] = []
    genes = {}
    for position, step, gene in edges:
        (within.append if step > 0 else within.remove)(gene)
        genes[position] = within[0] if len(set(within)) == 1 else ""
    return [end - start for start, end in pairwise([0, *genes])], list(genes.values())


def _rows(table: Path) -> list[dict[str, str]]:
    with gzip.open(table, "rt", encoding="utf-8") as lines:
        return list(csv.DictReader(lines, delimiter="\t"))
