"""Images written as DICOM, sent through the services, and scored from the opinions alone."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace

import cv2
import numpy as np

from oncopinion.bundle.card import Figure, Figures
from oncopinion.bundle.lesions.card import LABELS, MALIGNANT, NO_LESION
from oncopinion.bundle.steps.outlines import filled
from oncopinion.client import Client
from oncopinion.platform.errors import OncopinionError
from oncopinion.v1.opinion_pb2 import Assessment, Opinion
from oncopinion_models import metrics
from oncopinion_models.lesions.cohort import UNKNOWN, Example, Split
from oncopinion_models.lesions.recipe import LesionRecipe
from oncopinion_models.lesions.scanners import decoy_box, with_calipers
from oncopinion_models.lesions.scoring import Answer, at_thresholds, headline
from oncopinion_models.lesions.screens import PANEL_LEFT, PANEL_TOP, as_bytes, ultrasound_dataset
from oncopinion_models.runs import Log

UNSEEN_SITE = "unseen site"
Results = dict[Example, Assessment]

# Few enough that none waits out its deadline behind the others.
_AT_ONCE = 32
_SMALL_MM = 15


def validate_model(client: Client, recipe: LesionRecipe, split: Split, log: Log) -> Figures:
    def ask(name: str, examples: list[Example]) -> Results:
        log(f"validating: {name}, {len(examples)} images")
        return assess(client, recipe.card.name, examples)

    groups = {f"{name}, held out": tests for name, tests in split.tests.items()}
    groups[UNSEEN_SITE] = split.unseen_site
    results = {name: ask(name, examples) for name, examples in groups.items() if examples}
    figures = {name: _scored(found, recipe) for name, found in results.items()}
    if sealed := split.half_of_unseen_site(sealed=True):
        its = {example: results[UNSEEN_SITE][example] for example in sealed}
        figures[f"{UNSEEN_SITE}, sealed half"] = headline(_answers(its))
    plain = {example: found for group in results.values() for example, found in group.items()}
    if plain:
        draw = np.random.default_rng(0)
        marked = ask("with calipers added", [_measured(example, draw) for example in plain])
        figures["calipers added"] = _effect_of_calipers(plain, marked)
    return figures


def assess(client: Client, model: str, examples: list[Example]) -> Results:
    return {e: opinion.assessments[0] for e, opinion in opinions_on(client, model, examples)}


def opinions_on(
    client: Client, model: str, examples: list[Example]
) -> Iterator[tuple[Example, Opinion]]:
    for start in range(0, len(examples), _AT_ONCE):
        some = examples[start : start + _AT_ONCE]
        files = (as_bytes(ultrasound_dataset(e.scan, e.name, e.pixel_mm)) for e in some)
        for example, opinion in zip(some, client.ask_each(files, model=model), strict=True):
            if isinstance(opinion, OncopinionError):
                raise opinion
            yield example, opinion


def _answer(example: Example, assessment: Assessment) -> Answer:
    chances = {entry.label: entry.probability for entry in assessment.prediction.classes}
    outlined = np.zeros_like(example.mask)
    for region in assessment.explanation.regions:
        outline = [(p.x - PANEL_LEFT, p.y - PANEL_TOP) for p in region.view.outline]
        outlined |= filled(np.array(outline, np.int32), outlined.shape)
    return Answer(example, tuple(chances[label] for label in LABELS), outlined)


def _answers(results: Results) -> list[Answer]:
    return [_answer(e, found) for e, found in results.items() if found.HasField("prediction")]


def _scored(results: Results, recipe: LesionRecipe) -> dict[str, Figure]:
    outcomes: defaultdict[str, list[bool]] = defaultdict(list)
    for example, found in results.items():
        outcomes["answered"].append(found.HasField("prediction"))
        if not found.HasField("prediction"):
            continue
        label, prediction = LABELS[example.label], found.prediction
        outcomes[f"set coverage, {label}"].append(label in prediction.plausible_labels)
        outcomes["confident"].append(prediction.confident)
        wrong = prediction.confident and prediction.classes[0].label != label
        outcomes["confident and wrong"].append(wrong)
        if label == MALIGNANT:
            outcomes["cancers confidently missed"].append(wrong)
            if (
                example.pixel_mm
                and max(cv2.boundingRect(example.mask)[2:]) * example.pixel_mm < _SMALL_MM
            ):
                suspected = _answer(example, found).probabilities[1] >= 0.1
                outcomes[f"sensitivity at 10%, under {_SMALL_MM} mm"].append(suspected)
        said = {d.name: d.value for r in found.explanation.regions[:1] for d in r.descriptors}
        described = zip(recipe.data.descriptors.items(), example.descriptors, strict=True)
        for (name, descriptor), value in described:
            if value != UNKNOWN and said:
                outcomes[f"agreement on {name}"].append(said[name] == descriptor.values[value])
    answers = _answers(results)
    return headline(answers) | at_thresholds(answers) | metrics.proportions(outcomes)


def _measured(example: Example, draw: np.random.Generator) -> Example:
    """Calipers on the lesion, or on normal tissue as if it held one."""
    box = cv2.boundingRect(example.mask) if example.has_lesion else decoy_box(example.scan, draw)
    return replace(example, scan=with_calipers(example.scan, tuple(box), draw))


def _effect_of_calipers(plain: Results, marked: Results) -> dict[str, Figure]:
    changes: defaultdict[str, list[float]] = defaultdict(list)
    for (example, before), after in zip(plain.items(), marked.values(), strict=True):
        if before.HasField("prediction") and after.HasField("prediction"):
            without, with_them = _answer(example, before), _answer(example, after)
            change = np.subtract(with_them.probabilities, without.probabilities)
            label = LABELS[example.label]
            if label == NO_LESION:
                changes["normal images: change in the chance of a lesion"].append(-change[2])
            else:
                changes[f"{label} lesions: change in the chance of malignancy"].append(change[1])
                changes["change in Dice"].append(with_them.dice - without.dice)
    answers = _answers(marked)
    given = [bool(a.outlined.any()) for a in answers if not a.example.has_lesion]
    return (
        headline(answers)
        | {name: metrics.mean(values) for name, values in sorted(changes.items())}
        | metrics.proportions({"normal images given a lesion": given})
    )
