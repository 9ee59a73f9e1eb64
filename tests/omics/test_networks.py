"""The blocks, and every recipe's network, export and explanation."""

import weakref
from collections import Counter
from dataclasses import replace

import numpy as np
import pytest
import torch
from captum.attr import DeepLift
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.special import softmax
from torch import nn

from oncopinion.bundle.omics.card import GraphOutputs, Input
from oncopinion.bundle.runtime import Graph
from oncopinion_models.genomic.wiring import wire_pathways
from oncopinion_models.omics.blocks import Bend, Convolution, Dense, Wires
from oncopinion_models.omics.export import build_bundle, describe, synthetic_inputs
from oncopinion_models.omics.fitting import cox_loss
from oncopinion_models.omics.model import fit
from oncopinion_models.omics.network import Network
from oncopinion_models.omics.rlipp import improvement
from oncopinion_models.omics.tape import Tape
from oncopinion_models.omics.wiring import Wiring, rewire, wire
from oncopinion_models.validation import survival
from tests.omics.synthetic import (
    GENES,
    KNOWLEDGE,
    RECIPES,
    SETS,
    planted,
    tiny_bundle,
    tiny_model,
    tiny_recipe,
)

LONGER = {"epochs": 12, "penalty": 0.05}


def assert_exported(bundle, fitted):
    inputs = synthetic_inputs(bundle.card, 7, seed=5)
    found = Graph(bundle.files["model.onnx"], "cpu", 2).run(GraphOutputs, inputs)
    expected = fitted.network(*map(torch.from_numpy, inputs.values()))
    for ours, torchs in zip(found, expected, strict=True):
        np.testing.assert_allclose(ours, torchs, atol=1e-4, rtol=0, strict=True)
    assert np.abs(found.score_change).max() > 1e-3
    for parts in (found.input_contributions, found.source_contributions):
        np.testing.assert_allclose(parts.sum(axis=1), found.score_change, atol=1e-4)
    assert not found.input_contributions[inputs["measured"] == 0].any()


@pytest.mark.parametrize("name", RECIPES)
def test_export_matches_torch_and_contributions_add_up(name):
    assert_exported(tiny_bundle(name), tiny_model(name)[2])


@pytest.mark.parametrize("name", ["drugcell", "deepmocca", "pathcnn"])
def test_export_of_the_gathers_that_large_networks_use(name, monkeypatch):
    monkeypatch.setattr("oncopinion_models.omics.blocks._DENSE_SHARE", 2)
    _, cohort, _ = tiny_model(name)
    recipe = tiny_recipe(name, network={"depth": 2, "units": 2})
    fitted = fit(recipe, KNOWLEDGE, cohort)
    assert_exported(build_bundle(fitted, describe(recipe, fitted, cohort, {})), fitted)


@pytest.mark.parametrize("name", ["pasnet", "cox-nnet", "glrp", "mogonet", "pathcnn", "vega"])
@pytest.mark.parametrize("kind", ["classes", "survival", "regression"])
def test_each_head_learns_the_planted_genes(name, kind):
    cohort, knowledge = planted(kind)
    fitted = fit(tiny_recipe(name, training=LONGER), knowledge, cohort)
    unseen, _ = planted(kind, seed=1)
    truth = unseen.values[:, :5].sum(axis=1)
    assert np.corrcoef(fitted.predict(unseen)[:, -1], truth)[0, 1] > 0.7


def test_the_planted_pathway_leads_and_a_knockout_removes_it():
    cohort, knowledge = planted("regression")
    fitted = fit(tiny_recipe("pasnet", training=LONGER), knowledge, cohort)
    importance = np.abs(fitted.explain(cohort).node_contributions.mean(axis=2)).mean(axis=0)
    assert fitted.attribution.nodes[importance.argmax()].name == "cycle"
    inputs = [*map(torch.from_numpy, fitted.encode(cohort).values())]
    without = fitted.network.scores(*inputs, torch.tensor(importance == importance.max()))
    assert without.std() < fitted.predict(cohort).std() / 3
    unseen, _ = planted("regression", seed=1)
    errors = np.abs(fitted.predict(unseen)[:, 0] - unseen.outcome.values)
    assert 0.8 < np.mean(errors <= fitted.head.margin) < 0.99


def test_the_subnetwork_is_the_planted_one():
    cohort, knowledge = planted("classes")
    fitted = fit(tiny_recipe("glrp", training=LONGER), knowledge, cohort)
    strongest = np.abs(fitted.explain(cohort).edge_contributions).mean(axis=0).argsort()[-3:]
    named = fitted.attribution
    assert {named.sources[end].name for n in strongest for end in named.edges[n]} <= {
        *SETS["cycle"]
    }


