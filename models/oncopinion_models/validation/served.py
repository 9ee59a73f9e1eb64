"""Any bundle, scored from the opinions that the services give with it."""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from itertools import islice
from typing import NamedTuple

import numpy as np

from oncopinion.bundle.files import Bundle
from oncopinion.client import Client
from oncopinion.client.documents import Source
from oncopinion.client.opinions import AssayLike
from oncopinion.platform.errors import ConfigurationError, InputError, OncopinionError
from oncopinion.v1.case_pb2 import Case
from oncopinion.v1.opinion_pb2 import AbstentionReason, Prediction
from oncopinion_models.validation import features
from oncopinion_models.validation.labels import Labels, titles_of
from oncopinion_models.validation.outcomes import Array, Outcome
from oncopinion_models.validation.resampling import Predicted, cross_validate
from oncopinion_models.validation.scoring import (
    BOOSTING,
    CLINICAL,
    LINEAR,
    MODEL,
    REWIRED,
    Evaluation,
)

ABSENT = {
    LINEAR: "the cases hold no table of measurements",
    BOOSTING: "the cases hold no table of measurements",
    CLINICAL: "no covariate is recorded",
    REWIRED: "it takes the training data; see the report on the model's recipe",
}
_FOLDS = 5
_FEWEST_FOR_CONTROLS = 40
# Few enough that no image waits out its deadline behind the others.
_AT_ONCE = 32


class Answers(NamedTuple):
    rows: Array  # Those answered, as are the next two.
    predictions: Array
    cases: list[Case]
    unanswered: Counter[str]
    digest: str


def ask(
    client: Client,
    model: str,
    documents: Iterable[Source | list[bytes]],
    outcome: Outcome,
    assay: AssayLike = None,
) -> Answers:
    rows, predictions, cases, unanswered, digests = [], [], [], Counter[str](), set()
    first_cause, waiting = "", iter(documents)
    batches = iter(lambda: list(islice(waiting, _AT_ONCE)), [])
    opinions = (one for some in batches for one in client.ask_each(some, model=model, assay=assay))
    for row, opinion in enumerate(opinions):
        if isinstance(opinion, OncopinionError):
            if not isinstance(opinion, InputError) or opinion.reason == "UNKNOWN_ASSAY":
                raise opinion
            unanswered[f"not read ({_words(opinion.reason)})"] += 1
            first_cause = first_cause or str(opinion)
        elif (found := opinion.assessments[0]).HasField("prediction"):
            rows.append(row)
            predictions.append(_numbers(found.prediction, outcome))
            cases.append(opinion.case)
            digests.add(found.model.digest)
        else:
            reason = AbstentionReason.Name(found.abstention.reason).split("_", 2)[2]
            unanswered[f"abstained ({_words(reason)})"] += 1
            first_cause = first_cause or found.abstention.message
    if not rows:
        raise InputError(f"{model} answered no case. The first cause: {first_cause}")
    if len(digests) > 1:
        raise ConfigurationError(f"the version of {model} changed meanwhile; run it again")
    return Answers(np.array(rows), np.array(predictions), cases, unanswered, digests.pop())


def match(labels: Labels, names: Iterable[str]) -> tuple[Labels, list[str], Counter[str]]:
    """The labels that have a case, those cases, and what is left. A label needs no suffix."""
    row_of = {name: row for row, name in enumerate(labels.names)}
    cases: dict[int, str] = {}
    left_out = Counter[str]()
    for name in names:
        stems = [name.rsplit(".", suffixes)[0] for suffixes in range(3)]
        label = next((s for s in stems if s in row_of or s in labels.passed_over), None)
        if label not in row_of:
            left_out[labels.passed_over.get(label or "", "no label")] += 1
        elif cases.setdefault(row_of[label], name) != name:
            raise InputError("two files fit one label; put each case's files in a folder")
    if not cases:
        raise InputError("no label names a case; use the names that `oncopinion batch` gives")
    left_out["no documents"] = len(row_of) - len(cases)
    rows = np.array(list(cases))
    columns = {title: cells[rows] for title, cells in labels.columns.items()}
    matched = Labels([labels.names[row] for row in rows], labels.outcome[rows], columns, {})
    matched.outcome.require_variety("the labeled cohort")
    return matched, list(cases.values()), +left_out


def examine_site(
    client: Client,
    bundle: Bundle,
    documents: Mapping[str, Source | list[bytes]],
    labels: Labels,
    covariates: Sequence[str],
    assay: AssayLike,
    log: Callable[[str], None],
) -> Evaluation:
    titles = titles_of(labels, covariates)
    labels, names, left_out = match(labels, documents)
    log(f"validating: {len(names)} cases")
    answers = ask(client, bundle.card.name, (documents[n] for n in names), labels.outcome, assay)
    if answers.digest != bundle.digest:
        raise ConfigurationError(f"the gateway serves another version of {bundle.card.name}")
    patients = [
        labels.outcome.patients[row] or case.patient.id or labels.names[row]
        for row, case in zip(answers.rows, answers.cases, strict=True)
    ]
    outcome = replace(labels.outcome[answers.rows], patients=np.array(patients))
    outcome.require_variety("the part of the cohort that was answered")
    columns = {title: cells[answers.rows] for title, cells in labels.columns.items()}
    recorded = features.recorded(answers.cases)
    rows = features.with_covariates(
        features.measurements(bundle.card, answers.cases),
        recorded | {title: columns[title] for title in titles},
    )

    def controls(train: Array, test: Array) -> dict[str, Array]:
        log(f"fitting the controls on {len(train)} cases")
        known, unknown = ([rows[row] for row in part] for part in (train, test))
        return features.predict_controls(known, outcome[train], unknown)

    predicted, absent = {MODEL: Predicted(answers.predictions)}, ABSENT
    unlike_commonest = len(outcome) - np.bincount(outcome.strata.astype(int)).max()
    informative = {"classes": unlike_commonest, "survival": outcome.events.sum()}
    if outcome.patient_count < _FEWEST_FOR_CONTROLS or informative.get(outcome.head, 10) < 10:
        reason = f"it takes {_FEWEST_FOR_CONTROLS} patients, ten with an event or a rarer class"
        absent = ABSENT | dict.fromkeys((LINEAR, BOOSTING, CLINICAL), reason)
    else:
        predicted |= cross_validate(outcome, _FOLDS, 0, controls)
    design = (
        "The site's own cases, sent through the services; nothing of the model was refitted. The "
        f"controls learned from these same patients, in {_FOLDS}-fold cross-validation by patient, "
        "so in a small cohort they are weak. Whether any patient was among the model's training "
        "patients cannot be checked."
    )
    unanswered = left_out + answers.unanswered
    return Evaluation("site", design, outcome, predicted, recorded | columns, absent, unanswered)


def _numbers(prediction: Prediction, outcome: Outcome) -> list[float]:
    if outcome.head != "classes":
        return [
            prediction.survival.risk if outcome.head == "survival" else prediction.estimate.value
        ]
    chances = {entry.label: entry.probability for entry in prediction.classes}
    if not chances.keys() >= set(outcome.labels):
        raise ConfigurationError("the served model has other labels than the cohort")
    return [chances[label] for label in outcome.labels]


def _words(code: str) -> str:
    return code.lower().replace("_", " ")
