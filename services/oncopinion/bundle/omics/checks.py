"""An omics bundle's check cases: what torch computed, which serving must compute again."""

from collections.abc import Iterator
from itertools import pairwise

import numpy as np
import orjson

from oncopinion.bundle.files import CHECKS, Bundle
from oncopinion.bundle.genomic.checks import TOLERANCE, unpack
from oncopinion.bundle.omics.card import GraphOutputs, OmicsCard, Survival
from oncopinion.bundle.omics.encode import ALTERATIONS
from oncopinion.bundle.runtime import Graph, Tensors
from oncopinion.knowledge.cancer_types import cancer_types
from oncopinion.platform.errors import IntegrityError

_INPUTS = "values", "measured", "contrast"


def run_omics_checks(bundle: Bundle, graph: Graph, batch: int) -> None:
    """Alone and in a full batch, where faults of threading show."""
    card = bundle.card_of(OmicsCard)
    packed = orjson.loads(bundle.files[CHECKS])["tensors"]
    expected = {name: unpack(packed[name]) for name in (*_INPUTS, *GraphOutputs._fields)}
    if not expected["values"].any():
        raise IntegrityError(f"{card.name} has no check cases")
    if problem := next(_misfits(card, expected), None):
        raise IntegrityError(f"the card of {card.name} {problem}")
    count = len(expected["values"])
    for size in (max(batch, count), 1):
        rows = np.arange(size) % count
        found = graph.run(GraphOutputs, {name: expected[name][rows] for name in _INPUTS})
        for name, tensor in found._asdict().items():
            wanted = expected[name][rows]
            if tensor.shape != wanted.shape or not np.allclose(
                tensor, wanted, rtol=TOLERANCE, atol=TOLERANCE
            ):
                raise IntegrityError(f"{card.name} fails its check cases on {graph.device}: {name}")


def _misfits(card: OmicsCard, tensors: Tensors) -> Iterator[str]:
    """A card that names other outputs than the graph has would mislabel them."""
    named, head = card.attribution, card.head
    widths = {
        "values": len(card.inputs),
        "scores": len(card.labels),
        "source_contributions": len(named.sources),
        "node_contributions": len(named.nodes),
        "edge_contributions": len(named.edges),
        "node_activity": len(named.nodes) * bool(named.activity),
        "strata": len(named.strata),
    }
    for name, width in widths.items():
        if tensors[name].shape[1] != width:
            yield f"does not fit its graph's {name}"
    if named.nodes and tensors["node_contributions"].shape[2] != named.members:
        yield "does not fit its graph's members"
    if not {one.source for one in card.inputs} <= {source.name for source in named.sources}:
        yield "has an input with no source"
    if not all(0 <= end < len(named.sources) for edge in named.edges for end in edge):
        yield "has an edge with no source"
    layers = {one.layer for one in card.inputs}
    if absent := card.scope.min_measured.keys() - layers:
        yield f"needs {min(absent)}, which is none of its inputs"
    for layer in layers & ALTERATIONS.keys():
        if len(card.frequencies.get(layer, ())) != sum(one.layer == layer for one in card.inputs):
            yield f"does not give the frequency of each {layer}"
    if "drug" in layers and not card.drugs:
        yield "has a drug among its inputs, and names no drugs"
    if unknown := set(card.scope.cancer_types) - cancer_types():
        yield f"names {min(unknown)}; the cancer types are: {', '.join(sorted(cancer_types()))}"
    if isinstance(head, Survival) and not _is_a_curve(head):
        yield "has no rising cumulative hazard from month 0 to its horizon"


def _is_a_curve(head: Survival) -> bool:
    return (
        len(head.months) == len(head.cumulative_hazard)
        and head.horizon_months in head.months
        and head.months[0] == 0 <= head.cumulative_hazard[0]
        and all(a <= b for row in (head.months, head.cumulative_hazard) for a, b in pairwise(row))
    )
