"""Simulated scans of nobody, for check cases and examples."""

import cv2
import numpy as np
from numpy.typing import NDArray


def phantom(
    seed: int, width: int = 384, *, lobed: bool = False, center: tuple[float, float] = (0.36, 0.38)
) -> tuple[NDArray[np.uint8], NDArray[np.uint8]]:
    """Layered speckle with one dark mass, and the mask of that mass. A lobed one casts a shadow."""
    draw, height = np.random.default_rng(seed), width * 5 // 6

    def noise(across: float, down: float) -> NDArray[np.float32]:
        grid = draw.standard_normal((max(round(down), 2), max(round(across), 2)), dtype=np.float32)
        return np.asarray(cv2.resize(grid, (width, height), interpolation=cv2.INTER_CUBIC), "f4")

    rows, columns = np.mgrid[:height, :width].astype(np.float32)
    depth = rows / height
    layers = 0.34 * noise(3, 9) + 0.3 * noise(9, 28) + 0.22 * noise(32, 114)
    bent = cv2.remap(
        layers, columns, rows + 0.017 * height * noise(4, 3), 1, None, cv2.BORDER_REFLECT
    )
    echo = np.exp(bent) * np.interp(
        depth, [0, 0.05, 0.1, 0.35, 0.6, 1], [1.3, 1.2, 0.7, 1, 0.7, 0.25]
    )
    x, y = columns / width - center[0], (depth - center[1]) * height / width
    angle = np.arctan2(y, x)
    if lobed:
        inside = np.hypot(x / 0.13, y / 0.14) < 1 + 0.14 * np.sin(5 * angle + 1) + 0.1 * np.sin(
            3 * angle
        )
    else:
        inside = np.hypot(x / 0.16, y / 0.085) < 1
    body, behind = (
        inside.astype(np.float32),
        (np.cumsum(inside, axis=0) / height).astype(np.float32),
    )
    echo *= 1 - 0.78 * cv2.GaussianBlur(body, (0, 0), width / (110 if lobed else 400))
    echo *= np.exp((-2.5 if lobed else 2) * cv2.GaussianBlur(behind, (0, 0), width / 80))
    speckle = np.hypot(noise(width / 6, height / 3), noise(width / 6, height / 3))
    scan = 255 * np.tanh(0.44 * echo * (0.72 + 0.24 * speckle))
    return scan.astype(np.uint8), inside.astype(np.uint8)
