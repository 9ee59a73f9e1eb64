"""The test images of an imaging recipe, through the services."""

import numpy as np

from oncopinion.bundle.lesions.card import LABELS
from oncopinion.client import Client
from oncopinion_models.lesions.cohort import Split
from oncopinion_models.lesions.screens import as_bytes, ultrasound_dataset
from oncopinion_models.runs import Log
from oncopinion_models.validation import outcomes
from oncopinion_models.validation.findings import Findings
from oncopinion_models.validation.resampling import Predicted
from oncopinion_models.validation.scoring import MODEL, REWIRED, Evaluation
from oncopinion_models.validation.served import ABSENT, ask


def examine_images(client: Client, model: str, split: Split, log: Log) -> Findings:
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
