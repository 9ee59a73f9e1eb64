"""A Case's clinical facts as a model's inputs. A fact that is in doubt counts as not known."""

import math
import re
from collections.abc import Collection

from oncopinion.bundle.omics.card import Input
from oncopinion.v1 import case_pb2 as pb

# What stands for a name, the best first.
_STANDS_FOR = {
    "grade": ("nottinghamgrade", "grade"),
    "stage": ("pathologicstage", "stage", "clinicalstage"),
    "age": ("ageatdiagnosis",),
    "positivenodes": ("positivenodes", "positivesentinelnodes", "nodeswithmacrometastases"),
}
# A re-excision or a later dissection may find less, and the extent of the disease is the most.
EXTENTS = ("tumorsize", "positivenodes")
_GRADES = {"low": 1, "intermediate": 2, "high": 3}
_STAGE = re.compile(r"(IV|I{1,3}|0)(?:[A-D][1-3]?|is)?")
_AGES = re.compile(r"(\d+) to (\d+) years")
_RESULTS = {"positive": 1, "negative": 0, "female": 1, "male": 0}
SEXES = {pb.SEX_FEMALE: "female", pb.SEX_MALE: "male"}


def key(text: str) -> str:
    return re.sub(r"[\W_]", "", text.casefold())


class Facts:
    """Those about the model's own cancer, or about no named one."""

    def __init__(self, case: pb.Case, cancer_types: Collection[str]) -> None:
        others = {
            diagnosis.display
            for diagnosis in case.diagnoses
            if cancer_types and diagnosis.cancer_types
            if set(cancer_types).isdisjoint(diagnosis.cancer_types)
        }
        self._by_name: dict[str, list[pb.Characteristic]] = {}
        for one in case.characteristics:
            if one.diagnosis not in others:
                self._by_name.setdefault(key(one.name), []).append(one)
        self._unread = {key(note.unread) for note in case.notes if note.unread}
        if sex := SEXES.get(case.patient.sex):
            self._by_name["sex"] = [pb.Characteristic(name="sex", value=sex)]

    def ever(self, name: str) -> list[pb.Characteristic]:
        """Of all dates, disputed or not."""
        return [one for known in _names(name) for one in self._by_name.get(known, ())]

    def unread(self, name: str) -> bool:
        """Whether a result is given that intake did not understand."""
        return not self._unread.isdisjoint(_names(name))

    def latest(self, name: str) -> pb.Characteristic | None:
        """An undated result may be of any time, so it must agree with the latest."""
        found = self.ever(name)
        if key(name) in EXTENTS:
            exact = all(one.HasField("number") for one in found) and not self.unread(name)
            return max(found, key=lambda one: one.number, default=None) if exact else None
        date = max((one.date for one in found if one.name == found[0].name), default="")
        current = [one for one in found if one.name == found[0].name and one.date in (date, "")]
        agreed = len({one.value for one in current}) == 1
        return current[0] if agreed and not any(one.disputed for one in current) else None

    def value(self, wanted: Input) -> float:
        """NaN if it is not known."""
        one = self.latest(wanted.name)
        if one is None or one.value == "equivocal":
            return math.nan
        if wanted.equals:
            return float(one.value.casefold() == wanted.equals.strip().casefold())
        return _as_number(one)


def _names(name: str) -> tuple[str, ...]:
    return _STANDS_FOR.get(key(name), (key(name),))


def _as_number(one: pb.Characteristic) -> float:
    if one.value in _RESULTS:  # A receptor's number is its share of cells.
        return _RESULTS[one.value]
    if one.HasField("number"):
        return one.number
    if ages := _AGES.fullmatch(one.value):
        return (int(ages[1]) + int(ages[2])) / 2
    if stage := one.name.endswith("stage") and _STAGE.fullmatch(one.value):
        return ("0", "I", "II", "III", "IV").index(stage[1])
    return _GRADES.get(one.value, math.nan) if one.name == "grade" else math.nan
