"""Synthetic cohorts with a planted pathway, and a tiny bundle of each recipe."""

from functools import cache

import numpy as np

from oncopinion.bundle.omics.card import REFERENCED, Input
from oncopinion_models.omics.cohort import Cohort, Outcome
from oncopinion_models.omics.export import build_bundle, describe
from oncopinion_models.omics.knowledge import Knowledge
from oncopinion_models.omics.model import fit
from oncopinion_models.omics.recipe import OmicsRecipe, recipe_names
from oncopinion_models.recipe import checked, overridden, read_recipe

RECIPES = recipe_names()
SETS = {
    "cycle": ["RB1", "CDK4", "CDK6", "CCND1", "CDKN2A"],  # The outcome follows this one.
    "repair": ["TP53", "ATM", "BRCA1", "BRCA2", "CHEK2"],
    "kinases": ["EGFR", "ERBB2", "MET", "KIT", "ALK"],
    "relays": ["KRAS", "BRAF", "PIK3CA", "PTEN", "AKT1"],
    "hormones": ["AR", "ESR1", "FOXA1", "GATA3", "SPOP"],
}
GENES = [*(gene for genes in SETS.values() for gene in genes), "MYC", "APC"]
MIRNAS = [f"hsa-mir-{number}" for number in (21, 22, 25, 31, 93, 155)]
DRUGS = {"alphanib": [1, 2], "betamab": [2, 3], "gammastat": [4]}
_NUMBERS = {
    "age at diagnosis": (30, 90),
    "tumor size": (5, 80),
    "positive nodes": (0, 10),
    "grade": (1, 4),
}
KNOWLEDGE = Knowledge(
    "Synthetic pathways, version 1",
    {name: {"name": name, "children": [], "genes": genes} for name, genes in SETS.items()}
    | {"signaling": {"name": "signaling", "children": ["kinases", "relays"], "genes": ["MYC"]}},
    [(genes[n - 1], gene) for genes in SETS.values() for n, gene in enumerate(genes)],
)


def planted(kind, layers=("expression",), clinical=(), classes=("low", "high"), rows=150, seed=0):
    """A cohort whose outcome rises with the genes of `cycle`, and its knowledge."""
    random, columns = np.random.default_rng(seed), {}
    for layer in layers:
        if layer == "drug":
            given = random.choice(list(DRUGS), rows)
            for bit in range(1, 5):
                columns[Input(layer=layer, name=str(bit))] = [bit in DRUGS[d] for d in given]
            continue
        for name in MIRNAS if layer == "mirna" else GENES:
            drawn = random.normal(6, 1, rows) if layer in REFERENCED else random.random(rows) < 0.2
            columns[Input(layer=layer, name=name)] = drawn
    for name in clinical:
        one = Input(layer="clinical", name=name, equals="" if name in _NUMBERS else "positive")
        columns[one] = random.integers(*_NUMBERS.get(name, (0, 2)), rows)
    values = np.array(list(columns.values()), np.float32).T
    signal = values[:, [one.name in SETS["cycle"] for one in columns]].sum(axis=1)
    signal = (signal - signal.mean()) / signal.std() + random.normal(0, 0.3, rows)
    events = np.ones(rows, bool)
    if kind == "classes":
        ranks = signal.argsort().argsort()
        outcome = Outcome(kind, list(classes), ranks * len(classes) // rows, events)
    elif kind == "survival":
        death, leaving = random.exponential(120 * np.exp(-1.5 * signal)), random.random(rows) * 300
        outcome = Outcome(kind, ["death"], np.minimum(death, leaving), death < leaving)
    else:
        outcome = Outcome(kind, ["response"], 10 + 2 * signal, events)
    patients = np.array([f"synthetic-{seed}-{n}" for n in range(rows)])
    return Cohort(patients, list(columns), values, outcome), KNOWLEDGE


def tiny_recipe(name, **changes):
    values = read_recipe(name)
    small = {
        "inputs": {"min_patients": 3},
        "training": {"members": 2, "epochs": 3, "batch_size": 40, "learning_rate": 0.03},
        "validation": {"folds": 2, "shuffles": 0, "drivers": None},
        "network": {"groups": min(values["network"].get("groups", 4), 4)},
    }
    if "knowledge" in values:
        small["knowledge"] = {"min_genes": 2, "exclude": [], "root": ""}
    return checked(OmicsRecipe, overridden(overridden(values, small), changes))


@cache
def tiny_model(name):
    """The recipe, a cohort of its layers and outcome, and the model fitted on it."""
    recipe = tiny_recipe(name)
    classes = tuple(recipe.outcome.classes) or ("low", "middle", "high")
    cohort, knowledge = planted(
        recipe.outcome.kind, recipe.data.layers, recipe.data.clinical, classes
    )
    return recipe, cohort, fit(recipe, knowledge, cohort)


@cache
def tiny_bundle(name):
    recipe, cohort, fitted = tiny_model(name)
    drugs = DRUGS if "drug" in recipe.data.layers else {}
    return build_bundle(fitted, describe(recipe, fitted, cohort, drugs))


_OWN_RECIPE = """\
kind = "omics"
data = { folder = "own", layers = ["expression"] }
external.other = { folder = "other", layers = ["expression"] }
outcome = { kind = "classes", column = "response" }
knowledge = { format = "gmt", release = "Synthetic sets 1", path = "sets.gmt" }
network = { family = "hierarchy" }
training = { members = 2, epochs = 30, batch_size = 16, learning_rate = 0.03, missing = 0.1 }
validation = { folds = 2, shuffles = 0 }

[card]
name = "own-model"
intended_use = "A test."
population = "Synthetic patients."
notice = "For research use only."
limits = []
credits = []
"""


def write_study(folder):
    """Two cohorts as tables, gene sets, and a recipe for them, whose path it returns."""
    for seed, name in enumerate(("own", "other")):
        cohort, _ = planted("classes", rows=60, seed=seed)
        labels = np.array(cohort.outcome.labels)[cohort.outcome.values]
        tables = {
            "samples": [["sample_id", "patient_id", "response"]]
            + [[s, f"p{seed}-{n}", labels[n]] for n, s in enumerate(cohort.patients)],
            "expression": [["sample_id", *GENES]]
            + [[s, *map(str, row)] for s, row in zip(cohort.patients, cohort.values, strict=True)],
        }
        (folder / name).mkdir()
        for table, rows in tables.items():
            (folder / name / f"{table}.csv").write_text("\n".join(map(",".join, rows)))
    sets = ("\t".join([name, "", *genes]) for name, genes in SETS.items())
    (folder / "sets.gmt").write_text("\n".join(sets))
    (folder / "recipe.toml").write_text(_OWN_RECIPE)
    return folder / "recipe.toml"
