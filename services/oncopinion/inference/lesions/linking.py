"""Findings in many frames, joined into lesions."""

from collections import defaultdict
from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np

from oncopinion.bundle.lesions.card import Limits
from oncopinion.bundle.lesions.reading import Judged
from oncopinion.v1.image_pb2 import Image

_FOLLOWS = 0.3
_SAME_DEPTHS = 0.6
# In a loop this long, a finding in a single frame is noise unless it is plain.
_LONG_LOOP, _PLAIN = 8, 0.95


@dataclass(eq=False)
class Sighting:
    position: int  # In `Case.images`.
    image: Image
    frame: int
    judged: Judged

    @cached_property
    def box(self) -> tuple[int, ...]:
        return tuple(cv2.boundingRect(self.judged.finding.mask))

    def depths(self, *, in_mm: bool) -> tuple[float, float]:
        """Of its top and bottom, in mm or in widths of the scan."""
        rows, columns = self.judged.finding.mask.shape
        mm = self.image.spacing.row_mm * self.image.field.height / rows
        scale, (_, top, _, height) = mm if in_mm else 1 / columns, self.box
        return top * scale, (top + height) * scale


@dataclass
class Lesion:
    view: Sighting  # The one that its answer rests on.
    others: list[Sighting]


def in_one_image(sightings: list[Sighting], limits: Limits) -> list[Lesion]:
    """Follows each finding through a loop. Some may be too faint to outline."""
    tracks: list[list[Sighting]] = []
    for sighting in sightings:
        earlier = [track for track in tracks if track[-1].frame != sighting.frame]
        track = max(earlier, key=lambda t: _box_overlap(t[-1], sighting), default=None)
        if track and _box_overlap(track[-1], sighting) >= _FOLLOWS:
            track.append(sighting)
        else:
            tracks.append([sighting])
    if len({sighting.frame for sighting in sightings}) >= _LONG_LOOP:
        tracks = [t for t in tracks if len(t) > 1 or t[0].judged.lesion >= _PLAIN] or tracks
    return [_with_key_frame(track, limits) for track in tracks]


def across_images(lesions: list[Lesion]) -> list[Lesion]:
    """Most suspicious first. Another plane shows a lesion at the same depths, on the same side."""
    joined: list[Lesion] = []
    images: defaultdict[int, set[int]] = defaultdict(set)
    for lesion in sorted(lesions, key=lambda lesion: -lesion.view.judged.malignant):
        for number, known in enumerate(joined):
            if lesion.view.position not in images[number] and _alike(known.view, lesion.view):
                known.others += [lesion.view, *lesion.others]
                break
        else:
            number = len(joined)
            joined.append(lesion)
        images[number].add(lesion.view.position)
    return joined


def _with_key_frame(track: list[Sighting], limits: Limits) -> Lesion:
    """The middle answer of the frames that show it largest. The worst of many would run high."""
    shown = [sighting for sighting in track if sighting.judged.is_outlined(limits)]
    passing = len(shown) == 1 and len(track) >= _LONG_LOOP and shown[0].judged.lesion < _PLAIN
    pool = track if passing or not shown else shown
    areas = [np.count_nonzero(sighting.judged.finding.mask) for sighting in pool]
    largest = [s for s, area in zip(pool, areas, strict=True) if area >= np.median(areas)]
    key = sorted(largest, key=lambda sighting: sighting.judged.malignant)[len(largest) // 2]
    return Lesion(key, [sighting for sighting in shown if sighting is not key])


def _span_overlap(first: tuple[float, float], second: tuple[float, float]) -> float:
    shared = min(first[1], second[1]) - max(first[0], second[0])
    return max(shared, 0) / (max(first[1], second[1]) - min(first[0], second[0]))


def _box_overlap(first: Sighting, second: Sighting) -> float:
    (x, y, w, h), (u, v, s, t) = first.box, second.box
    return _span_overlap((x, x + w), (u, u + s)) * _span_overlap((y, y + h), (v, v + t))


def _alike(first: Sighting, second: Sighting) -> bool:
    one, other = first.image, second.image
    in_mm = one.HasField("spacing") and other.HasField("spacing")
    hours = {one.clock_position, other.clock_position} - {0}
    return (
        (one.study_uid, one.laterality) == (other.study_uid, other.laterality)
        and bool(one.laterality or one.series_uid == other.series_uid)
        and len(hours) < 2
        and _span_overlap(first.depths(in_mm=in_mm), second.depths(in_mm=in_mm)) >= _SAME_DEPTHS
    )
