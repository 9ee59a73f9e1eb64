"""The exported graph against Captum, and against the sums that it must keep."""

import numpy as np
import pytest
import torch

from oncopinion.bundle.genomic.card import GraphOutputs
from oncopinion.bundle.runtime import Graph
from oncopinion_models.genomic.deeplift import ExplainedNetwork
from oncopinion_models.genomic.export import export_graph, synthetic_inputs
from tests.captum_reference import CaptumReference
from tests.models.conftest import GENES, LABELS

CLOSE = {"rtol": 1e-4, "atol": 1e-4}


def inputs_for(network, cases, seed=0):
    inputs = synthetic_inputs(len(network.layout.source_of_input), len(GENES), LABELS, cases, seed)
    # Also a label alone and a rival alone.
    inputs["contrast"][3::8] = inputs["contrast"][3::8].clip(min=0)
    inputs["contrast"][5::8] = inputs["contrast"][5::8].clip(max=0)
    return inputs


@pytest.fixture(scope="module")
def exported(network):
    return export_graph(ExplainedNetwork(network, len(GENES) + 2), inputs_for(network, 4))


@pytest.mark.parametrize(("batch", "threads"), [(1, 1), (32, 1), (32, 2), (33, 4)])
def test_contributions_match_captum(network, exported, batch, threads):
    graph = Graph(exported, "cpu", threads)
    for seed in range(10):
        inputs = inputs_for(network, batch, seed)
        logits, of_inputs, of_genes, of_pathways = CaptumReference(network).explain(**inputs)

        found = graph.run(GraphOutputs, inputs)

        np.testing.assert_allclose(found.logits, logits, **CLOSE)
        np.testing.assert_allclose(found.input_contributions, of_inputs, **CLOSE)
        np.testing.assert_allclose(found.source_contributions[:, : len(GENES)], of_genes, **CLOSE)
        np.testing.assert_allclose(found.pathway_contributions, of_pathways, **CLOSE)


def test_inputs_and_sources_add_up_to_the_change_from_a_run_with_no_alterations(network, exported):
    graph, inputs = Graph(exported, "cpu", 1), inputs_for(network, 16)
    inputs["contrast"][:] = [0, 1, 0, -1]

    found = graph.run(GraphOutputs, inputs)
    baseline = graph.run(GraphOutputs, inputs | {"features": 0 * inputs["features"]})

    change = (found.logits - baseline.logits) @ [0, 1, 0, -1, 0]
    assert np.abs(change).mean() > 0.1
    np.testing.assert_allclose(found.score_change, change, **CLOSE)
    np.testing.assert_allclose(found.input_contributions.sum(axis=1), change, **CLOSE)
    np.testing.assert_allclose(found.source_contributions.sum(axis=1), change, **CLOSE)
    assert not found.input_contributions[inputs["features"] == 0].any()


def test_a_level_carries_all_but_what_can_go_around_it(network, exported):
    graph, inputs = Graph(exported, "cpu", 1), inputs_for(network, 16)
    # g0 to g3 and g5 to g8 are wired to level 1 alone; g9, g10, g11 and the factors skip it.
    inputs["features"][:, np.array(network.layout.source_of_input) == 4] = 0
    level_1 = [pathway.level == 1 for pathway in network.layout.pathways]

    found = graph.run(GraphOutputs, inputs)

    through = found.pathway_contributions[:, level_1].mean(axis=2).sum(axis=1)
    around = found.source_contributions[:, 9:].sum(axis=1)
    np.testing.assert_allclose(through + around, found.score_change, **CLOSE)


def test_an_untested_gene_scores_differently_from_a_normal_one(network):
    features = torch.zeros(1, len(network.layout.source_of_input), 1)
    tested = torch.ones(1, 1, 3, len(GENES))
    untested = tested.clone()
    untested[..., 0, 0] = 0

    assert not torch.allclose(network(features, tested).logits, network(features, untested).logits)
