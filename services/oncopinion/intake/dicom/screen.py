"""What an ultrasound scanner's screen shows, from its pixels alone."""

from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

Gray = NDArray[np.uint8]

_WORKING_SIDE = 512
_LEAST_SCAN_SHARE = 0.04
_LEAST_SECOND_SCAN, _LEAST_SCAN_BESIDE = 0.5, 0.15
_LETTER_CONTRAST = 110
_SEAM_RATIO, _LEVEL_SEAM_RATIO = 2.6, 4
_RIM, _PANEL_NOISE = 8, 5
_LINE = 7
_OFF_TINT = 22
_LEAST_COLOR_SHARE = 0.0005


class Scan(NamedTuple):
    rows: slice
    columns: slice
    is_split: bool


def find_scan(screen: Gray) -> Scan | None:
    """The scan is the large area of speckle. Panels are flat, and letters are thin and sharp."""
    step = -(-max(screen.shape) // _WORKING_SIDE)
    small = np.ascontiguousarray(screen[::step, ::step])
    speckle = _speckle(small)
    window = max(small.shape) // 30 | 1
    dense = (cv2.blur(speckle, (window, window)) > 127).astype(np.uint8)
    solid = cv2.morphologyEx(dense, cv2.MORPH_OPEN, np.ones((2 * window + 1,) * 2, np.uint8))
    areas = cv2.connectedComponentsWithStats(solid)[2][1:]
    areas = areas[np.argsort(-areas[:, cv2.CC_STAT_AREA])].tolist()
    if not areas or areas[0][cv2.CC_STAT_AREA] < _LEAST_SCAN_SHARE * small.size:
        return None
    left, top, width, height, area = areas[0]
    right, bottom, two = left + width, top + height, False
    for x, y, w, h, size in areas[1:]:
        beside = not left < x + w / 2 < right
        two |= size > (_LEAST_SCAN_BESIDE if beside else _LEAST_SECOND_SCAN) * area
        if not beside and size > _LEAST_SCAN_BESIDE * area:  # Tissue beyond a cyst or an implant.
            top, bottom = min(top, y), max(bottom, y + h)
    rows = slice(top * step, min(bottom * step, screen.shape[0]))
    columns = slice(left * step, min(right * step, screen.shape[1]))
    # The rim of flat panel that came with it would look like a structure.
    box = screen[rows, columns]
    rows, columns = (
        slice(span.start + int(varied.argmax()), span.stop - int(varied[::-1].argmax()))
        for span, varied in ((rows, np.ptp(box, axis=1) > 0), (columns, np.ptp(box, axis=0) > 0))
    )
    scan = screen[rows, columns]
    return Scan(
        rows, columns, two or _has_seam(scan, _SEAM_RATIO) or _has_seam(scan.T, _LEVEL_SEAM_RATIO)
    )


def _speckle(screen: Gray) -> Gray:
    contrast, across, down = (
        cv2.morphologyEx(screen, cv2.MORPH_GRADIENT, np.ones(shape, np.uint8))
        for shape in ((3, 3), (1, _LINE), (_LINE, 1))
    )
    # A frame grabber's noise shows where the screen's rim is otherwise flat.
    rims = screen[:_RIM], screen[-_RIM:], screen[:, :_RIM], screen[:, -_RIM:]
    noise = sorted(np.ptp(np.quantile(rim, (0.1, 0.9))) for rim in rims)[2]
    floor = 1.5 * noise if noise <= _PANEL_NOISE else 0
    # A shaded banner changes in one direction only.
    textured = (contrast > floor) & (np.minimum(across, down) > floor)
    return (textured & (contrast <= _LETTER_CONTRAST)).astype(np.uint8) * np.uint8(255)


def _has_seam(scan: Gray, ratio: float) -> bool:
    """Speckle runs on from column to column, but not from one scan into the next."""
    width = scan.shape[1]
    middle = scan[:, width * 2 // 5 : width * 3 // 5 + 2].astype(np.int16)

    def jumps(reach: int) -> NDArray[np.float64]:
        across = np.quantile(np.abs(middle[:, reach:] - middle[:, :-reach]), 0.6, axis=0) + 1
        relative: NDArray[np.float64] = across / np.median(across)
        return relative

    if middle.shape[1] < 4 * _LINE:
        return False
    near, far = jumps(1), jumps(_LINE)
    seam = int(near.argmax())
    # Across a caliper's line, the tissue is the same again.
    beyond = far[max(seam - _LINE + 2, 0) : seam]
    return bool(near[seam] > ratio and beyond.size and np.median(beyond) > ratio / 2)


def shows_color(scan: NDArray[np.uint8]) -> bool:
    """A tint gives each brightness one hue; Doppler and elastography add patches of others."""
    converted = cv2.cvtColor(np.ascontiguousarray(scan), cv2.COLOR_RGB2YCrCb)
    brightness, off_tint = converted[..., 0], np.zeros(scan.shape[:2], np.uint8)
    for channel in (1, 2):
        counts = cv2.calcHist([converted], [0, channel], None, [256, 256], [0, 256, 0, 256])
        tint = cv2.blur(counts, (3, 9)).argmax(axis=1).astype(np.uint8)
        distance = cv2.absdiff(converted[..., channel], cv2.LUT(brightness, tint))
        off_tint |= distance > _OFF_TINT
    stroke = max(3, max(scan.shape) // 250)  # Colored calipers and letters are thinner.
    patches = cv2.morphologyEx(off_tint, cv2.MORPH_OPEN, np.ones((stroke, stroke), np.uint8))
    return bool(patches.mean() > _LEAST_COLOR_SHARE)
