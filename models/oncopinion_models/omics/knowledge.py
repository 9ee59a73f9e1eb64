"""Knowledge from files: hierarchies, gene sets, signaling graphs and interaction networks."""

from collections import defaultdict
from dataclasses import dataclass, field
from pathlib import Path

from oncopinion.knowledge.pathways import Hierarchy, Term, load_hierarchy
from oncopinion.platform.errors import ConfigurationError
from oncopinion_models.omics.files import column, read_columns, read_text, symbol
from oncopinion_models.omics.recipe import KnowledgeSource


@dataclass(frozen=True)
class Knowledge:
    release: str
    hierarchy: Hierarchy = field(default_factory=dict)
    links: list[tuple[str, str]] = field(default_factory=list)


def load_knowledge(source: KnowledgeSource | None, data: Path) -> Knowledge:
    if source is None:
        return Knowledge("None")
    if source.path is None:
        hierarchy = load_hierarchy("reactome")
    elif source.format == "network":
        links = [(symbol(a), symbol(b)) for a, b in _pairs(data / source.path)]
        return Knowledge(source.release, links=links)
    else:
        read = {"ontology": _ontology, "gmt": _gene_sets, "signaling": _signaling}[source.format]
        hierarchy = read(data / source.path)
    for term, name in _pairs(data / source.names) if source.names else ():
        if term in hierarchy:
            hierarchy[term]["name"] = name
    for term in filter(None, (source.root, *source.exclude)):
        if term not in hierarchy:
            raise ConfigurationError(f"{source.release} has no term {term}")
    return Knowledge(source.release, _under(hierarchy, source.root) if source.root else hierarchy)


def _pairs(path: Path) -> list[tuple[str, str]]:
    columns = list(read_columns(path).values())
    if len(columns) < 2:
        raise ConfigurationError(f"{path} needs two columns, under a header")
    return list(zip(*columns[:2], strict=True))


def _ontology(path: Path) -> Hierarchy:
    """DrugCell's and NeST's table: `kind` says whether a child is a gene."""
    table = read_columns(path)
    parents, children, kinds = (column(table, title, path) for title in ("parent", "child", "kind"))
    hierarchy = {parent: Term(name=parent, children=[], genes=[]) for parent in parents}
    for parent, child, kind in zip(parents, children, kinds, strict=True):
        if kind == "gene":
            hierarchy[parent]["genes"].append(symbol(child))
        elif child in hierarchy:
            hierarchy[parent]["children"].append(child)
    return hierarchy


def _gene_sets(path: Path) -> Hierarchy:
    rows = [line.split("\t") for line in read_text(path).splitlines() if line.strip()]
    if not rows or min(map(len, rows)) < 2:
        raise ConfigurationError(f"{path} is not GMT: a name, a description and genes, with tabs")
    return {
        f"set:{n}": Term(name=name, children=[], genes=[symbol(g.strip()) for g in genes if g])
        for n, (name, _, *genes) in enumerate(rows, start=1)
    }


def _signaling(path: Path) -> Hierarchy:
    """KPNN's edges, from regulator to target. A protein also reads its own gene."""
    targets = defaultdict(list)
    for parent, child in _pairs(path):
        targets[symbol(parent)].append(symbol(child))
    return {
        f"protein:{name}": Term(
            name=name,
            children=[f"protein:{child}" for child in own if child in targets and child != name],
            genes=[name, *(child for child in own if child not in targets)],
        )
        for name, own in targets.items()
    }


def _under(hierarchy: Hierarchy, root: str) -> Hierarchy:
    kept: Hierarchy = {}
    waiting = [root]
    while waiting:
        if (term := waiting.pop()) not in kept:
            kept[term] = hierarchy[term]
            waiting += kept[term]["children"]
    return kept
