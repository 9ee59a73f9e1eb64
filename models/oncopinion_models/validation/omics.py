"""An omics recipe beside its controls: by resampling, and on its external cohorts."""

from collections.abc import Callable, Mapping
from itertools import count
from pathlib import Path

import numpy as np

from oncopinion_models.omics.cohort import Cohort
from oncopinion_models.omics.model import Fitted
from oncopinion_models.omics.study import Study
from oncopinion_models.validation import resampling
from oncopinion_models.validation.explanations import check_pathways, cross_check, read_drivers
from oncopinion_models.validation.findings import Findings
from oncopinion_models.validation.fits import Fits
from oncopinion_models.validation.outcomes import Array
from oncopinion_models.validation.resampling import Predicted
from oncopinion_models.validation.scoring import CLINICAL, REWIRED, Evaluation

_ABSENT = {CLINICAL: "the recipe has no clinical covariate", REWIRED: "the network is dense"}


def examine_study(
    study: Study, trained: Fitted | None, cache: Path | None, log: Callable[[str], None]
) -> Findings:
    fits, drivers = Fits(study, cache, log, trained), read_drivers(study)
    return Findings(
        external(fits), resampled(fits), check_pathways(fits, drivers), cross_check(fits)
    )


def resampled(fits: Fits) -> Evaluation:
    cohort, plan, turns = fits.study.development, fits.study.recipe.validation, count(1)
    if plan.method == ".632+":
        method, rounds, name = resampling.bootstrap, plan.rounds, ".632+ bootstrap"
    else:
        method, rounds, name = resampling.cross_validate, plan.folds, "cross-validation"

    def fit_and_predict(train: Array, test: Array) -> dict[str, Array]:
        turn = next(turns)
        fits.log(f"validating: {name}, round {turn} of {max(rounds, turn)}")
        return fits.beside_controls(cohort.take(train), [cohort.take(test)], fits.seed + turn)

    design = (
        f"The development patients, in {rounds} rounds of {name} by patient. Scaling, the choice "
        "of inputs, the stopping epoch, calibration and the controls' tuning were learned anew "
        "within each round's training patients. The recipe's own settings were not, so if they "
        "were chosen on this cohort, the figures run high."
    )
    predicted = method(fits.outcome_of(cohort), rounds, plan.seed, fit_and_predict)
    return _evaluation(fits, name, design, cohort, predicted)


def external(fits: Fits) -> list[Evaluation]:
    study, found, start = fits.study, [], 0
    if not study.external:
        return []
    for name, cohort in study.external.items():
        fits.outcome_of(cohort).require_variety(f"the cohort {name}")
    fits.log(f"validating: {', '.join(study.external)}")
    joined = fits.beside_controls(study.development, list(study.external.values()), fits.seed)
    for name, cohort in study.external.items():
        design = "Patients who had no part in fitting the model or the controls."
        if cohort.site != study.development.site:
            design += " Any expression and the like is scored against this cohort's own spread."
        design += " The network scored them all, including any that the service would abstain on."
        own = {who: Predicted(its[start : start + len(cohort)]) for who, its in joined.items()}
        found.append(_evaluation(fits, name, design, cohort, own))
        start += len(cohort)
    return found


def _evaluation(
    fits: Fits, name: str, design: str, cohort: Cohort, predicted: Mapping[str, Predicted]
) -> Evaluation:
    columns = {
        one.name: cohort.values[:, position].astype(np.float64)
        for position, one in enumerate(cohort.inputs)
        if one.layer == "clinical" and not one.equals
    }
    measured = {title: its for title, its in columns.items() if np.isfinite(its).any()}
    outcome = fits.outcome_of(cohort)
    return Evaluation(name, design, outcome, predicted, measured | cohort.groups, _ABSENT)
