"""An assessment beside the same one computed again."""

import math
from collections.abc import Iterator
from typing import Any

from google.protobuf.message import Message

from oncopinion.v1.gateway_pb2 import Replay
from oncopinion.v1.opinion_pb2 import Assessment

# Another batch or device changes the last digits of float32.
_ROUNDING = 1e-3
_OF_THE_RUN = ("device", "precision", "notice", "recall")
_NAMES = ("id", "gene", "label", "name")
_LISTED = 20


def compare(first: Assessment, again: Assessment) -> Replay:
    now = _probabilities(again)
    changes = [abs(now.get(label, 0) - then) for label, then in _probabilities(first).items()]
    return Replay(
        model=again.model,
        recall=first.recall if first.HasField("recall") else None,
        differences=list(dict.fromkeys(_differences(first, again, "")))[:_LISTED],
        probability_change=max(changes, default=max(now.values(), default=0)),
        first_run=f"{first.device}, {first.precision}",
        this_run=f"{again.device}, {again.precision}",
    )


def _probabilities(assessment: Assessment) -> dict[str, float]:
    if (prediction := assessment.prediction).HasField("survival"):
        return {prediction.survival.event: prediction.survival.risk}
    return {entry.label: entry.probability for entry in prediction.classes}


def _differences(first: Any, again: Any, path: str) -> Iterator[str]:
    """Field names alone, since values are clinical content."""
    if isinstance(first, float):
        if not math.isclose(first, again, rel_tol=_ROUNDING, abs_tol=_ROUNDING):
            yield path
    elif not isinstance(first, Message):
        if first != again:
            yield path
    else:
        for field in first.DESCRIPTOR.fields:
            if not path and field.name in _OF_THE_RUN:
                continue
            within = f"{path}.{field.name}".lstrip(".")
            sides = getattr(first, field.name), getattr(again, field.name)
            if not field.is_repeated:
                if field.has_presence and first.HasField(field.name) != again.HasField(field.name):
                    yield within
                else:
                    yield from _differences(*sides, within)
            elif len(sides[0]) != len(sides[1]):
                yield within
            else:
                for old, new in zip(*(sorted(side, key=_name) for side in sides), strict=True):
                    yield from _differences(old, new, within)


def _name(entry: Any) -> str:
    """Rounding may swap two entries of a ranking that are level."""
    return next((str(getattr(entry, name)) for name in _NAMES if hasattr(entry, name)), "")
