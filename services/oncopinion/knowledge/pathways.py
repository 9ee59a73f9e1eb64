"""Hierarchies of gene sets, such as Reactome."""

import csv
import gzip
from collections import defaultdict
from pathlib import Path
from typing import TypedDict

from oncopinion.knowledge.store import load_compiled


class Term(TypedDict):
    name: str
    children: list[str]
    genes: list[str]  # Those that no child has.


Hierarchy = dict[str, Term]


def load_hierarchy(name: str) -> Hierarchy:
    hierarchy: Hierarchy = load_compiled(name)
    return hierarchy


def compile_reactome(folder: Path) -> Hierarchy:
    def rows(name: str) -> list[list[str]]:
        with gzip.open(folder / name, "rt", encoding="utf-8") as lines:
            return list(csv.reader(lines, delimiter="\t", quoting=csv.QUOTE_NONE))

    genes = defaultdict(set, {row[1]: set(row[2:]) for row in rows("pathways.gmt.gz")})
    children = defaultdict(list)
    for parent, child in rows("relations.tsv.gz")[1:]:
        children[parent].append(child)
    return {
        pathway: Term(
            name=name.strip(),
            children=sorted(children[pathway]),
            genes=sorted(genes[pathway].difference(*(genes[c] for c in children[pathway]))),
        )
        for pathway, name in rows("pathways.tsv.gz")[1:]
    }