def test_activity_follows_its_pathway_and_strata_are_nearest_centers():
    cohort, knowledge = planted("classes")
    cohort.values[:, 5:10] += 2 * np.random.default_rng(7).normal(size=(len(cohort), 1))
    fitted = fit(tiny_recipe("vega", training=LONGER), knowledge, cohort)
    found = fitted.explain(cohort)
    repair = [node.name for node in fitted.attribution.nodes].index("repair")
    assert np.corrcoef(found.node_activity[:, repair], cohort.values[:, 5:10].sum(1))[0, 1] > 0.9
    distances = torch.cdist(torch.tensor(found.node_activity), fitted.network.centers)
    np.testing.assert_array_equal(found.strata.argmax(axis=1), distances.argmin(dim=1))
    assert found.strata.sum(axis=0).min() > 0


def test_grad_cam_is_what_autograd_gives():
    _, cohort, fitted = tiny_model("pathcnn")
    values, measured = map(torch.from_numpy, fitted.encode(cohort).values())
    explained, tape = fitted.network, Tape()
    explained.run(values, measured, tape)
    maps = tape.marks[0].requires_grad_()
    by_label = explained.network.readout(maps.flatten(1, 2)[:, :, None])[:, :, 0]
    (gradient,) = torch.autograd.grad((by_label[:, 0] - by_label[:, 1]).sum(), maps)
    cam = (gradient.mean(dim=1, keepdim=True) * maps).sum(dim=2).relu().mean(dim=0).T.detach()
    ours = fitted.explain(cohort, np.array([1, -1, 0])).node_activity
    np.testing.assert_allclose(ours / ours.max(), cam / cam.max(), atol=1e-5)


def test_no_alteration_lowers_a_monotone_score():
    cohort, knowledge = planted("classes", ("mutation",))
    protective = replace(cohort, outcome=replace(cohort.outcome, values=1 - cohort.outcome.values))
    for monotone in (True, False):
        recipe = tiny_recipe("prostate-metastasis", network={"monotone": monotone})
        found = fit(recipe, knowledge, protective).explain(cohort, np.array([-1, 1]))
        assert (found.input_contributions.min() >= 0) == monotone


def test_stated_shares_move_the_probabilities_by_bayes_rule():
    cohort, knowledge = planted("classes")
    classes = {"classes": {"low": ["0"], "high": ["1"]}}
    odds = []
    for shares in ({}, {"low": 1, "high": 4}):
        fitted = fit(tiny_recipe("kpnn", outcome=classes | {"shares": shares}), knowledge, cohort)
        low, high = softmax(fitted.predict(cohort), axis=1).T
        odds.append(high / low)
    np.testing.assert_allclose(odds[1], 4 * odds[0], rtol=1e-3)


def test_another_site_is_its_own_reference():
    _, cohort, fitted = tiny_model("breast-subtype")
    shifted = replace(cohort, values=cohort.values * 2 + 3)
    elsewhere = fitted.predict(replace(shifted, site="elsewhere"))
    np.testing.assert_allclose(elsewhere, fitted.predict(cohort), atol=1e-4)
    assert not np.allclose(fitted.predict(shifted), elsewhere, atol=0.1)


@pytest.mark.filterwarnings("ignore:::captum.*")
def test_the_tape_is_captums_deeplift():
    torch.manual_seed(0)
    first, bend, second = Dense(1, 6, 4), Bend(1, 4, 1, 1), Dense(1, 4, 1)
    plain = nn.Sequential(nn.Linear(6, 4), nn.Tanh(), nn.Linear(4, 1))
    plain[0].weight.data, plain[0].bias.data = first.weight.data[0], bend.bias.data.flatten()
    plain[2].weight.data = second.weight.data[0]
    rows, tape = torch.randn(9, 6), Tape()
    x = rows.T[None, :, None]
    y = tape.linear(second, tape.bend(bend, tape.linear(first, x)))
    tape.pull(y, torch.ones_like(y))
    expected = DeepLift(plain).attribute(rows.clone().requires_grad_(), target=0)
    torch.testing.assert_close(tape.contribution(x)[0].T, expected, atol=1e-4, rtol=0)


def test_a_tape_is_freed_without_the_garbage_collector():
    _, cohort, fitted = tiny_model("breast-prognosis")
    tape = Tape()
    fitted.network.run(*map(torch.from_numpy, fitted.encode(cohort).values()), tape)
    alive = weakref.ref(tape)
    del tape
    assert alive() is None


