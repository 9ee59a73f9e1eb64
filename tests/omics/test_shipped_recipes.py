"""The shipped omics bundles against their recipes, and on cohorts that they never trained on."""

import re
import tomllib

import numpy as np
import pytest
from sklearn.metrics import accuracy_score, roc_auc_score

from oncopinion.bundle.files import Bundle
from oncopinion.bundle.omics.card import GraphOutputs
from oncopinion.bundle.omics.scaling import fit_scale, graph_inputs
from oncopinion.bundle.runtime import Graph
from oncopinion_models.omics.recipe import OmicsRecipe, load_recipe
from oncopinion_models.omics.tables import read_cohort
from tests.conftest import ROOT, SHARED, SHIPPED
from tests.omics.synthetic import RECIPES

NAMES = "breast-subtype", "breast-prognosis", "prostate-metastasis"


@pytest.mark.parametrize("name", NAMES)
def test_a_card_says_what_its_recipe_does(name):
    card, written = Bundle.read(SHIPPED.parent / name).card, load_recipe(name).card.model_dump()
    assert card.model_dump(include=set(written)) == written


def test_the_manual_lists_every_recipe_and_its_example_is_one():
    page = (ROOT / "docs/recipes.md").read_text()
    assert [name for name in RECIPES if name not in NAMES and f"| `{name}` |" not in page] == []
    example = tomllib.loads(re.search("```toml(.*?)```", page, re.DOTALL)[1])
    assert OmicsRecipe.model_validate(example).card.name == "my-model"


@pytest.mark.shared
@pytest.mark.parametrize(
    ("name", "site", "measure"),
    [("breast-subtype", "TCGA", "accuracy"), ("prostate-metastasis", "MSK", "AUC")],
)
def test_the_graph_reaches_the_figure_on_its_card(name, site, measure):
    recipe, bundle = load_recipe(name), Bundle.read(SHIPPED.parent / name)
    card = bundle.card
    cohort = read_cohort(recipe.external[site], recipe.outcome, SHARED).aligned(card.inputs)
    inputs = graph_inputs(cohort.values, fit_scale(card.inputs, cohort.values))
    inputs["contrast"] = np.zeros((len(cohort), len(card.labels)), np.float32)
    scores = Graph(bundle.files["model.onnx"], "cpu", 1).run(GraphOutputs, inputs).scores
    found = (
        roc_auc_score(cohort.outcome.values, scores[:, 1] - scores[:, 0])
        if measure == "AUC"
        else accuracy_score(cohort.outcome.values, scores.argmax(axis=1))
    )
    assert found == pytest.approx(card.validation[site][measure].value, abs=0.002)
    assert round(found, 3) >= 0.8
