"""An ultrasound object: its mode, its calibration, and the scan without the text around it."""

import re
from typing import Any, NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray
from pydicom import Dataset

from oncopinion.intake.dicom.objects import DicomObject
from oncopinion.intake.dicom.screen import Gray, find_scan, shows_color
from oncopinion.intake.dicom.volumes import numbers, pixel_spacing
from oncopinion.v1 import image_pb2 as pb

# The codes of PS3.3 C.8.5.5.1 and, for the fourth image type's bits, C.8.5.6.1.1.
_PLANE, _TRACES = 1, (2, 3)
_TISSUE, _COLOR_FLOW = 1, 2
_CENTIMETERS = 3
_COLOR_BITS, _TRACE_BITS = 0x0010 | 0x0020 | 0x0100 | 0x0200, 0x0002 | 0x0004 | 0x0008 | 0x0040
# Some scanners count a region's far edge from 1.
_EDGE_SLACK = 2
_LEAST_OVERHANG = 0.08
_FIELD_MM = 8, 600
_SAMPLED_FRAMES = 8
_COLOR_WORDS = re.compile(r"elasto|\bswe\b|shear.?wave|doppler", re.IGNORECASE)


class Ultrasound(NamedTuple):
    mode: pb.UltrasoundMode.ValueType
    field: pb.Box | None
    scan: Gray | None  # Kept only in B-mode.
    spacing: tuple[float, ...]
    cautions: list[str]


def read_ultrasound(found: DicomObject, values: NDArray[Any]) -> Ultrasound:
    regions = list(found.get("SequenceOfUltrasoundRegions") or ())
    planes = {
        _corners(region): region
        for region in regions
        if (region.get("RegionSpatialFormat"), region.get("RegionDataType")) == (_PLANE, _TISSUE)
    }
    _, rows, columns = found.shape
    left, top, right, bottom = next(iter(planes), (0, 0, columns, rows))
    spacing, cautions = _calibration(list(planes.values())), []
    fits = left < right <= columns + _EDGE_SLACK and top < bottom <= rows + _EDGE_SLACK
    if not fits or (len(planes) == 1 and _reaches_past(values[:1], left, top, right, bottom)):
        cautions.append("its calibration is for a picture of another size, so it has no scale")
        left, top, right, bottom, spacing = 0, 0, columns, rows, ()
    elif not spacing and (spacing := pixel_spacing(found)):
        cautions.append(
            "its scale is from Pixel Spacing, which a scanner's calibration does not back"
        )
    if spacing and not _is_plausible(spacing[1], right - left):
        cautions[:], spacing = ["its scale is not that of a probe, so it is not used"], ()
    if mode := _tagged_mode(found, regions, len(planes)):
        return Ultrasound(mode, None, None, spacing, cautions)
    values = values[:, top:bottom, left:right]
    gray = _gray(values)
    sampled = np.unique(np.linspace(0, len(gray) - 1, _SAMPLED_FRAMES).astype(int))
    scan = find_scan(gray[sampled].max(axis=0)) if gray.size else None
    if scan is None:
        return Ultrasound(pb.ULTRASOUND_MODE_NO_SCAN, None, None, spacing, cautions)
    if values.ndim == 4 and any(map(shows_color, values[sampled, scan.rows, scan.columns])):
        return Ultrasound(pb.ULTRASOUND_MODE_COLOR, None, None, spacing, cautions)
    if scan.is_split:
        return Ultrasound(pb.ULTRASOUND_MODE_SPLIT_SCREEN, None, None, spacing, cautions)
    kept = gray[:, scan.rows, scan.columns]
    field = pb.Box(
        left=left + scan.columns.start,
        top=top + scan.rows.start,
        width=kept.shape[2],
        height=kept.shape[1],
    )
    return Ultrasound(pb.ULTRASOUND_MODE_B_MODE, field, kept, spacing, cautions)


def _reaches_past(frame: NDArray[Any], left: int, top: int, right: int, bottom: int) -> bool:
    """As when a picture was enlarged and its tags were not."""
    (screen,) = _gray(frame)
    scan = find_scan(screen)
    if not scan or scan.is_split or screen[scan.rows, scan.columns].size > 0.9 * screen.size:
        return False
    past = (
        max(scan.columns.stop - right, 0) / (right - left),
        max(scan.rows.stop - bottom, 0) / (bottom - top),
    )
    return min(past) > _LEAST_OVERHANG


def _is_plausible(column_mm: float, columns: int) -> bool:
    of_a_screen = any(abs(column_mm - 25.4 / dpi) < 1e-3 for dpi in (72, 96))
    return _FIELD_MM[0] <= column_mm * columns <= _FIELD_MM[1] and column_mm < 1 and not of_a_screen


def _corners(region: Dataset) -> tuple[int, int, int, int]:
    left, top, right, bottom = (
        int(region.get(f"RegionLocation{corner}") or 0)
        for corner in ("MinX0", "MinY0", "MaxX1", "MaxY1")
    )
    return left, top, right + 1, bottom + 1


def _calibration(planes: list[Dataset]) -> tuple[float, ...]:
    if len(planes) != 1:
        return ()
    (plane,) = planes
    units = {plane.get(f"PhysicalUnits{axis}Direction") for axis in "XY"}
    deltas = numbers([plane.get(f"PhysicalDelta{axis}") or 0 for axis in "YX"], 2)
    usable = units == {_CENTIMETERS} and all(deltas)
    return tuple(10 * abs(delta) for delta in deltas) if usable else ()


def _tagged_mode(
    found: DicomObject, regions: list[Dataset], planes: int
) -> pb.UltrasoundMode.ValueType:
    """Ultrasound Color Data Present is left aside: scanners set it for a colored logo."""
    fourth = "".join(map(str, found.values("ImageType")[3:4]))
    bits = int(fourth, 16) if re.fullmatch("[0-9A-Fa-f]{4}", fourth) else 0
    series = found.text("SeriesDescription")
    if (
        bits & _COLOR_BITS
        or any(region.get("RegionDataType") == _COLOR_FLOW for region in regions)
        # A series "with Doppler" holds plain scans too, which the pixels tell apart.
        or (_COLOR_WORDS.search(series) and not re.search(r"with|w/|and|[&+]", series.lower()))
    ):
        return pb.ULTRASOUND_MODE_COLOR
    if bits & _TRACE_BITS or any(r.get("RegionSpatialFormat") in _TRACES for r in regions):
        return pb.ULTRASOUND_MODE_TRACE
    return pb.ULTRASOUND_MODE_SPLIT_SCREEN if planes > 1 else pb.ULTRASOUND_MODE_UNSPECIFIED


def _gray(values: NDArray[Any]) -> Gray:
    if values.ndim == 4 and values.size:
        return np.stack([cv2.cvtColor(frame, cv2.COLOR_RGB2GRAY) for frame in values])
    if values.dtype == np.uint8 or not values.size:
        return values
    low, high = float(values.min()), float(values.max())
    scale = 1 if low >= 0 and 64 < high <= 255 else 255 / (high - low or 1)
    offset = 0 if scale == 1 else low
    return np.stack([np.rint((frame - offset) * scale).astype(np.uint8) for frame in values])
