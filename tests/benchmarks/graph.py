"""One ONNX graph against the same sparse network under per-layer Captum."""

from functools import partial

import numpy as np
import torch

from oncopinion.bundle.files import Bundle
from oncopinion.bundle.genomic.card import GraphOutputs
from oncopinion.bundle.runtime import Graph
from oncopinion_models.genomic.deeplift import ExplainedNetwork
from oncopinion_models.genomic.export import export_graph, synthetic_inputs
from oncopinion_models.genomic.network import PathwayNetwork
from oncopinion_models.genomic.recipe import load_recipe
from oncopinion_models.genomic.training import lay_out
from tests.benchmarks.timing import median_seconds, ratio_row
from tests.captum_reference import CaptumReference
from tests.conftest import SHIPPED

TARGETS = {1: 5, 32: 10}


def compare_with_captum():
    """The shipped model's wiring with random weights, since a bundle holds no torch weights."""
    torch.set_num_threads(1)
    torch.manual_seed(0)
    card, recipe = Bundle.read(SHIPPED).card, load_recipe("tumor-origin")
    layout = lay_out(recipe, card.encode, len(card.labels))
    log_absence = -torch.rand(3, len(layout.genes), 2, layout.classes) / 100
    network = PathwayNetwork(layout, recipe.network, torch.ones(layout.gene_inputs), log_absence)
    cases = partial(synthetic_inputs, len(card.encode.inputs), len(layout.genes), len(card.labels))
    explained = ExplainedNetwork(network, len(card.attribution.sources))
    graph, captum = Graph(export_graph(explained, cases(4)), "cpu", 1), CaptumReference(network)
    rows = []
    for batch, target in TARGETS.items():
        inputs = cases(batch)
        np.testing.assert_allclose(
            graph.run(GraphOutputs, inputs).pathway_contributions,
            captum.explain(**inputs)[-1],
            atol=1e-5,
        )
        ours = median_seconds(partial(graph.run, GraphOutputs, inputs), 200)
        peer = median_seconds(partial(captum.explain, **inputs), 20)
        rows.append(ratio_row(f"genomic graph, batch of {batch}; Captum", ours, peer, target))
    return rows
