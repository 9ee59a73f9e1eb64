"""What a radiologist measures on an outlined lesion. No measure has a unit."""

from collections.abc import Callable
from functools import cached_property

import cv2
import numpy as np
from numpy.typing import NDArray

from oncopinion.bundle.lesions.card import Measure
from oncopinion.bundle.steps.outlines import Mask, contour_of
from oncopinion.bundle.steps.views import Picture

_MARGIN_PIXELS = 4


class _Lesion:
    def __init__(self, picture: Picture, mask: Mask) -> None:
        self.contour = contour_of(mask)
        left, top, self.width, self.height = cv2.boundingRect(self.contour)
        self.field_width = picture.shape[1]
        reach = max(self.width, self.height, 4 * _MARGIN_PIXELS)
        rows = slice(max(top - reach, 0), top + self.height + reach)
        columns = slice(max(left - reach, 0), left + self.width + reach)
        self.picture, self.mask = picture[rows, columns], mask[rows, columns]
        self.left, self.top = left - columns.start, top - rows.start
        self.area = int(np.count_nonzero(self.mask))

    @cached_property
    def depth(self) -> NDArray[np.float32]:
        """The distance from the outline, positive inside."""
        inside, outside = (
            cv2.distanceTransform(side, cv2.DIST_L2, 3) for side in (self.mask, 1 - self.mask)
        )
        return np.asarray(inside - outside, np.float32)

    def brightness(self, nearest: float, farthest: float) -> float:
        return _mean(self.picture[(self.depth > nearest) & (self.depth <= farthest)])


def _mean(values: NDArray[np.float32]) -> float:
    return float(values.mean()) if values.size else 0.0


def _irregularity(lesion: _Lesion) -> float:
    """The share of the lesion and its closest ellipse that they do not have in common."""
    moments = cv2.moments(lesion.mask, binaryImage=True)
    spread = np.array([[moments["mu20"], moments["mu11"]], [moments["mu11"], moments["mu02"]]])
    (a, b), (_, c) = np.linalg.inv(spread / lesion.area + np.eye(2) / 12)
    rows, columns = np.nonzero(lesion.mask)
    x, y = columns - columns.mean(), rows - rows.mean()
    shared = np.count_nonzero(a * x * x + 2 * b * x * y + c * y * y <= 4)
    ellipse = 4 * np.pi / np.sqrt(a * c - b * b)
    return float(max(1 - shared / (ellipse + lesion.area - shared), 0))


def _concavity(lesion: _Lesion) -> float:
    hull = cv2.contourArea(cv2.convexHull(lesion.contour))
    return 1 - cv2.contourArea(lesion.contour) / hull if hull else 0.0


def _margin_sharpness(lesion: _Lesion) -> float:
    return abs(lesion.brightness(-_MARGIN_PIXELS, 0) - lesion.brightness(0, _MARGIN_PIXELS))


def _posterior_brightness(lesion: _Lesion) -> float:
    """Behind the lesion, less the tissue to either side at that depth. A shadow is negative."""
    bottom, left, width = lesion.top + lesion.height, lesion.left, lesion.width
    band = lesion.picture[bottom : bottom + max(lesion.height * 2 // 3, 2 * _MARGIN_PIXELS)]
    behind = band[:, left + width // 6 : left + width - width // 6]
    beside = np.hstack(
        [band[:, max(left - width // 2, 0) : left], band[:, left + width : left + width * 3 // 2]]
    )
    return _mean(behind) - _mean(beside) if behind.size and beside.size else 0.0


_MEASURES: dict[Measure, Callable[[_Lesion], float]] = {
    "height over width": lambda lesion: lesion.height / lesion.width,
    "height over the scan's width": lambda lesion: lesion.height / lesion.field_width,
    "irregularity": _irregularity,
    "concavity": _concavity,
    "margin sharpness": _margin_sharpness,
    "echogenicity": lambda lesion: lesion.brightness(0, np.inf) - lesion.brightness(-20, -4),
    "posterior brightness": _posterior_brightness,
}


def measure(picture: Picture, mask: Mask, names: list[Measure]) -> NDArray[np.float32]:
    lesion = _Lesion(picture, mask)
    return np.array([_MEASURES[name](lesion) for name in names], np.float32)
