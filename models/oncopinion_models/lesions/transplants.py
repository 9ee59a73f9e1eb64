"""A lesion moved into a normal image, so that no image's general look says that it has none."""

from dataclasses import replace

import cv2
import numpy as np
from numpy.random import Generator

from oncopinion_models.lesions.cohort import Example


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
