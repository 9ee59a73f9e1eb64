"""Training batches: whole views and close ones, made by the steps that serving uses."""

from collections.abc import Iterator
from typing import NamedTuple

import cv2
import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor

from oncopinion.bundle.lesions.card import Steps
from oncopinion.bundle.steps.measures import measure
from oncopinion.bundle.steps.outlines import Mask, zones_of
from oncopinion.bundle.steps.views import Picture, Window, working_picture
from oncopinion_models.lesions.cohort import Example
from oncopinion_models.lesions.recipe import PATCH, LesionRecipe
from oncopinion_models.lesions.scanners import decoy_box, on_another_scanner, with_calipers
from oncopinion_models.lesions.transplants import erased, transplanted

_CLOSE_SHARE = 0.4
_EASIEST_SHARE = 0.4
_DECOY_SHARE = 0.15
_TRIES = 10


class Batch(NamedTuple):
    views: Tensor
    masks: Tensor
    distances: Tensor  # From the outline, in views; positive outside.
    zones: Tensor
    measured: Tensor
    labels: Tensor
    descriptors: Tensor


def batches(examples: list[Example], recipe: LesionRecipe) -> Iterator[Batch]:
    training, draw = recipe.training, np.random.default_rng(recipe.training.seed)
    ordered = _easy_first(examples, recipe.steps) if training.curriculum else examples
    close = round(_CLOSE_SHARE * training.batch_size) if recipe.steps.close_view else 0
    normal = [example for example in examples if not example.has_lesion]

    def without_lesion() -> Example:
        """Normal images are few, and nearly all from one site."""
        for _ in range(_TRIES if training.erasures and draw.random() < training.erasures else 0):
            one = examples[draw.integers(len(examples))]
            if one.has_lesion and (emptied := erased(one, draw)):
                return emptied
        return normal[draw.integers(len(normal))]

    for step in range(training.steps):
        reached = _EASIEST_SHARE + 2 * step / training.steps if training.curriculum else 1
        chosen = draw.integers(round(len(ordered) * min(reached, 1)), size=training.batch_size)
        picked = [ordered[position] for position in chosen]
        for row, one in enumerate(picked if training.transplants and normal else ()):
            if one.has_lesion and draw.random() < training.transplants:
                picked[row] = transplanted(one, without_lesion(), draw)
        for row in range(training.hard_negatives if normal else 0):
            picked[-1 - row] = without_lesion()
        rows = [_row(one, recipe, draw, close=row < close) for row, one in enumerate(picked)]
        yield Batch(*(torch.from_numpy(np.stack(column)) for column in zip(*rows, strict=True)))


def working_mask(example: Example, picture: Picture) -> Mask:
    shares = cv2.resize(example.mask * 255, picture.shape[::-1])
    return np.asarray(shares > shares.max() / 2, np.uint8)


def _easy_first(examples: list[Example], steps: Steps) -> list[Example]:
    """A lesion is easy when its margin is sharp. Each label keeps its share throughout."""

    def sharpness(example: Example) -> float:
        if not example.has_lesion:
            return example.lot
        picture = working_picture(example.scan, 1, steps.longest_side)
        return float(measure(picture, working_mask(example, picture), ["margin sharpness"])[0])

    ranks: dict[Example, float] = {}
    for label in {example.label for example in examples}:
        own = sorted((e for e in examples if e.label == label), key=sharpness, reverse=True)
        ranks |= {example: rank / len(own) for rank, example in enumerate(own)}
    return sorted(examples, key=ranks.__getitem__)


def _row(
    example: Example, recipe: LesionRecipe, draw: Generator, *, close: bool
) -> tuple[np.ndarray, ...]:
    steps, scan = recipe.steps, on_another_scanner(example.scan, example.mask, draw)
    # Many lesions come with real calipers, so normal images get more of the false ones.
    boost = 1 if example.has_lesion else recipe.training.decoys_on_normals
    if draw.random() < boost * recipe.training.decoy_calipers:
        scan = with_calipers(scan, decoy_box(scan, draw), draw)
    picture = working_picture(scan, 1, steps.longest_side)
    mask = working_mask(example, picture)
    if close and recipe.training.hard_negatives and draw.random() < _DECOY_SHARE:
        window = _darkest_elsewhere(picture, mask, steps, draw)
    else:
        window = _close(mask, steps, draw) if close else _whole(picture, draw)
    window = window._replace(angle=draw.normal(0, 0.08), mirrored=draw.random() < 0.5)
    target = window.view(mask.astype(np.float32), steps.view_side)
    inside = (target > 0.5).astype(np.uint8)
    outward, inward = (cv2.distanceTransform(m, cv2.DIST_L2, 3) for m in (1 - inside, inside))
    measured = np.zeros(len(steps.measures), np.float32)
    if steps.measures_as_input and close and example.has_lesion:
        measured = measure(picture, mask, steps.measures)
    return (
        window.view(picture, steps.view_side),
        target,
        np.clip((outward - inward) / steps.view_side, -1, 1),
        zones_of(target, steps.view_side // PATCH),
        measured,
        np.array(example.label),
        np.array(example.descriptors, np.int64),
    )


def _whole(picture: Picture, draw: Generator) -> Window:
    height, width = picture.shape
    zoom = np.exp(draw.uniform(-0.2, 0.3) + draw.uniform((-0.15, -0.15), (0.15, 0.2)))
    x, y = draw.uniform((0.42, 0.42), (0.58, 0.6))
    return Window(x * width, y * height, zoom[0] * width, zoom[1] * height)


def _darkest_elsewhere(picture: Picture, mask: Mask, steps: Steps, draw: Generator) -> Window:
    """A fat lobule, a rib or a shadow: what is most easily taken for a lesion."""
    side = draw.uniform(0.2, 0.5) * steps.longest_side
    inner, outer = (cv2.blur(picture, (round(side * share),) * 2) for share in (0.3, 0.8))
    near = cv2.blur(mask.astype(np.float32), (round(side),) * 2) > 0
    contrast = np.where(near, np.inf, inner - outer)[: len(picture) * 3 // 4]
    y, x = divmod(int(contrast.argmin()), contrast.shape[1])
    return Window(x, y, side, side)


def _close(mask: Mask, steps: Steps, draw: Generator) -> Window:
    count, parts, stats, _ = cv2.connectedComponentsWithStats(mask)
    if count == 1:
        side, (x, y) = draw.uniform(0.2, 0.8) * steps.longest_side, draw.uniform(0.2, (0.8, 0.7))
        return Window(x * mask.shape[1], y * mask.shape[0], side, side)
    sizes = np.sqrt(stats[1:, cv2.CC_STAT_AREA])
    part = 1 + draw.choice(count - 1, p=sizes / sizes.sum())
    exact = Window.around((parts == part).astype(np.uint8), steps.window_scale, steps.window_margin)
    side, stretch = exact.width * np.exp(draw.uniform(-0.3, 0.35)), np.exp(draw.uniform(-0.1, 0.1))
    x, y = draw.normal((exact.x, exact.y), 0.06 * side)
    return Window(x, y, side * stretch, side / stretch)
