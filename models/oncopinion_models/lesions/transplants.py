"""Lesions put into images and taken out, so that no image's general look says what it holds."""

from dataclasses import replace

import cv2
import numpy as np
from numpy.random import Generator

from oncopinion.bundle.lesions.card import LABELS, NO_LESION
from oncopinion_models.lesions.cohort import UNKNOWN, Example


def transplanted(donor: Example, host: Example, draw: Generator) -> Example:
    """It keeps its rim and what lies behind it. It is small, as those found by screening are."""
    rows, columns = host.scan.shape
    left, top, width, height = cv2.boundingRect(donor.mask)
    span = draw.uniform(0.12, 0.4) * min(rows, columns)
    scale = min(span / max(width, height), 1.2)
    center = draw.uniform((0.25, 0.22), (0.75, 0.55)) * (columns, rows)
    shift = center - scale * np.array([left + width / 2, top + height / 2])
    matrix = np.column_stack([scale * np.eye(2), shift])
    scan, mask = (
        cv2.warpAffine(picture.astype(np.float32), matrix, (columns, rows), borderMode=border)
        for picture, border in ((donor.scan, cv2.BORDER_REFLECT), (donor.mask, cv2.BORDER_CONSTANT))
    )
    size = scale * np.sqrt(width * height)
    behind = np.maximum.accumulate(mask, axis=0)
    fading = np.exp(-np.cumsum(behind - mask, axis=0) / size)
    reach = round(size / 3) | 1
    near = cv2.dilate(np.maximum(mask, behind * fading), np.ones((reach, reach), np.uint8))
    share = np.maximum(cv2.blur(near, (reach, reach)), mask)
    rim = share * (1 - share) * (1 - behind) + 1e-9
    gain = np.average(host.scan, weights=rim) / (np.average(scan, weights=rim) + 1)
    blended = share * scan * np.clip(gain, 0.6, 1.6) + (1 - share) * host.scan
    return replace(
        donor,
        scan=np.clip(blended, 0, 255).astype(np.uint8),
        mask=(mask > mask.max() / 2).astype(np.uint8),
    )


def erased(example: Example, draw: Generator) -> Example | None:
    """Its lesion's columns, covered by others of the same image. None if too few are clear."""
    columns = example.mask.shape[1]
    rim = columns // 16 | 1
    near = cv2.dilate(example.mask.max(axis=0, keepdims=True), np.ones((1, 2 * rim), np.uint8))
    share = cv2.blur(near.astype(np.float32), (rim, 1))
    (covered,) = np.nonzero(share[0] > 0.01)
    width = covered[-1] - covered[0] + 1
    clear = [n for n in range(columns - width + 1) if not near[0, n : n + width].any()]
    if not clear:
        return None
    cover, start = example.scan.copy(), draw.choice(clear)
    cover[:, covered[0] : covered[0] + width] = example.scan[:, start : start + width]
    return replace(
        example,
        scan=(share * cover + (1 - share) * example.scan).astype(np.uint8),
        mask=np.zeros_like(example.mask),
        label=LABELS.index(NO_LESION),
        descriptors=[UNKNOWN] * len(example.descriptors),
    )
