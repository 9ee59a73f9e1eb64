"""A tumor's characteristics from several results, with their conflicts shown."""

import re
from collections import defaultdict
from collections.abc import Sequence

from oncopinion.v1 import case_pb2 as pb

_MOST_COMPARED = 50


def settle(found: Sequence[pb.Characteristic], notes: list[pb.Note]) -> list[pb.Characteristic]:
    """Of one name, cancer and date, the fuller value stands for a vaguer one. Others conflict."""
    together: defaultdict[tuple[str, ...], dict[str, pb.Characteristic]] = defaultdict(dict)
    for one in sorted(found, key=lambda one: (one.HasField("number"), one.source)):
        together[one.name, one.diagnosis, one.date][one.value] = one
    settled = []
    for (name, *_), by_value in together.items():
        # Several tumors may be measured on one day.
        comparable = name != "tumor size" and len(by_value) < _MOST_COMPARED
        fuller = [
            one
            for value, one in by_value.items()
            if not (comparable and any(_is_vaguer(value, other) for other in by_value))
        ]
        if len(fuller) > 1 and name != "tumor size":
            values = " and ".join(sorted(one.value for one in fuller)[:4])
            message = f"results of one date give {name} as {values}"
            notes.append(
                pb.Note(kind=pb.NOTE_KIND_CONFLICT, source=fuller[0].source, message=message)
            )
            for one in fuller:
                one.disputed = True
        settled += fuller
    settled.sort(key=lambda one: (one.date, one.diagnosis, one.value), reverse=True)
    return sorted(settled, key=lambda one: one.name.lower())


def _is_vaguer(value: str, other: str) -> bool:
    """`III` beside `IIIA`, `T1` beside `T1c`, or an equivocal stain beside a clear FISH."""
    if value == "equivocal":
        return other in ("positive", "negative")
    if (value, other) in (("positive", "high"), ("not high", "stable"), ("not high", "low")):
        return True
    if value in ("high", "low", "intermediate") and other.endswith("Mb"):
        return True
    return bool(re.fullmatch(re.escape(value) + r"([A-Da-d]\d?|mi|is)", other))


def agree(value: str, other: str) -> bool:
    return value == other or _is_vaguer(value, other) or _is_vaguer(other, value)