@settings(max_examples=20, deadline=None, derandomize=True)
@given(st.sets(st.tuples(st.integers(0, 19), st.integers(0, 9)), min_size=1), st.integers(1, 3))
def test_wires_are_a_masked_matrix_and_back_is_its_transpose(edges, units):
    torch.manual_seed(0)
    weight, x, m = (
        torch.randn(2, *s) for s in ((len(edges), units, 2), (20, 2, 3), (10, units, 3))
    )
    expected = torch.zeros_like(m)
    for n, (source, target) in enumerate(edges):
        expected[:, target] += weight[:, n] @ x[:, source]
    wires, convolution = Wires(list(edges), 20, 10, weight), Convolution(2, (2, units), 1)
    torch.testing.assert_close(wires(x), expected)
    wires.freeze()
    for block, given_x in ((wires, x), (convolution, x[:, :10])):
        forth, back = (block(given_x) * m).sum(), (given_x * block.back(m)).sum()
        torch.testing.assert_close(forth, back, atol=1e-3, rtol=0)


def test_cox_loss_with_ties_is_that_of_the_validation_code():
    random = np.random.default_rng(0)
    months, events, scores = random.integers(9, size=50), random.random(50) < 0.6, random.random(50)
    ours = cox_loss(*(torch.tensor(a[None], dtype=torch.float64) for a in (scores, months, events)))
    assert float(ours) * 50 == pytest.approx(survival.cox_loss(months, events, scores)[0])


@pytest.mark.parametrize("seed", range(3))
def test_rewiring_keeps_every_degree_and_changes_the_edges(seed):
    links = sorted({tuple(sorted(map(GENES.index, link))) for link in KNOWLEDGE.links})
    inputs = [Input(layer="expression", name=gene) for gene in GENES]
    real = Wiring(inputs, wire_pathways(KNOWLEDGE.hierarchy, set(GENES)), links)
    random = rewire(real, seed)

    def edges(wiring):
        return {(c, p.id) for p in wiring.pathways for c in p.children}, set(wiring.links)

    (before, linked), (after, relinked) = edges(real), edges(random)
    for end in (0, 1):
        assert Counter(e[end] for e in before) == Counter(e[end] for e in after)
    assert Counter(np.ravel(links)) == Counter(np.ravel(list(relinked)))
    assert len(before & after) < len(before) / 2
    assert len(linked & relinked) < len(linked) / 2


def test_modules_find_genes_that_move_together():
    cohort, _ = planted("survival")
    cohort.values[:, 5:10] += 3 * np.random.default_rng(7).normal(size=(len(cohort), 1))
    modules = wire(tiny_recipe("salmon"), KNOWLEDGE, cohort.inputs, cohort.values).pathways
    (module,) = (module for module in modules if "TP53" in module.genes)
    assert module.genes >= set(SETS["repair"])
    assert set(module.name.removeprefix("Co-expressed with ").split(", ")) <= set(SETS["repair"])
    assert len(module.genes) < 8


def test_rlipp_is_high_only_for_a_node_that_adds_to_its_children():
    children = np.random.default_rng(0).normal(size=(300, 2))
    product, total = children.prod(axis=1), children.sum(axis=1)
    assert improvement(product[:, None], children, product) > 3
    assert improvement(total[:, None], children, total) == pytest.approx(0, abs=0.01)
    assert improvement(children[:, :1], children, total) < -0.2
    named = tiny_bundle("drugcell").card.attribution
    assert list(named.rlipp) == [node.id for node in named.nodes]


@pytest.mark.parametrize("name", ["drugcell", "deepmocca", "mogonet", "pathcnn", "vega"])
def test_a_network_built_on_another_device_leaves_no_tensor_behind(name):
    """torch's `meta` device has shapes and no values, and stands in for a GPU."""
    recipe, cohort, _ = tiny_model(name)
    molecular = [one for one in cohort.inputs if one.layer not in ("clinical", "drug")]
    wiring = wire(recipe, KNOWLEDGE, molecular, cohort.values[:, : len(molecular)])
    with torch.device("meta"):
        network = Network(wiring, recipe.network, 2, 3, cohort.values)

    def tensors(thing):
        if isinstance(thing, torch.Tensor):
            yield thing
        elif isinstance(thing, list | tuple | dict):
            for part in thing.values() if isinstance(thing, dict) else thing:
                yield from tensors(part)
        elif type(thing).__module__.startswith(("oncopinion_models", "torch.nn")):
            yield from tensors(vars(thing))

    assert {tensor.device.type for tensor in tensors(network)} == {"meta"}
