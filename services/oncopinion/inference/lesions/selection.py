"""Which of a case's images and frames a model reads, and why not the others."""

from datetime import date, timedelta
from typing import NamedTuple

import numpy as np

from oncopinion.bundle.lesions.card import Applicability
from oncopinion.platform.errors import TooLargeError
from oncopinion.v1 import case_pb2, image_pb2
from oncopinion.v1 import opinion_pb2 as pb

MAX_FRAMES_READ = 512
_LOOP_FRAMES, _LEAST_LOOP_FRAMES, _LOOPS_FRAMES = 32, 4, 256
_LONGEST_SHAPE = 3.5
_NEIGHBORS = {"BREAST": ("AXILLA", "CHEST", "LYMPHNODE", "THORAX")}
_WORK_UP = timedelta(days=90)
_MODES = {
    image_pb2.ULTRASOUND_MODE_COLOR: "it shows color: Doppler or elastography",
    image_pb2.ULTRASOUND_MODE_TRACE: "it shows a spectral, M-mode or 3D display",
    image_pb2.ULTRASOUND_MODE_SPLIT_SCREEN: "it is a split screen",
    image_pb2.ULTRASOUND_MODE_NO_SCAN: "no scan was found in it",
}


class SetAside(NamedTuple):
    reason: pb.AbstentionReason.ValueType
    message: str
    may_show_a_lesion: bool = True


UNFAMILIAR = SetAside(pb.ABSTENTION_REASON_UNFAMILIAR_IMAGE, "it is unlike the training images")


def set_aside(case: case_pb2.Case, model: Applicability) -> dict[int, SetAside]:
    aside = {n: reason for n, image in enumerate(case.images) if (reason := _unfit(image, model))}
    wanted = {
        position: image
        for position, image in enumerate(case.images)
        if position not in aside or aside[position].reason == pb.ABSTENTION_REASON_UNSUPPORTED_IMAGE
    }
    studies = {image.study_uid for image in wanted.values()}
    for position in aside.keys() - wanted.keys():
        image = case.images[position]
        beside = image.modality == model.modality and image.body_part in _NEIGHBORS.get(
            model.body_part, ()
        )
        near = beside or image.body_part == model.body_part or image.study_uid in studies
        aside[position] = aside[position]._replace(may_show_a_lesion=near)
    return aside | _earlier(wanted, {study.uid: study.date for study in case.studies})


def _earlier(images: dict[int, image_pb2.Image], dates: dict[str, str]) -> dict[int, SetAside]:
    """A later study of the same side takes an earlier one's place, even if it cannot be read."""
    days = {
        n: date.fromisoformat(stated_day)
        for n, image in images.items()
        if (stated_day := dates.get(image.study_uid))
    }
    latest: dict[tuple[int, bool], date] = {}
    for position, day in days.items():
        # An image whose body part is only assumed displaces none that states it.
        for stated in {False, bool(images[position].body_part)}:
            key = images[position].laterality, stated
            latest[key] = max(latest.get(key, day), day)
    message = "it is of an earlier study"
    return {
        position: SetAside(pb.ABSTENTION_REASON_NO_IMAGE, message, not image.laterality)
        for position, image in images.items()
        if position in days
        and days[position] + _WORK_UP < latest[image.laterality, bool(image.body_part)]
    }


def frames_to_read(images: dict[int, image_pb2.Image]) -> dict[int, list[int]]:
    """Every still, and evenly spaced frames of each loop."""
    loops = sum(len(image.frames) > 1 for image in images.values())
    each = int(np.clip(_LOOPS_FRAMES // max(loops, 1), _LEAST_LOOP_FRAMES, _LOOP_FRAMES))
    frames = {
        position: np.unique(
            np.linspace(0, len(image.frames) - 1, each).round().astype(int)
        ).tolist()
        for position, image in images.items()
    }
    if sum(map(len, frames.values())) > MAX_FRAMES_READ:
        raise TooLargeError(
            f"the study needs over {MAX_FRAMES_READ} frames read; send fewer images"
        )
    return frames


def abstention(aside: dict[int, SetAside], model: Applicability) -> pb.Abstention:
    wanted = f"The model reads B-mode {model.modality} images of the {model.body_part.lower()}."
    if not aside:
        return pb.Abstention(
            reason=pb.ABSTENTION_REASON_NO_IMAGE, message=f"No image was sent. {wanted}"
        )
    # The reasons are numbered from the farthest miss to the nearest.
    nearest = max(aside.values())
    which = "The image is" if len(aside) == 1 else f"All {len(aside)} images are"
    because = nearest.message if len(aside) == 1 else f"of the closest, {nearest.message}"
    return pb.Abstention(reason=nearest.reason, message=f"{which} set aside: {because}. {wanted}")


def _unfit(image: image_pb2.Image, model: Applicability) -> SetAside | None:
    if image.modality != model.modality:
        message = f"its modality is {image.modality or 'not stated'}"
        return SetAside(pb.ABSTENTION_REASON_UNSUPPORTED_MODALITY, message)
    if image.body_part not in ("", model.body_part):
        message = f"its body part is {image.body_part}"
        return SetAside(pb.ABSTENTION_REASON_UNSUPPORTED_BODY_PART, message)
    if image.ultrasound_mode in _MODES:
        return SetAside(pb.ABSTENTION_REASON_UNSUPPORTED_IMAGE, _MODES[image.ultrasound_mode])
    if not image.pixels:
        return SetAside(pb.ABSTENTION_REASON_UNSUPPORTED_IMAGE, "its pixels cannot be decoded")
    short, long = sorted((image.field.width, image.field.height * image.pixel_aspect))
    pixels = min(image.field.width, image.field.height)
    if pixels < model.least_side or long > _LONGEST_SHAPE * short:
        message = "its scan is too small or too narrow to read"
        return SetAside(pb.ABSTENTION_REASON_UNSUPPORTED_IMAGE, message)
    return None
