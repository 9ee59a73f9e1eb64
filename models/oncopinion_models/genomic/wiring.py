"""A knowledge hierarchy, cut down to a cohort's genes and sorted into levels."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from graphlib import CycleError, TopologicalSorter

from oncopinion.knowledge.pathways import Hierarchy
from oncopinion.platform.errors import ConfigurationError


@dataclass(frozen=True)
class Pathway:
    id: str
    name: str
    level: int  # One above its highest child; genes are level 0.
    genes: frozenset[str]  # Its descendants' too.
    children: tuple[str, ...]  # Pathways and genes, of any lower level.


def wire_pathways(
    hierarchy: Hierarchy,
    genes: Collection[str],
    *,
    min_genes: int = 1,
    max_depth: int | None = None,
    exclude: Sequence[str] = (),
) -> list[Pathway]:
    """Keep the pathways that a network can tell apart, ordered by level.

    A pathway goes if it has under `min_genes` genes, lies over `max_depth` steps below a root, or
    has the same genes as a more specific one. Its parents take over its children. What is reached
    only through a pathway in `exclude` goes too, and its genes are not taken over.
    """
    children = {
        term: [child for child in content["children"] if child not in exclude]
        for term, content in hierarchy.items()
    }
    try:
        bottom_up = list(TopologicalSorter(children).static_order())
    except CycleError as error:
        raise ConfigurationError(f"the hierarchy has a cycle: {error.args[1]}") from None
    roots = set(hierarchy).difference(exclude, *(c["children"] for c in hierarchy.values()))
    depth = dict.fromkeys(roots, 0)
    for term in reversed(bottom_up):
        for child in children[term] if term in depth else ():
            depth[child] = min(depth.get(child, len(hierarchy)), depth[term] + 1)

    members: dict[str, frozenset[str]] = {}
    nearest_kept: dict[str, set[frozenset[str]]] = {}
    kept: dict[frozenset[str], Pathway] = {}
    for term in sorted(depth, key=bottom_up.index):
        own = frozenset(gene for gene in hierarchy[term]["genes"] if gene in genes)
        members[term] = own.union(*(members[child] for child in children[term]))
        below = set().union(*(nearest_kept[child] for child in children[term]))
        if len(members[term]) < min_genes or (max_depth is not None and depth[term] > max_depth):
            nearest_kept[term] = below
            continue
        nearest_kept[term] = {members[term]}
        if members[term] not in kept:
            kept[members[term]] = Pathway(
                id=term,
                name=hierarchy[term]["name"],
                level=1 + max((kept[child].level for child in below), default=0),
                genes=members[term],
                children=tuple(
                    sorted(
                        [kept[child].id for child in below] + [*members[term].difference(*below)]
                    )
                ),
            )
    return sorted(kept.values(), key=lambda pathway: (pathway.level, pathway.id))
