"""A lesion in the coordinates of its source frames."""

import cv2
import numpy as np
from numpy.typing import NDArray

from oncopinion.bundle.steps.outlines import contour_of, filled
from oncopinion.inference.lesions.linking import Lesion, Sighting
from oncopinion.v1 import region_pb2 as pb
from oncopinion.v1.image_pb2 import Box
from oncopinion.v1.inference_pb2 import RegionAttribution


def region_attribution(lesion: Lesion, sign: int) -> RegionAttribution:
    """With a `sign` of -1, positive contributions favor benign."""
    sighting = lesion.view
    finding, decision = sighting.judged
    outline = _outline(sighting)
    region = pb.Region(
        laterality=sighting.image.laterality,
        view=_view(sighting, outline),
        other_views=[_view(other, _outline(other)) for other in lesion.others],
        size=_size(sighting, outline) if sighting.image.HasField("spacing") else None,
        baseline=sign * float(decision.baseline),
        contribution=sign * float(decision.malignancy - decision.baseline),
        heat_map=pb.HeatMap(
            box=_window(sighting),
            cells=len(decision.heat_map),
            values=(sign * decision.heat_map).ravel().tolist(),
        ),
    )
    return RegionAttribution(
        region=region,
        measured=finding.tensors["measured"].tolist(),
        feature_contributions=(sign * decision.feature_contributions).tolist(),
        zone_contributions=(sign * decision.zone_contributions).tolist(),
        descriptor_probabilities=decision.descriptors.tolist(),
    )


def _outline(sighting: Sighting) -> NDArray[np.int32]:
    field, mask = sighting.image.field, sighting.judged.finding.mask
    shares = cv2.resize(mask * 255, (field.width, field.height))
    return contour_of((shares >= shares.max() / 2).astype(np.uint8)) + np.array(
        [field.left, field.top], np.int32
    )


def _view(sighting: Sighting, outline: NDArray[np.int32]) -> pb.View:
    return pb.View(
        image_index=sighting.position,
        frame=sighting.image.frames[sighting.frame],
        outline=[pb.Pixel(x=x, y=y) for x, y in outline.tolist()],
        malignant_probability=sighting.judged.malignant,
        lesion_probability=sighting.judged.lesion,
    )


def _size(sighting: Sighting, outline: NDArray[np.int32]) -> pb.Size:
    """From edge to edge of the outermost pixels."""
    mm = np.array([sighting.image.spacing.column_mm, sighting.image.spacing.row_mm])
    width, height = (np.ptp(outline, axis=0) + 1) * mm
    hull = cv2.convexHull(outline).reshape(-1, 2) * mm
    longest = np.linalg.norm(hull[:, None] - hull, axis=2).max() + mm.min()
    area = np.count_nonzero(filled(outline, tuple(sighting.image.shape[1:]))) * mm.prod()
    return pb.Size(
        longest_mm=max(longest, width, height), width_mm=width, height_mm=height, area_mm2=area
    )


def _window(sighting: Sighting) -> Box:
    field, (mask, window, _) = sighting.image.field, sighting.judged.finding
    across, down = field.width / mask.shape[1], field.height / mask.shape[0]
    return Box(
        left=field.left + round((window.x - window.width / 2) * across),
        top=field.top + round((window.y - window.height / 2) * down),
        width=round(window.width * across),
        height=round(window.height * down),
    )
