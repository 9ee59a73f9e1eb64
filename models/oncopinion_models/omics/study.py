"""A recipe with its knowledge and cohorts, checked before any training."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from oncopinion.bundle.omics.card import REFERENCED
from oncopinion.platform.errors import ConfigurationError
from oncopinion_models.omics.cohort import Cohort
from oncopinion_models.omics.files import read_text, symbol
from oncopinion_models.omics.knowledge import Knowledge, load_knowledge
from oncopinion_models.omics.recipe import OmicsRecipe, Target
from oncopinion_models.omics.tables import read_cohort

_NOT_OF_GENES = "mirna", "clinical", "drug"
_MIN_PATIENTS = 20
_MIN_OF_EACH = 5  # Of a class, or with an event: one for each fold.


@dataclass(frozen=True)
class Study:
    recipe: OmicsRecipe
    knowledge: Knowledge
    development: Cohort
    external: dict[str, Cohort]
    data: Path


def load_study(recipe: OmicsRecipe, data: Path) -> Study:
    knowledge, target = load_knowledge(recipe.knowledge, data), recipe.outcome
    development = read_cohort(recipe.data, target, data)
    _require_signal(development, target)
    if target.kind == "classes" and not target.classes:
        found = {label: [label] for label in development.outcome.labels}
        target = target.model_copy(update={"classes": found})
    external = {name: read_cohort(source, target, data) for name, source in recipe.external.items()}
    for name, cohort in external.items():
        if set(cohort.inputs).isdisjoint(development.inputs):
            raise ConfigurationError(f"{name} measures none of the training cohort's inputs")
        if len(np.unique(cohort.outcome.values)) < 2 or not cohort.outcome.events.any():
            raise ConfigurationError(f"{name} has one outcome only, so it cannot test a model")
        _require_apart(development, cohort, name)
    if recipe.inputs.genes:
        listed = set(map(symbol, read_text(data / recipe.inputs.genes).split()))
        development = development.aligned(
            [i for i in development.inputs if i.name in listed or i.layer in _NOT_OF_GENES]
        )
    if recipe.inputs.shared_with_external:
        everywhere = set(development.inputs).intersection(*(c.inputs for c in external.values()))
        development = development.aligned([one for one in development.inputs if one in everywhere])
    external = {name: cohort.aligned(development.inputs) for name, cohort in external.items()}
    return Study(recipe, knowledge, development, external, data)


def _require_signal(cohort: Cohort, target: Target) -> None:
    outcome = cohort.outcome
    if len(np.unique(outcome.values)) < 2:
        what = "class" if outcome.kind == "classes" else "value"
        raise ConfigurationError(f"`{target.column}` has one {what} only: nothing can be learned")
    if (patients := len(set(cohort.patients))) < _MIN_PATIENTS:
        raise ConfigurationError(f"the cohort has {patients} patients, and needs {_MIN_PATIENTS}")
    kinds = {}
    if outcome.kind == "classes":
        kinds = {f"of class {name}": outcome.values == n for n, name in enumerate(outcome.labels)}
    elif outcome.kind == "survival":
        kinds = {"with an event": outcome.events}
        kinds["followed to the horizon"] = outcome.values >= target.horizon_months
    for kind, rows in kinds.items():
        if (count := len(set(cohort.patients[rows]))) < _MIN_OF_EACH:
            raise ConfigurationError(
                f"the cohort has {count} patients {kind}, and needs {_MIN_OF_EACH}"
            )
    if copies := sum(len(owners) > 1 for owners in _owners(cohort).values()):
        raise ConfigurationError(
            f"{copies} profiles appear under several patient ids, and would fall in different "
            "folds; give each patient one `patient_id`"
        )


def _require_apart(development: Cohort, external: Cohort, name: str) -> None:
    if shared := set(development.patients) & set(external.patients):
        raise ConfigurationError(
            f"{len(shared)} patients are in both the training cohort and {name}; remove them from "
            "one, or, if they are different people, give their ids a prefix"
        )
    if copies := _owners(development).keys() & _owners(external.aligned(development.inputs)).keys():
        raise ConfigurationError(
            f"{len(copies)} profiles of the training cohort are in {name} under other ids"
        )


def _owners(cohort: Cohort) -> dict[bytes, set[str]]:
    """The patients of each continuous profile. Two tumors may well have the same mutations."""
    profiles = cohort.values[:, [one.layer in REFERENCED for one in cohort.inputs]]
    owners: dict[bytes, set[str]] = {}
    for patient, profile in zip(cohort.patients, profiles, strict=True):
        if len(np.unique(known := profile[~np.isnan(profile)])) >= _MIN_PATIENTS:
            owners.setdefault(known.tobytes(), set()).add(patient)
    return owners
