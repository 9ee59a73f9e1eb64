import pytest
import torch

from oncopinion_models.genomic.network import Layout, PathwayNetwork
from oncopinion_models.genomic.recipe import Network
from oncopinion_models.genomic.wiring import wire_pathways

GENES = [f"g{n}" for n in range(12)]
# `left` has two parents, `root` has two skip edges, and g11 is in no pathway.
HIERARCHY = {
    "left": {"name": "Left", "children": [], "genes": ["g0", "g1", "g2"]},
    "right": {"name": "Right", "children": [], "genes": ["g2", "g3"]},
    "lone": {"name": "Lone", "children": [], "genes": ["g4", "g5", "g6", "g7", "g8"]},
    "middle": {"name": "Middle", "children": ["left", "right"], "genes": ["g9"]},
    "root": {"name": "Root", "children": ["middle", "lone"], "genes": ["g10"]},
    "other": {"name": "Other", "children": ["left"], "genes": ["g4"]},
}
LABELS = 4


@pytest.fixture(scope="module")
def network():
    torch.manual_seed(0)
    sources = [gene for gene in range(len(GENES)) for _ in range(1 + gene % 5)] + [12, 12, 13]
    layout = Layout(GENES, wire_pathways(HIERARCHY, GENES), sources, LABELS + 1)
    built = PathwayNetwork(
        layout,
        Network(members=3, units=2, head_units=8),
        torch.rand(layout.gene_inputs) + 0.5,
        -torch.rand(3, len(GENES), 2, LABELS + 1) / 5,
    )
    for parameter in built.parameters():
        torch.nn.init.normal_(parameter, std=0.6)
    built.freeze()
    return built
