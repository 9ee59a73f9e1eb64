"""Which of a case's images and frames a model reads, and why not the others."""

from typing import NamedTuple

import numpy as np

from oncopinion.bundle.lesions.card import Applicability
from oncopinion.platform.errors import TooLargeError
from oncopinion.v1 import case_pb2, image_pb2
from oncopinion.v1 import opinion_pb2 as pb

MAX_FRAMES_READ = 512
_LOOP_FRAMES, _LEAST_LOOP_FRAMES, _LOOPS_FRAMES = 32, 4, 256
_LONGEST_SHAPE = 3.5
_MODES = {
    image_pb2.ULTRASOUND_MODE_COLOR: "it shows color: Doppler or elastography",
    image_pb2.ULTRASOUND_MODE_TRACE: "it shows a spectral, M-mode or 3D display",
    image_pb2.ULTRASOUND_MODE_SPLIT_SCREEN: "it is a split screen",
    image_pb2.ULTRASOUND_MODE_NO_SCAN: "no scan was found in it",
}


class SetAside(NamedTuple):
    reason: pb.AbstentionReason.ValueType
    message: str

    @property
    def may_show_a_lesion(self) -> bool:
        return self.reason in (
            pb.ABSTENTION_REASON_UNSUPPORTED_IMAGE,
            pb.ABSTENTION_REASON_UNFAMILIAR_IMAGE,
        )


UNFAMILIAR = SetAside(pb.ABSTENTION_REASON_UNFAMILIAR_IMAGE, "it is unlike the training images")
_EARLIER = SetAside(pb.ABSTENTION_REASON_NO_IMAGE, "it is of an earlier study")


def set_aside(case: case_pb2.Case, model: Applicability) -> dict[int, SetAside]:
    aside = {n: reason for n, image in enumerate(case.images) if (reason := _unfit(image, model))}
    dates = {study.uid: study.date for study in case.studies}
    # An unreadable recent study is not answered from an older one.
    dated = {
        position: date
        for position, image in enumerate(case.images)
        if (date := dates.get(image.study_uid))
        and (position not in aside or aside[position].may_show_a_lesion)
    }
    latest = max(dated.values(), default="")
    return aside | {position: _EARLIER for position, date in dated.items() if date < latest}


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
    short, long = sorted((image.field.width, image.field.height * image.pixel_aspect))
    pixels = min(image.field.width, image.field.height)
    if not image.pixels or pixels < model.least_side or long > _LONGEST_SHAPE * short:
        message = "its scan is too small or too narrow to read"
        return SetAside(pb.ABSTENTION_REASON_UNSUPPORTED_IMAGE, message)
    return None
