"""An omics recipe fitted to given patients, with what each fit yields kept in the cache."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import numpy as np
from scipy import special

from oncopinion.bundle.omics.card import Classes, Survival
from oncopinion.bundle.omics.scaling import fit_scale
from oncopinion_models import omics
from oncopinion_models.omics.cohort import Cohort
from oncopinion_models.omics.model import Fitted, fit, prior_shift
from oncopinion_models.omics.study import Study
from oncopinion_models.validation import controls
from oncopinion_models.validation.cache import fingerprint, remembered
from oncopinion_models.validation.outcomes import Array, Outcome
from oncopinion_models.validation.scoring import MODEL, REWIRED

EXPLAINED_ROWS = 256
# In the cache's keys, so that results do not outlive the code that gave them.
_NETWORK_CODE = [path.read_bytes() for path in sorted(Path(omics.__file__).parent.glob("*.py"))]
_CONTROL_CODE = Path(controls.__file__).read_bytes()


@dataclass
class Fits:
    study: Study
    cache: Path | None
    log: Callable[[str], None]
    trained: Fitted | None = None  # On all development patients, with the recipe's seed.

    @property
    def seed(self) -> int:
        return self.study.recipe.training.seed

    def outcome_of(self, cohort: Cohort) -> Outcome:
        its = cohort.outcome
        labels = tuple(its.labels) if its.kind == "classes" else ()
        horizon = self.study.recipe.outcome.horizon_months
        return Outcome(its.kind, cohort.patients, its.values, its.events, labels, horizon)

    def relabeled(self, outcome: Outcome) -> Cohort:
        cohort = self.study.development
        changed = replace(cohort.outcome, values=outcome.values, events=outcome.events)
        return replace(cohort, outcome=changed)

    def fit(self, cohort: Cohort, seed: int, *, rewired: bool = False) -> Fitted:
        is_final = cohort is self.study.development and seed == self.seed and not rewired
        if is_final and self.trained:
            return self.trained
        fitted = fit(self.study.recipe, self.study.knowledge, cohort, seed=seed, rewired=rewired)
        self.trained = fitted if is_final else self.trained
        return fitted

    def predict(
        self, train: Cohort, tests: list[Cohort], seed: int, *, rewired: bool = False
    ) -> Mapping[str, Array]:
        """For the rows of all `tests`; with the `columns` that were read, and whether `wired`."""

        def compute() -> dict[str, Array]:
            fitted = self.fit(train, seed, rewired=rewired)
            column = {one: position for position, one in enumerate(train.inputs)}
            return {
                "predictions": np.concatenate([_predictions(fitted, test) for test in tests]),
                "columns": np.array([column[one] for one in fitted.inputs]),
                "wired": np.array(fitted.wired),
            }

        key = ["predict", seed, rewired, *(part for test in tests for part in _contents(test))]
        return self.remembered(train, key, compute)

    def beside_controls(self, train: Cohort, tests: list[Cohort], seed: int) -> dict[str, Array]:
        model = self.predict(train, tests, seed)
        found = {MODEL: model["predictions"]}
        if model["wired"]:
            found[REWIRED] = self.predict(train, tests, seed, rewired=True)["predictions"]
        inputs = [train.inputs[column] for column in model["columns"]]

        def scaled(cohort: Cohort) -> Array:
            reference = train if cohort.site == train.site else cohort
            center, spread = fit_scale(inputs, reference.aligned(inputs).values)
            return np.asarray((cohort.aligned(inputs).values - center) / spread, np.float32)

        known, unknown = scaled(train), np.concatenate([scaled(test) for test in tests])
        # In a drug screen, what is known without the tumor is the drug.
        is_clinical = np.array([one.layer in ("clinical", "drug") for one in inputs])
        outcome = self.outcome_of(train)
        plain = remembered(
            self.cache,
            [_CONTROL_CODE, known, unknown, is_clinical, *vars(outcome).values()],
            lambda: controls.predict_controls(known, is_clinical, outcome, unknown),
        )
        # A recipe that assumes another mix of classes must not win by that alone.
        if (shift := prior_shift(self.study.recipe.outcome, train.outcome)).any():
            weighed = {name: chances * np.exp(shift) for name, chances in plain.items()}
            plain = {name: its / its.sum(1, keepdims=True) for name, its in weighed.items()}
        return found | dict(plain)

    def importance(self, cohort: Cohort, seed: int) -> tuple[dict[str, float], dict[str, float]]:
        """The mean size of each node's contribution, and of each gene's."""

        def compute() -> dict[str, Array]:
            fitted = self.fit(cohort, seed)
            graph, named = fitted.explain(some_of(cohort, EXPLAINED_ROWS)), fitted.attribution
            genes = [n for n, source in enumerate(named.sources) if source.kind == "gene"]
            return {
                "nodes": np.array([node.id for node in named.nodes]),
                "by node": np.abs(graph.node_contributions.mean(2)).mean(0),
                "genes": np.array([named.sources[n].name for n in genes]),
                "by gene": np.abs(graph.source_contributions).mean(0)[genes],
            }

        found = self.remembered(cohort, ["importance", seed], compute)
        nodes, genes = (
            dict(zip(found[f"{part}s"].tolist(), found[f"by {part}"].tolist(), strict=True))
            for part in ("node", "gene")
        )
        return nodes, genes

    def remembered(
        self, cohort: Cohort, key: list[object], compute: Callable[[], Mapping[str, Array]]
    ) -> Mapping[str, Array]:
        return remembered(self.cache, [self._method, *_contents(cohort), *key], compute)

    @cached_property
    def _method(self) -> str:
        study = self.study
        recipe = study.recipe.model_dump_json(exclude={"card", "validation"})
        return fingerprint([_NETWORK_CODE, recipe, study.knowledge, study.development.inputs])


def some_of(cohort: Cohort, count: int) -> Cohort:
    return cohort.take(np.random.default_rng(0).permutation(len(cohort))[:count])


def _contents(cohort: Cohort) -> list[object]:
    return [cohort.patients, cohort.values, cohort.outcome.values, cohort.outcome.events]


def _predictions(fitted: Fitted, cohort: Cohort) -> Array:
    """Log hazards of different folds have different zeros, so only risks can be pooled."""
    scores, head = fitted.predict(cohort).astype(float), fitted.head
    if isinstance(head, Survival):
        hazard = np.interp(head.horizon_months, head.months, head.cumulative_hazard)
        return np.asarray(-np.expm1(-hazard * np.exp(scores)))
    return np.asarray(special.softmax(scores, axis=1) if isinstance(head, Classes) else scores)
