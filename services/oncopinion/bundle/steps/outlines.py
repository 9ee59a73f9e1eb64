"""From a map of logits to outlines, and from an outline to the zones around it."""

import cv2
import numpy as np
from numpy.typing import NDArray

Mask = NDArray[np.uint8]

ZONES = ("interior", "margin", "posterior", "surroundings")
# In logits. At a new site a lesion is fainter, and a cut at even odds would leave only its core.
_INSIDE, _BELOW_THE_PEAK = -0.7, 3
_LEAST_PIXELS = 30


def candidates(logits: NDArray[np.float32], limit: int) -> list[Mask]:
    """The surest and largest first. There is always one: the likeliest place, however faint."""
    above = logits - min(_INSIDE, logits.max() - _BELOW_THE_PEAK)
    marked, chance = above >= 0, (1 + np.tanh(above / 2)) / 2
    _, labels, stats, _ = cv2.connectedComponentsWithStats(marked.astype(np.uint8))
    weights = np.bincount(labels[marked], np.square(np.square(chance[marked])))[1:]
    first, *others = np.argsort(-weights, kind="stable")[:limit] + 1
    kept = [first, *(n for n in others if stats[n, cv2.CC_STAT_AREA] >= _LEAST_PIXELS)]
    return [(labels == label).astype(np.uint8) for label in kept]


def contour_of(mask: Mask) -> NDArray[np.int32]:
    """[points, 2] as x, y: the corners of the largest part's outermost pixels."""
    contours, _ = cv2.findContours(mask, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
    return np.asarray(max(contours, key=cv2.contourArea), np.int32).reshape(-1, 2)


def filled(contour: NDArray[np.int32], shape: tuple[int, ...]) -> Mask:
    mask = np.zeros(shape, np.uint8)
    cv2.drawContours(mask, [contour], 0, (1,), cv2.FILLED)
    return mask


def as_one_body(mask: Mask) -> Mask:
    """The shape prior: a lesion has no holes, and no thin bridge to something else."""
    side = int(np.sqrt(np.count_nonzero(mask)) / 8) | 1
    disk = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (side, side))
    opened = np.asarray(cv2.morphologyEx(mask, cv2.MORPH_OPEN, disk), np.uint8)
    return filled(contour_of(opened if opened.any() else mask), mask.shape)


def zones_of(view: NDArray[np.float32], cells: int) -> NDArray[np.float32]:
    """[zones, cells, cells]: each zone's share of each cell, from the lesion's mask in a view."""
    lesion = (view > 0.5).astype(np.uint8)
    reach = max(round(np.sqrt(np.count_nonzero(lesion)) / 7), 2)
    disk = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (2 * reach + 1,) * 2)
    interior, near = cv2.erode(lesion, disk) > 0, cv2.dilate(lesion, disk) > 0
    posterior = np.maximum.accumulate(lesion, axis=0).astype(bool) & ~near
    zones = np.stack([interior, near & ~interior, posterior, ~near & ~posterior], axis=-1)
    shares = cv2.resize(zones.astype(np.float32), (cells, cells), interpolation=cv2.INTER_AREA)
    return np.ascontiguousarray(shares.transpose(2, 0, 1), np.float32)
