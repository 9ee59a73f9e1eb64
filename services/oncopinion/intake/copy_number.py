"""The direction and level of a copy-number change."""

import math
from typing import NamedTuple

from oncopinion.v1 import case_pb2 as pb

AMPLIFICATION_COPIES = 6
DEEP_DELETION_COPIES = 0.5
_NORMAL_COPIES = 2
_GAIN, _LOSS = pb.VARIANT_KIND_COPY_NUMBER_GAIN, pb.VARIANT_KIND_COPY_NUMBER_LOSS
_LEVELS = {
    (_GAIN, "high"): pb.COPY_NUMBER_LEVEL_AMPLIFICATION,
    (_GAIN, "low"): pb.COPY_NUMBER_LEVEL_GAIN,
    (_LOSS, "low"): pb.COPY_NUMBER_LEVEL_SHALLOW_LOSS,
    (_LOSS, "high"): pb.COPY_NUMBER_LEVEL_DEEP_DELETION,
}


class Copies(NamedTuple):
    least: float = 0
    most: float = math.inf


class CopyNumberCall(NamedTuple):
    kind: pb.VariantKind.ValueType
    level: pb.CopyNumberLevel.ValueType
    conflict: str | None = None


def call_copy_number(direction: str | None, height: str | None, copies: Copies) -> CopyNumberCall:
    """Combine the laboratory's words with its count. On height, the count wins."""
    stated = {"gain": _GAIN, "loss": _LOSS}.get(direction or "")
    counted, counted_height = _from_count(copies)
    if stated and counted and stated != counted:
        return CopyNumberCall(
            stated,
            pb.COPY_NUMBER_LEVEL_NOT_STATED,
            f"called a {direction}, but the copy number says otherwise; the level is not used",
        )
    kind = stated or counted
    if not kind:
        return CopyNumberCall(pb.VARIANT_KIND_UNSPECIFIED, pb.COPY_NUMBER_LEVEL_NOT_STATED)
    if copies.least == copies.most == _NORMAL_COPIES:
        counted_height = "low"
    conflict = None
    if height and counted_height and height != counted_height:
        conflict = f"the words say {height} level but the copy number does not; the number is used"
    level = _LEVELS.get((kind, counted_height or height or ""), pb.COPY_NUMBER_LEVEL_NOT_STATED)
    return CopyNumberCall(kind, level, conflict)


def _from_count(copies: Copies) -> tuple[pb.VariantKind.ValueType | None, str | None]:
    least, most = copies
    if least > _NORMAL_COPIES:
        low = "low" if most < AMPLIFICATION_COPIES else None
        return _GAIN, "high" if least >= AMPLIFICATION_COPIES else low
    if most < _NORMAL_COPIES:
        low = "low" if least >= DEEP_DELETION_COPIES else None
        return _LOSS, "high" if most < DEEP_DELETION_COPIES else low
    return None, None
