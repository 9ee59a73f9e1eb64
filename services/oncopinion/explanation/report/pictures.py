"""The report's images, with outlines and heat maps as layers of their own."""

import base64
from typing import NamedTuple

import cv2
import numpy as np

from oncopinion.explanation.frames import Scaled, Shown, heat_colors, key_frames
from oncopinion.platform.blobs import BlobStore
from oncopinion.platform.pixels import load_pixels
from oncopinion.presentation import words
from oncopinion.v1.case_pb2 import Case
from oncopinion.v1.opinion_pb2 import Assessment
from oncopinion.v1.region_pb2 import Region

_MOST = 24


class Picture(NamedTuple):
    title: str
    width: int
    height: int
    scan: str  # A data URL.
    heat: str  # The same, or empty if nothing is outlined.
    outlines: list[tuple[str, list[list[int]]]]
    regions: list[Region]  # Those whose answer rests on this frame.


def pictures_of(case: Case, assessment: Assessment, pixels: BlobStore) -> tuple[list[Picture], int]:
    """The frames that decide come first. It also returns how many are left out."""
    frames = key_frames(assessment)
    passed = {position for position, _ in frames} | {
        i.image_index for i in assessment.unused_images
    }
    for position, image in enumerate(case.images):
        if position not in passed:
            frames[position, len(image.frames) // 2 + 1] = []
    rank = {region.name: n for n, region in enumerate(assessment.explanation.regions)}

    def order(key: tuple[int, int]) -> tuple[int, bool]:
        deciding = (rank[one.region.name] for one in frames[key] if one.decides)
        return min(deciding, default=len(rank)), not frames[key]

    chosen = sorted(frames, key=order)[:_MOST]
    return [_picture(case, *key, frames[key], pixels) for key in chosen], len(frames) - len(chosen)


def _picture(
    case: Case, position: int, frame: int, shown: list[Shown], pixels: BlobStore
) -> Picture:
    image, deciding = case.images[position], [one for one in shown if one.decides]
    scaled = Scaled(image, load_pixels(pixels, image.pixels)[frame - 1])
    colors, opacity = heat_colors(scaled.heat(deciding))
    layer = np.dstack([colors * (opacity > 0.02), 255 * opacity]).astype(np.uint8)
    of_loop = f", frame {frame} of {len(image.frames)}" if len(image.frames) > 1 else ""
    return Picture(
        f"Image {position + 1} ({words.image_line(case, image)}){of_loop}",
        *scaled.size,
        _data_url("jpeg", scaled.gray),
        _data_url("png", layer) if shown else "",
        [(one.region.name.split()[-1], scaled.outline(one).tolist()) for one in shown],
        [one.region for one in deciding],
    )


def _data_url(kind: str, picture: cv2.typing.MatLike) -> str:
    encoded = cv2.imencode(f".{kind}", picture)[1].tobytes()
    return f"data:image/{kind};base64,{base64.b64encode(encoded).decode()}"
