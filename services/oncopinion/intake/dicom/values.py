"""Stored values as what they stand for."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from pydicom.pixels.processing import apply_color_lut, apply_modality_lut

from oncopinion.intake.dicom.objects import DicomObject

_INT16 = np.iinfo(np.int16)


def real_values(found: DicomObject, stored: NDArray[Any]) -> NDArray[Any]:
    """Color becomes 8-bit RGB. Gray is rescaled, and higher is brighter."""
    interpretation = found.text("PhotometricInterpretation").upper()
    if interpretation == "PALETTE COLOR":
        return np.take(_palette(found, stored), stored, axis=0)
    if stored.ndim == 4:
        excess_bits = max(int(found.get("BitsStored")) - 8, 0)
        return (stored >> excess_bits).astype(np.uint8) if excess_bits else stored
    if interpretation == "MONOCHROME1":
        # Mirrored within the range that the stored bits span.
        ends = -1 if found.get("PixelRepresentation") else (1 << found.get("BitsStored")) - 1
        stored = ends - stored
    if found.get("ModalityLUTSequence"):
        return apply_modality_lut(stored, found.dataset)
    return _rescaled(found, stored)


def _palette(found: DicomObject, stored: NDArray[Any]) -> NDArray[np.uint8]:
    indices = np.arange(int(stored.max()) + 1, dtype=stored.dtype)
    colors = apply_color_lut(indices, found.dataset)[:, :3]
    return (colors >> 8 if colors.max() > 255 else colors).astype(np.uint8)


def _rescaled(found: DicomObject, stored: NDArray[Any]) -> NDArray[Any]:
    def of_each_frame(keyword: str, default: float) -> NDArray[np.float64]:
        group = "PixelValueTransformationSequence"
        stated = (found.of_frame(frame, group, keyword) for frame in range(len(stored)))
        return np.array([default if v in (None, "") else float(v) for v in stated])[:, None, None]

    slopes, intercepts = of_each_frame("RescaleSlope", 1), of_each_frame("RescaleIntercept", 0)
    if not (slopes.all() and np.isfinite([slopes, intercepts]).all()):
        raise ValueError
    if (slopes == 1).all() and not intercepts.any():
        return stored
    if stored.dtype.kind != "f" and (slopes == 1).all() and not (intercepts % 1).any():
        least, most = stored.min() + intercepts.min(), stored.max() + intercepts.max()
        if _INT16.min <= least and most <= _INT16.max:
            # Both casts may wrap around, and the sum is right all the same.
            shifts = intercepts.astype(np.int64).astype(np.int16)
            whole: NDArray[Any] = stored.astype(np.int16) + shifts
            return whole
    values: NDArray[Any] = stored * slopes.astype(np.float32) + intercepts.astype(np.float32)
    return values
