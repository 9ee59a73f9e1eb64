"""Fits the decider and the limits on patients that the reader never saw, with its own outlines."""

from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from sklearn.linear_model import LogisticRegression
from torch import Tensor
from torch.nn import functional

from oncopinion.bundle.lesions.card import LABELS, Calibration, Limits
from oncopinion.bundle.lesions.reading import Networks, combined
from oncopinion.bundle.steps.looking import Finding, Look, look_at
from oncopinion.bundle.steps.views import Window, working_picture
from oncopinion_models.lesions.batches import working_mask
from oncopinion_models.lesions.cohort import UNKNOWN, Example
from oncopinion_models.lesions.decider import Decider
from oncopinion_models.lesions.reader import Reader, zone_weights
from oncopinion_models.lesions.recipe import LesionRecipe
from oncopinion_models.lesions.scanners import on_another_scanner
from oncopinion_models.metrics import conformal_threshold

_ON_THE_LESION = 0.2
_ALWAYS_PLAUSIBLE = 0.1
_RIDGE = 0.3  # As scikit-learn's C, on standardized inputs.


class Seen(NamedTuple):
    example: Example
    look: Look
    hits: list[bool]  # Whether each finding lies on the true lesion.


def learn_usual_images(reader: Reader, examples: list[Example], recipe: LesionRecipe) -> None:
    """Every other one as another scanner would show it."""
    draw, steps, textures = np.random.default_rng(recipe.training.seed), recipe.steps, []
    for number, example in enumerate(examples):
        scan = on_another_scanner(example.scan, example.mask, draw) if number % 2 else example.scan
        picture = working_picture(scan, 1, steps.longest_side)
        view = torch.from_numpy(Window.whole(picture).view(picture, steps.view_side))
        with torch.no_grad(), reader.quickly():
            textures.append(reader.texture(reader.feature_maps(view[None])))
    reader.learn_what_is_usual(torch.cat(textures))


def see(reader: Reader, examples: list[Example], recipe: LesionRecipe) -> list[Seen]:
    """Each image as it is, and then each as another scanner would show it."""
    draw, seen = np.random.default_rng(recipe.training.seed), []
    shifted = [(e, on_another_scanner(e.scan, e.mask, draw)) for e in examples]
    for example, scan in [(e, e.scan) for e in examples] + shifted:
        picture = working_picture(scan, 1, recipe.steps.longest_side)
        look, truth = look_at(picture, recipe.steps, reader.read), working_mask(example, picture)
        hits = [bool(truth[f.mask > 0].mean() > _ON_THE_LESION) for f in look.findings]
        seen.append(Seen(example, look, hits))
    return seen


def fit_decider(seen: list[Seen], recipe: LesionRecipe) -> Decider:
    decider, lesions = Decider(recipe), [one for one in seen if one.example.has_lesion]
    tensors = _stacked([one.look.findings[0] for one in lesions])
    _fit_malignancy(decider, tensors, lesions, recipe)
    _fit_presence(decider, seen, recipe)
    said = decider.pooled(tensors["evidence"], tensors["zones"])[:, :, 1:].sum((1, 3))
    start = 0
    for column, size in enumerate(recipe.descriptor_sizes):
        values = slice(start, start := start + size)
        truth = torch.tensor([one.example.descriptors[column] for one in lesions])
        decider.descriptor_gains[values] = _best_sharpness(said[:, values], truth)
    return decider


def fit_limits(
    networks: Networks, seen: list[Seen], recipe: LesionRecipe
) -> tuple[Calibration, Limits]:
    decision, labels = recipe.decision, np.array([one.example.label for one in seen])
    chances = np.array([combined([*map(networks.judge, one.look.findings)]) for one in seen])
    thresholds = {
        label: min(
            conformal_threshold(
                chances[labels == n, n],
                len({o.example for o in seen if o.example.label == n}),
                decision.set_level,
            ),
            _ALWAYS_PLAUSIBLE,
        )
        for n, label in enumerate(LABELS)
    }
    strangest = float(np.quantile([one.look.strangeness for one in seen], 0.99))
    return (
        Calibration(
            prevalence=decision.prevalence, set_level=decision.set_level, set_thresholds=thresholds
        ),
        Limits(
            confident_probability=decision.confident_probability,
            suspicious_probability=decision.suspicious_probability,
            max_strangeness=decision.strangeness_room * strangest,
        ),
    )


