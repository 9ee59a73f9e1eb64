"""The frames that show lesions, at the size at which people see them."""

from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from oncopinion.v1.image_pb2 import Image
from oncopinion.v1.opinion_pb2 import Assessment
from oncopinion.v1.region_pb2 import Region, View

_LONGEST_SIDE = 640
# Blue, green, red. Orange and blue stay apart in every common color blindness.
_TOWARD, _AWAY = (0, 110, 235), (233, 150, 40)
# A cell's contribution, in logits, at which its color is fullest. It is the same in every picture.
_FULL_COLOR, _OPACITY = 0.04, 0.6


class Shown(NamedTuple):
    """A lesion in one frame."""

    region: Region
    view: View

    @property
    def decides(self) -> bool:
        return self.view == self.region.view

    @property
    def outline(self) -> NDArray[np.int32]:
        return np.array([(pixel.x, pixel.y) for pixel in self.view.outline], np.int32)


def key_frames(assessment: Assessment) -> dict[tuple[int, int], list[Shown]]:
    """By image and frame number. Each lesion has one frame in each image that shows it."""
    frames: dict[tuple[int, int], list[Shown]] = {}
    for region in assessment.explanation.regions:
        views = reversed([region.view, *region.other_views])
        for position, view in {view.image_index: view for view in views}.items():
            frames.setdefault((position, view.frame.number), []).append(Shown(region, view))
    return dict(sorted(frames.items()))


class Scaled:
    """A scan with square pixels."""

    def __init__(self, image: Image, scan: NDArray[np.uint8]) -> None:
        field = image.field
        across = _LONGEST_SIDE / max(field.width, field.height * image.pixel_aspect)
        self.size = round(across * field.width), round(across * field.height * image.pixel_aspect)
        self._scale = np.divide(self.size, (field.width, field.height))
        self._corner = np.array([field.left, field.top])
        method = cv2.INTER_AREA if across < 1 else cv2.INTER_LINEAR
        self.gray = cv2.resize(scan, self.size, interpolation=method)

    def outline(self, one: Shown) -> NDArray[np.int32]:
        points: NDArray[np.int32] = np.rint(
            self._scale * (one.outline - self._corner + 0.5) - 0.5
        ).astype(np.int32)
        return points

    def heat(self, shown: list[Shown]) -> NDArray[np.float32]:
        heat = np.zeros(self.gray.shape, np.float32)
        for one in shown:
            grid, box = one.region.heat_map, one.region.heat_map.box
            cell = self._scale * (box.width, box.height) / grid.cells
            start = self._scale * ((box.left, box.top) - self._corner) + cell / 2 - 0.5
            values = np.array(grid.values, np.float32).reshape(grid.cells, grid.cells)
            heat += cv2.warpAffine(values, np.column_stack([np.diag(cell), start]), self.size)
        return heat


def heat_colors(heat: NDArray[np.float32]) -> tuple[NDArray[np.int64], NDArray[np.float64]]:
    """Each pixel's color, and its opacity from 0 to 1."""
    opacity = _OPACITY * np.minimum(np.abs(heat) / _FULL_COLOR, 1)[..., None]
    return np.where(heat[..., None] > 0, _TOWARD, _AWAY), opacity
