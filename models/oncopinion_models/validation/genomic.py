"""The test patients of a genomic recipe, through the services and beside the controls."""

from dataclasses import replace

import numpy as np
from scipy import special

from oncopinion.bundle.steps.encode import EncodeStep
from oncopinion.client import Client
from oncopinion.v1.case_pb2 import Case
from oncopinion_models.genomic.cohort import Sample
from oncopinion_models.genomic.dataset import Dataset, build_dataset
from oncopinion_models.genomic.fitting import fit_network, predict_logits
from oncopinion_models.genomic.network import Layout
from oncopinion_models.genomic.reports import write_report
from oncopinion_models.genomic.study import Study
from oncopinion_models.omics.wiring import Wiring, rewire
from oncopinion_models.runs import Log
from oncopinion_models.validation import features, outcomes
from oncopinion_models.validation.findings import Findings
from oncopinion_models.validation.outcomes import Array, Outcome
from oncopinion_models.validation.resampling import Predicted
from oncopinion_models.validation.scoring import MODEL, REWIRED, Evaluation
from oncopinion_models.validation.served import ABSENT, ask

Prepared = tuple[EncodeStep, Layout, Dataset]

_DESIGN = (
    "Patients of the supported types who had no part in training, sent through the services as "
    "FHIR. The controls learned from the model's development patients; the network on random "
    "wiring is not calibrated."
)


def examine_genomic(client: Client, study: Study, prepared: Prepared, log: Log) -> Findings:
    cohorts = {"test patients": study.test, "external patients": study.external}
    labeled = {name: _labeled(study, samples) for name, samples in cohorts.items()}
    tested = [case for cases, _ in labeled.values() for case in cases]
    training, taught = _labeled(study, study.development)
    log("fitting the controls")
    controls = features.predict_controls(_rows(study, training), taught, _rows(study, tested))
    log("training on random wiring")
    controls[REWIRED] = _with_random_wiring(study, prepared, tested)
    tests, start, digest = [], 0, ""
    for name, (cases, outcome) in labeled.items():
        if not cases:
            continue
        answers = ask(client, study.recipe.card.name, map(write_report, cases), outcome)
        predicted = {who: Predicted(its[start + answers.rows]) for who, its in controls.items()}
        predicted[MODEL] = Predicted(answers.predictions)
        columns, outcome = features.recorded(answers.cases), outcome[answers.rows]
        tests.append(
            Evaluation(name, _DESIGN, outcome, predicted, columns, ABSENT, answers.unanswered)
        )
        start, digest = start + len(cases), answers.digest
    return Findings(tests, digest=digest)


def _labeled(study: Study, samples: list[Sample]) -> tuple[list[Case], Outcome]:
    supported = [sample for sample in samples if sample.tumor_type in study.labels]
    positions = [study.labels.index(sample.tumor_type) for sample in supported]
    patients = [sample.patient for sample in supported]
    return [s.case for s in supported], outcomes.classes(patients, positions, study.labels)


def _rows(study: Study, cases: list[Case]) -> list[features.Row]:
    return features.with_covariates(
        features.alterations(study.step, cases), features.recorded(cases)
    )


def _with_random_wiring(study: Study, prepared: Prepared, cases: list[Case]) -> Array:
    (step, layout, dataset), recipe = prepared, study.recipe
    pathways = rewire(Wiring([], list(layout.pathways)), recipe.training.seed).pathways
    everyone = np.arange(len(study.development))
    layout = replace(layout, pathways=pathways)
    network = fit_network(dataset, everyone, layout, recipe.network, recipe.training)
    tests = build_dataset(cases, [0] * len(cases), step, study.shifts(0), copies=0)
    logits = predict_logits(network, tests, np.arange(len(cases)))
    return np.asarray(special.softmax(logits[:, : len(study.labels)], axis=1))
