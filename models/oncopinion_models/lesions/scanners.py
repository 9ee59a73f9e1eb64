"""What differs between scanners and sonographers, done to an image at random."""

from typing import Any

import cv2
import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from oncopinion.bundle.steps.outlines import Mask

Scan = NDArray[np.uint8]


def on_another_scanner(scan: Scan, mask: Mask, draw: Generator) -> Scan:
    """Other gray maps, depth gain, lesion contrast, sharpening and speckle. Nothing moves."""
    height, width = scan.shape
    values: NDArray[Any] = (scan.astype(np.float32) / 255) ** np.float32(
        np.exp(draw.uniform(-0.5, 0.5))
    )
    gain = draw.normal(0, 0.18, (4, 2)).astype(np.float32)
    values *= np.exp(cv2.resize(gain, (width, height), interpolation=cv2.INTER_CUBIC))
    if draw.random() < 0.5 and mask.any():
        darkness = max(values.mean() - values[mask > 0].mean(), 0)
        values += cv2.GaussianBlur(mask.astype(np.float32), (0, 0), 1.5) * (
            draw.uniform(0, 0.5) * darkness
        )
    if (choice := draw.random()) < 0.3:
        values = cv2.GaussianBlur(values, (0, 0), draw.uniform(0.5, 1.5))
    elif choice < 0.6:
        values += draw.uniform(0.3, 1.5) * (values - cv2.GaussianBlur(values, (0, 0), 1.5))
    if draw.random() < 0.5:
        grains = draw.standard_normal((height // 2, width // 3), dtype=np.float32)
        values *= 1 + draw.uniform(0, 0.25) * cv2.resize(grains, (width, height))
    return np.asarray(np.clip(values, 0, 1) * 255, np.uint8)


def with_calipers(scan: Scan, box: tuple[int, ...], draw: Generator) -> Scan:
    """Two measurements across the box, as a sonographer leaves them."""
    left, top, width, height = box
    marked, dotted = scan.copy(), draw.random() < 0.6
    size, brightness = int(draw.integers(7, 13)), (int(draw.integers(210, 256)),)
    across, down = draw.uniform(0.3, 0.7, 2)
    for marker, ends in (
        (cv2.MARKER_CROSS, [(0, across), (1, 1 - across)]),
        (
            cv2.MARKER_TILTED_CROSS if draw.random() < 0.5 else cv2.MARKER_CROSS,
            [(down, 0), (1 - down, 1)],
        ),
    ):
        start, end = np.array(ends) * (width, height) + (left, top)
        for x, y in (start, end):
            cv2.drawMarker(marked, (round(x), round(y)), brightness, marker, size, 1, cv2.LINE_AA)
        for x, y in np.linspace(start, end, int(np.linalg.norm(end - start) / 4)) if dotted else ():
            cv2.circle(marked, (round(x), round(y)), 0, brightness)
    return marked


def decoy_box(scan: Scan, draw: Generator) -> tuple[int, ...]:
    """Where a lesion might have been."""
    rows, columns = scan.shape
    width = round(columns * draw.uniform(0.12, 0.45))
    height = min(round(width * draw.uniform(0.5, 1)), rows * 2 // 3)
    left, top = draw.uniform(0.1, 0.9) * (columns - width), draw.uniform(0.1, 0.6) * (rows - height)
    return round(left), round(top), width, height