def _stacked(findings: list[Finding]) -> dict[str, Tensor]:
    return {
        name: torch.from_numpy(np.stack([finding.tensors[name] for finding in findings]))
        for name in findings[0].tensors
    }


def _weights(seen: list[Seen], recipe: LesionRecipe) -> NDArray[np.float64]:
    """They give each label its assumed prevalence."""
    labels = np.array([one.example.label for one in seen])
    prevalence = np.array([recipe.decision.prevalence[label] for label in LABELS])
    weights: NDArray[np.float64] = prevalence[labels] / np.bincount(labels)[labels]
    return weights / float(weights.mean())


def _logistic(inputs: Tensor, truth: object, weights: NDArray[np.float64]) -> tuple[Tensor, float]:
    """The gains and the bias, for the inputs as they are."""
    center, spread = inputs.mean(0), inputs.std(0) + 1e-6
    fitted = LogisticRegression(C=_RIDGE).fit((inputs - center) / spread, truth, weights)
    gains = torch.from_numpy(fitted.coef_[0]).float() / spread
    return gains, float(fitted.intercept_[0] - gains @ center)


def _fit_malignancy(
    decider: Decider, tensors: dict[str, Tensor], lesions: list[Seen], recipe: LesionRecipe
) -> None:
    decision, weights = recipe.decision, _weights(lesions, recipe)
    truth = [one.example.label for one in lesions]
    shares = torch.from_numpy(weights / weights.sum()).float()
    decider.least, decider.most = tensors["measured"].quantile(torch.tensor([0.02, 0.98]), dim=0)
    measured = decider.bounded(tensors["measured"])
    decider.usual_measures = shares @ measured
    pooled = decider.pooled(tensors["evidence"], tensors["zones"])[:, :, 0]
    votes = zone_weights(tensors["zones"], mask_attention=decider.mask_attention).sum((3, 4))
    decider.usual_evidence = pooled.movedim(0, -1) @ shares / (votes.movedim(0, -1) @ shares + 1e-6)
    views = torch.tensor([[float(decision.whole_image)], [1]]).expand_as(decider.zone_gains)
    looks = ((pooled - votes * decider.usual_evidence) * views).sum((1, 2))[:, None]
    inputs = torch.cat([looks, measured - decider.usual_measures], 1)
    if decision.fusion == "feature":
        gains = _logistic(inputs, truth, weights)[0]
    else:
        by_looks, by_measures = (_logistic(x, truth, weights)[0] for x in (looks, inputs[:, 1:]))
        gains = torch.cat([by_looks, by_measures * (decision.fusion == "decision")])
    (scale,), bias = _logistic(inputs @ gains[:, None], truth, weights)
    # Shrinking toward the prevalence allows for a site that is unlike these.
    prior = np.log(decision.prevalence[LABELS[1]] / decision.prevalence[LABELS[0]])
    gains = gains * scale * decision.sharpness
    decider.zone_gains, decider.measure_gains = gains[0] * views, gains[1:]
    decider.usual_log_odds[0] = prior + (bias - prior) * decision.sharpness


def _fit_presence(decider: Decider, seen: list[Seen], recipe: LesionRecipe) -> None:
    """The first finding answers for its image, and each later one for itself."""
    findings = [finding for one in seen for finding in one.look.findings]
    truth = [hit for one in seen for hit in (one.example.has_lesion, *one.hits[1:])]
    weights = np.repeat(_weights(seen, recipe), [len(one.hits) for one in seen])
    decider.presence_gains, bias = _logistic(_stacked(findings)["presence"], truth, weights)
    decider.presence_bias[0] = bias


def _best_sharpness(logits: Tensor, truth: Tensor) -> float:
    if (truth == UNKNOWN).all():
        return 0
    gains: list[float] = np.geomspace(0.05, 2, 40).tolist()
    return min(
        gains,
        key=lambda gain: functional.cross_entropy(
            gain * logits, truth, ignore_index=UNKNOWN
        ).item(),
    )
