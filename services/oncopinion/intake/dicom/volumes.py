"""Slices put in order by their place in the patient. Nothing is resampled."""

import math
from collections import defaultdict
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from oncopinion.intake.dicom.objects import DicomObject, as_list
from oncopinion.v1 import image_pb2 as pb

_SAME_DIRECTION = 1e-3
_SAME_PLACE_MM = 0.01
_EVEN_WITHIN = 0.01
_GAP = 1.5
_UPRIGHT_DEGREES = 0.5
# Radial scans turn with every slice, and would each be compared with all the others.
_RECENT_PLANES = 8


class Slice(NamedTuple):
    source: DicomObject
    frame: int
    instance_number: int | None
    position: NDArray[np.float64]
    orientation: NDArray[np.float64]
    spacing: tuple[float, ...]


class Volume(NamedTuple):
    slices: list[Slice]
    placement: pb.Placement
    cautions: list[str]


def numbers(value: Any, count: int) -> tuple[float, ...]:
    """Empty unless there are that many, all finite."""
    try:
        values = tuple(map(float, as_list(value)))
    except ValueError:
        return ()
    return values if len(values) == count and all(map(math.isfinite, values)) else ()


def pixel_spacing(found: DicomObject, frame: int = 0) -> tuple[float, ...]:
    spacing = numbers(found.of_frame(frame, "PixelMeasuresSequence", "PixelSpacing"), 2)
    return spacing if spacing and min(spacing) > 0 else ()


def slices_of(found: DicomObject) -> list[Slice]:
    """Empty unless every frame has its own place."""
    frames = found.shape[0]
    if frames > 1 and not found.get("PerFrameFunctionalGroupsSequence"):
        return []
    stated = numbers(found.get("InstanceNumber"), 1)
    number, slices = int(stated[0]) if stated else None, []
    for frame in range(frames):
        position = found.of_frame(frame, "PlanePositionSequence", "ImagePositionPatient")
        cosines = found.of_frame(frame, "PlaneOrientationSequence", "ImageOrientationPatient")
        position, cosines = np.array(numbers(position, 3)), np.array(numbers(cosines, 6))
        if not (
            position.size and cosines.size and abs(np.linalg.norm(_normal(cosines)) - 1) < 0.01
        ):
            return []
        slices.append(Slice(found, frame, number, position, cosines, pixel_spacing(found, frame)))
    return slices


def stack(slices: list[Slice]) -> list[Volume]:
    """A series can hold several volumes: a localizer, other planes, echoes or phases."""
    planes: defaultdict[object, list[list[Slice]]] = defaultdict(list)
    for one in sorted(slices, key=lambda s: (s.instance_number or 0, s.frame)):
        alike = planes[_grid(one)]
        for plane in alike[-_RECENT_PLANES:]:
            if np.abs(plane[0].orientation - one.orientation).max() < _SAME_DIRECTION:
                plane.append(one)
                break
        else:
            alike.append([one])
    return [volume for alike in planes.values() for plane in alike for volume in _volumes(plane)]


def _grid(one: Slice) -> object:
    found = one.source
    names = ("StudyInstanceUID", "SeriesInstanceUID", "FrameOfReferenceUID")
    texts = map(found.text, (*names, "PhotometricInterpretation", "EchoNumbers"))
    return (*texts, found.shape[1:], tuple(round(mm, 3) for mm in one.spacing))


def _normal(orientation: NDArray[np.float64]) -> NDArray[np.float64]:
    a, b, c, x, y, z = orientation.tolist()  # np.cross takes thirty times as long.
    return np.array([b * z - c * y, c * x - a * z, a * y - b * x])


def _volumes(plane: list[Slice]) -> list[Volume]:
    normal = _normal(plane[0].orientation)
    depths = np.array([one.position for one in plane]) @ normal
    order = np.argsort(depths, kind="stable")
    places = np.split(order, np.flatnonzero(np.diff(depths[order]) > _SAME_PLACE_MM) + 1)
    repeats: defaultdict[int, list[Slice]] = defaultdict(list)
    for place in places:
        for repeat, position in enumerate(sorted(place)):
            repeats[repeat].append(plane[position])
    volumes = [_volume(slices, normal) for slices in repeats.values()]
    if len(volumes) > 1:
        caution = (
            f"its positions repeat; it is read as {len(volumes)} volumes, in order of instance"
        )
        if len({len(volume.slices) for volume in volumes}) > 1:
            caution += ". They differ in length, so slices may be missing or in the wrong volume"
            for volume in volumes:
                volume.placement.incomplete = True
        volumes[0].cautions.append(caution)
    return volumes


def _volume(slices: list[Slice], normal: NDArray[np.float64]) -> Volume:
    placement = pb.Placement(
        frame_of_reference_uid=slices[0].source.identifier("FrameOfReferenceUID"),
        orientation=slices[0].orientation.tolist(),
    )
    volume = Volume(slices, placement, [])
    if len(slices) == 1:
        return volume
    positions = np.array([one.position for one in slices])
    steps, span = np.diff(positions @ normal), positions[-1] - positions[0]
    usual = float(np.quantile(steps, 0.5, method="lower"))
    numbered = [one.instance_number for one in slices if one.instance_number is not None]
    skips = len(set(np.abs(np.diff(numbered)))) > 1 and np.ptp(numbered) >= len(slices)
    if steps.max() > _GAP * usual:
        placement.incomplete = True
        volume.cautions.append(
            f"slices may be missing: there is a gap of {steps.max():.3g} mm where the usual step "
            f"is {usual:.3g} mm"
        )
    elif skips and len(set(numbered)) == len(slices):
        placement.incomplete = True
        volume.cautions.append("slices may be missing: the instance numbers skip")
    if np.ptp(steps) <= _EVEN_WITHIN * usual:
        placement.slice_mm = steps.mean()
    else:
        volume.cautions.append(
            f"the slices are unevenly spaced, {steps.min():.3g} to {steps.max():.3g} mm apart"
        )
    tilt = math.degrees(math.atan2(np.linalg.norm(np.cross(span, normal)), span @ normal))
    if tilt > _UPRIGHT_DEGREES:
        placement.tilt_degrees = tilt
        volume.cautions.append(f"the slices are tilted by {tilt:.1f} degrees")
    return volume
