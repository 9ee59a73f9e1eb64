"""The test patients of genomic and imaging recipes, through the services and beside controls."""

from typing import TYPE_CHECKING

import numpy as np

from oncopinion.bundle.lesions.card import LABELS
from oncopinion.client import Client
from oncopinion_models.validation import features, outcomes
from oncopinion_models.validation.findings import Findings
from oncopinion_models.validation.resampling import Predicted
from oncopinion_models.validation.scoring import MODEL, REWIRED, Evaluation
from oncopinion_models.validation.served import ABSENT, ask

if TYPE_CHECKING:
    from oncopinion_models.genomic.study import Study
    from oncopinion_models.lesions.cohort import Split
    from oncopinion_models.runs import Log


def examine_genomic(client: Client, study: "Study", log: "Log") -> Findings:
    from oncopinion_models.genomic.reports import write_report

    cohorts = {"training": study.development, "test patients": study.test}
    known, tables = {}, {}
    for name, everyone in (cohorts | {"external patients": study.external}).items():
        if samples := [sample for sample in everyone if sample.tumor_type in study.labels]:
            cases = [sample.case for sample in samples]
            positions = [study.labels.index(sample.tumor_type) for sample in samples]
            patients = [sample.patient for sample in samples]
            known[name] = cases, outcomes.classes(patients, positions, study.labels)
            alterations = features.alterations(study.step, cases)
            tables[name] = features.with_covariates(alterations, features.recorded(cases))
    log("fitting the controls")
    training, taught = tables.pop("training"), known.pop("training")[1]
    controls = features.predict_controls(training, taught, [r for t in tables.values() for r in t])
    tests, start = [], 0
    for name, (cases, outcome) in known.items():
        answers = ask(client, study.recipe.card.name, map(write_report, cases), outcome)
        predicted = {MODEL: answers.predictions}
        predicted |= {control: its[start + answers.rows] for control, its in controls.items()}
        start += len(cases)
        design = (
            "Patients of the supported types who had no part in training, sent through the "
            "services as FHIR. The controls learned from the model's development patients."
        )
        tests.append(
            Evaluation(
                name,
                design,
                outcome[answers.rows],
                {who: Predicted(values) for who, values in predicted.items()},
                features.recorded(answers.cases),
                ABSENT | {REWIRED: "only omics recipes can be rewired"},
                answers.unanswered,
            )
        )
    return Findings(tests, digest=answers.digest)


def examine_images(client: Client, model: str, split: "Split", log: "Log") -> Findings:
    from oncopinion_models.lesions.screens import as_bytes, ultrasound_dataset

    held_out = [example for tests in split.tests.values() for example in tests]
    tests, digest = [], ""
    for name, examples in (("test images", held_out), ("external images", split.unseen_site)):
        if not examples:
            continue
        log(f"validating: {name}, {len(examples)}")
        patients, positions = [e.patient for e in examples], [e.label for e in examples]
        outcome = outcomes.classes(patients, positions, LABELS)
        files = (as_bytes(ultrasound_dataset(e.scan, e.name, e.pixel_mm)) for e in examples)
        answers = ask(client, model, files, outcome)
        cohorts = np.array([example.name.partition("/")[0] for example in examples])
        tests.append(
            Evaluation(
                name,
                "Patients who had no part in training, sent through the services as DICOM.",
                outcome[answers.rows],
                {MODEL: Predicted(answers.predictions)},
                {"cohort": cohorts[answers.rows]},
                ABSENT | {REWIRED: "no knowledge wires this network"},
                answers.unanswered,
            )
        )
        digest = answers.digest
    return Findings(tests, digest=digest)
