"""A scan at the working size, and the square views of it that a network sees."""

from typing import NamedTuple, Self

import cv2
import numpy as np
from numpy.typing import NDArray

Picture = NDArray[np.float32]


def working_picture(scan: NDArray[np.uint8], pixel_aspect: float, longest_side: int) -> Picture:
    """Square pixels, at the size of the training images, with gain and contrast taken out."""
    width, height = scan.shape[1], scan.shape[0] * pixel_aspect
    scale = longest_side / max(width, height)
    size = max(round(width * scale), 1), max(round(height * scale), 1)
    method = cv2.INTER_AREA if scale < 1 else cv2.INTER_LINEAR
    return standardized(cv2.resize(scan, size, interpolation=method).astype(np.float32))


def standardized(picture: Picture) -> Picture:
    mean, deviation = (float(value[0, 0]) for value in cv2.meanStdDev(picture))
    return (picture - mean) / (deviation + 1)


class Window(NamedTuple):
    """Its center and size are in pixels from the picture's corner. It may reach past the edge."""

    x: float
    y: float
    width: float
    height: float
    angle: float = 0
    mirrored: bool = False

    @classmethod
    def whole(cls, picture: Picture) -> Self:
        height, width = picture.shape
        return cls(width / 2, height / 2, width, height)

    @classmethod
    def around(cls, mask: NDArray[np.uint8], scale: float, margin: float) -> Self:
        left, top, width, height = cv2.boundingRect(mask)
        side = scale * max(width, height) + margin
        return cls(left + width / 2, top + height / 2, side, side)

    def view(self, picture: NDArray[np.float32], side: int) -> Picture:
        """Past the edge it is zero, which is a standardized picture's mean."""
        shrinking = np.sqrt(self.width * self.height) / side
        source = cv2.GaussianBlur(picture, (0, 0), 0.4 * shrinking) if shrinking > 1.2 else picture
        return np.asarray(cv2.warpAffine(source, self._matrix(side), (side, side)), np.float32)

    def back(self, view: Picture, shape: tuple[int, ...], outside: float) -> Picture:
        """A square map of the window, laid on a picture of that shape."""
        # The rim lets the outermost half cell keep its value.
        rimmed = cv2.copyMakeBorder(view, 1, 1, 1, 1, cv2.BORDER_REPLICATE)
        matrix = self._matrix(len(view))
        matrix[:, 2] += 1
        flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
        laid = cv2.warpAffine(rimmed, matrix, shape[::-1], flags=flags, borderValue=(outside,))
        return np.asarray(laid, np.float32)

    def _matrix(self, side: int) -> NDArray[np.float64]:
        cos, sin = np.cos(self.angle), np.sin(self.angle)
        scales = [[(-side if self.mirrored else side) / self.width], [side / self.height]]
        linear = np.array(scales) * np.array([[cos, -sin], [sin, cos]])
        shift = (side - 1) / 2 - linear @ (self.x - 0.5, self.y - 0.5)
        return np.column_stack([linear, shift])
