"""A frame's scan as a PNG: with its outlines, and beside that with its heat maps."""

import cv2
import numpy as np
from numpy.typing import NDArray

from oncopinion.explanation.results.common import RESEARCH, Shown
from oncopinion.v1.image_pb2 import Image
from oncopinion.v1.opinion_pb2 import Assessment

Canvas = NDArray[np.uint8]

_LONGEST_SIDE = 640
_LINE_HEIGHT = 22
_LEAST_WIDTH = 900
# Blue, green, red. Orange and blue stay apart in every common color blindness.
_OUTLINE, _TOWARD, _AWAY, _TEXT = (66, 228, 240), (0, 110, 235), (233, 150, 40), (235, 235, 235)
# A cell's contribution, in logits, at which its color is fullest. It is the same in every picture.
_FULL_COLOR, _OPACITY = 0.04, 0.6


def overlay(
    assessment: Assessment, image: Image, scan: NDArray[np.uint8], shown: list[Shown]
) -> bytes:
    field = image.field
    across = _LONGEST_SIDE / max(field.width, field.height * image.pixel_aspect)
    size = round(across * field.width), round(across * field.height * image.pixel_aspect)
    scale, corner = np.divide(size, (field.width, field.height)), np.array([field.left, field.top])
    method = cv2.INTER_AREA if across < 1 else cv2.INTER_LINEAR
    gray = cv2.resize(scan, size, interpolation=method)
    outlined = np.asarray(cv2.cvtColor(gray, cv2.COLOR_GRAY2BGR), np.uint8)
    heat = np.zeros(gray.shape, np.float32)
    for one in shown:
        grid, box = one.region.heat_map, one.region.heat_map.box
        cell = scale * (box.width, box.height) / grid.cells
        start = scale * ((box.left, box.top) - corner) + cell / 2 - 0.5
        values = np.array(grid.values, np.float32).reshape(grid.cells, grid.cells)
        heat += cv2.warpAffine(values, np.column_stack([np.diag(cell), start]), size)
    heated = _tinted(outlined, heat)
    for one in shown:
        points = np.rint(scale * (one.outline - corner + 0.5) - 0.5).astype(np.int32)
        cv2.polylines(outlined, [points], True, _OUTLINE, 1, cv2.LINE_AA)
        left, top = points[points[:, 1].argmin()].tolist()
        _write(outlined, one.region.name.split()[-1], (left, max(top - 4, 14)), _OUTLINE)
    picture = np.hstack([outlined, heated])
    return cv2.imencode(".png", _captioned(picture, _caption(assessment, shown)))[1].tobytes()


def _tinted(canvas: Canvas, heat: NDArray[np.float32]) -> Canvas:
    opacity = _OPACITY * np.minimum(np.abs(heat) / _FULL_COLOR, 1)[..., None]
    color = np.where(heat[..., None] > 0, _TOWARD, _AWAY)
    tinted: Canvas = (canvas * (1 - opacity) + color * opacity).astype(np.uint8)
    return tinted


def _caption(assessment: Assessment, shown: list[Shown]) -> list[str]:
    contrast, model = assessment.explanation.contrast, assessment.model
    prevalence = {p.label: p.probability for p in assessment.prediction.assumed_prevalence}
    lines = [
        f"{one.region.name}: {np.clip(one.view.malignant_probability, 0.01, 0.99):.0%} malignant"
        + (f", {one.region.size.longest_mm:.0f} mm" if one.region.HasField("size") else "")
        for one in shown
    ]
    return [
        *lines,
        f"Orange contributed toward {contrast.label}, blue toward {contrast.versus}. "
        f"Assumes that {prevalence['malignant']:.0%} of patients have a cancer.",
        f"{model.name} version {model.version}: {RESEARCH}. Not a reason to forgo a biopsy.",
    ]


def _captioned(picture: Canvas, lines: list[str]) -> Canvas:
    height, width, _ = picture.shape
    below, beside = _LINE_HEIGHT * len(lines) + 10, max(_LEAST_WIDTH - width, 0)
    canvas = np.pad(picture, ((0, below), (0, beside), (0, 0)))
    for number, line in enumerate(lines, start=1):
        _write(canvas, line, (8, height + number * _LINE_HEIGHT), _TEXT)
    return canvas


def _write(canvas: Canvas, text: str, start: tuple[int, int], color: tuple[int, ...]) -> None:
    cv2.putText(canvas, text, start, cv2.FONT_HERSHEY_SIMPLEX, 0.5, color, 1, cv2.LINE_AA)
