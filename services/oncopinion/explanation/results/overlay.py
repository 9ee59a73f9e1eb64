"""A frame's scan as a PNG: with its outlines, and beside that with its heat maps."""

import cv2
import numpy as np
from numpy.typing import NDArray

from oncopinion.explanation.frames import Scaled, Shown, heat_colors
from oncopinion.explanation.results.common import RESEARCH
from oncopinion.v1.image_pb2 import Image
from oncopinion.v1.opinion_pb2 import Assessment

Canvas = NDArray[np.uint8]

_LINE_HEIGHT = 22
_LEAST_WIDTH = 900
_OUTLINE, _TEXT = (66, 228, 240), (235, 235, 235)  # Blue, green, red.


def overlay(
    assessment: Assessment, image: Image, scan: NDArray[np.uint8], shown: list[Shown]
) -> bytes:
    scaled = Scaled(image, scan)
    outlined = np.asarray(cv2.cvtColor(scaled.gray, cv2.COLOR_GRAY2BGR), np.uint8)
    colors, opacity = heat_colors(scaled.heat(shown))
    heated = (outlined * (1 - opacity) + colors * opacity).astype(np.uint8)
    for one in shown:
        points = scaled.outline(one)
        cv2.polylines(outlined, [points], True, _OUTLINE, 1, cv2.LINE_AA)
        left, top = points[points[:, 1].argmin()].tolist()
        _write(outlined, one.region.name.split()[-1], (left, max(top - 4, 14)), _OUTLINE)
    picture = np.hstack([outlined, heated])
    return cv2.imencode(".png", _captioned(picture, _caption(assessment, shown)))[1].tobytes()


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
