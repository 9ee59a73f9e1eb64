"""What a network's edges are: from knowledge, from co-expression, or at random as a control."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import TypeVar

import numpy as np
from scipy.cluster import hierarchy as clustering

from oncopinion.bundle.omics.card import Input
from oncopinion.bundle.omics.scaling import Matrix
from oncopinion.platform.errors import ConfigurationError
from oncopinion_models.genomic.sparse import Edge
from oncopinion_models.genomic.wiring import Pathway, wire_pathways
from oncopinion_models.omics.knowledge import Knowledge
from oncopinion_models.omics.recipe import OmicsRecipe

_SWAPS_PER_EDGE = 10
End = TypeVar("End", str, int)


@dataclass(frozen=True)
class Wiring:
    inputs: list[Input]  # The molecular ones.
    pathways: list[Pathway] = field(default_factory=list)
    links: list[Edge] = field(default_factory=list)  # Of genes in a graph; of inputs in views.

    @property
    def genes(self) -> list[str]:
        return list(dict.fromkeys(one.name for one in self.inputs))

    def columns_of(self, pathways: Sequence[Pathway]) -> list[list[int]]:
        """The inputs of each one's genes."""
        columns = defaultdict(list)
        for column, one in enumerate(self.inputs):
            columns[one.name].append(column)
        return [sorted(n for gene in p.genes for n in columns[gene]) for p in pathways]


def wire(recipe: OmicsRecipe, knowledge: Knowledge, inputs: list[Input], values: Matrix) -> Wiring:
    """`values` are the training patients' scaled molecular inputs."""
    design, bare = recipe.network, Wiring(inputs)
    if design.family == "dense":
        return bare
    if design.family == "modules":
        return replace(bare, pathways=_modules(inputs, values, design.groups))
    if design.family == "views":
        return replace(bare, links=_nearest(inputs, values, design.groups))
    if design.family == "graph":
        at = {gene: n for n, gene in enumerate(bare.genes)}
        pairs = ((at[a], at[b]) for a, b in knowledge.links if a in at and b in at and a != b)
        wiring = replace(bare, links=sorted({(min(pair), max(pair)) for pair in pairs}))
    else:
        wiring = replace(bare, pathways=_pathways(recipe, knowledge, bare.genes))
    if not (wiring.links or wiring.pathways):
        raise ConfigurationError(
            f"{knowledge.release} connects none of the cohort's {len(bare.genes)} genes; "
            "check that both use gene symbols, or lower `knowledge.min_genes`"
        )
    return wiring


def _pathways(recipe: OmicsRecipe, knowledge: Knowledge, genes: list[str]) -> list[Pathway]:
    source = recipe.knowledge
    assert source is not None
    cuts = source.model_dump(include={"min_genes", "max_depth", "exclude"})
    pathways = wire_pathways(knowledge.hierarchy, set(genes), **cuts)
    if recipe.network.family == "hierarchy" and not recipe.network.flat:
        return pathways
    small = (p for p in pathways if len(p.genes) <= (source.max_genes or len(genes)))
    return [replace(p, level=1, children=tuple(sorted(p.genes))) for p in small]


def directions(values: Matrix) -> Matrix:
    """Each column centered and of length 1, so that products are correlations."""
    centered = values - values.mean(axis=0)
    unit: Matrix = centered / np.maximum(np.linalg.norm(centered, axis=0), 1e-9)
    return unit


def _modules(inputs: list[Input], values: Matrix, count: int) -> list[Pathway]:
    """Ward's clusters of the genes, each gene by its first layer."""
    first = {one.name: n for n, one in reversed(list(enumerate(inputs)))}
    genes, profiles = np.array(list(first)), directions(values[:, list(first.values())])
    cluster = clustering.fcluster(clustering.ward(profiles.T), count, "maxclust")
    modules = []
    for number in np.unique(cluster):
        own = profiles[:, cluster == number]
        central = genes[cluster == number][np.argsort(-own.T @ own.mean(axis=1))].tolist()
        name = f"Co-expressed with {', '.join(central[:3])}"
        modules.append(Pathway(f"module:{number}", name, 1, frozenset(central), tuple(central)))
    return modules


def _nearest(inputs: list[Input], values: Matrix, count: int) -> list[Edge]:
    """Links each input to those of its layer that it correlates with most."""
    links = set()
    for layer in dict.fromkeys(one.layer for one in inputs):
        columns = [n for n, one in enumerate(inputs) if one.layer == layer]
        profiles = directions(values[:, columns])
        for own, column in enumerate(columns):
            closest = np.argsort(-profiles[:, own] @ profiles)[: count + 1]
            links |= {(min(column, columns[n]), max(column, columns[n])) for n in closest}
    return sorted((a, b) for a, b in links if a != b)


def rewire(wiring: Wiring, seed: int, *, within_layers: bool = False) -> Wiring:
    """Random edges, with every gene and node keeping its number of them in each direction."""
    random = np.random.default_rng(seed)
    links: defaultdict[str, list[Edge]] = defaultdict(list)
    for link in wiring.links:
        links[wiring.inputs[link[0]].layer if within_layers else ""].append(link)
    level = {pathway.id: pathway.level for pathway in wiring.pathways}
    alike = defaultdict(list)  # Swaps between the same two levels cannot make a cycle.
    for pathway in wiring.pathways:
        for child in pathway.children:
            kind = (level[child], pathway.level) if child in level else None
            alike[kind].append((child, pathway.id))
    children = defaultdict(list)
    for edges in alike.values():
        for child, parent in _swapped(edges, random, directed=True):
            children[parent].append(child)
    rewired: dict[str, Pathway] = {}
    for pathway in wiring.pathways:
        own = sorted(children[pathway.id])
        genes = frozenset().union(*(rewired[c].genes if c in level else {c} for c in own))
        rewired[pathway.id] = replace(pathway, children=tuple(own), genes=genes)
    swapped = [link for own in links.values() for link in _swapped(own, random, directed=False)]
    return Wiring(wiring.inputs, list(rewired.values()), sorted(swapped))


def _swapped(
    edges: Sequence[tuple[End, End]], random: np.random.Generator, *, directed: bool
) -> list[tuple[End, End]]:
    """Maslov and Sneppen's swaps: a-b and c-d become a-d and c-b, unless either exists."""
    edges, present = list(edges), set(edges)
    for i, j, turn in random.integers(len(edges), size=(_SWAPS_PER_EDGE * len(edges), 3)).tolist():
        (a, b), (c, d) = edges[i], edges[j][::-1] if turn % 2 and not directed else edges[j]
        new = [(x, y) if directed or x < y else (y, x) for x, y in ((a, d), (c, b))]
        if a != d and c != b and present.isdisjoint(new):
            present -= {edges[i], edges[j]}
            present.update(new)
            edges[i], edges[j] = new
    return edges
