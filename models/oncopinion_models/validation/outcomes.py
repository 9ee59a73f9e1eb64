"""What happened to the patients, and the form that predictions of it take."""

from dataclasses import dataclass, replace
from typing import Any, Literal, Self

import numpy as np
from numpy.typing import NDArray

from oncopinion.platform.errors import InputError

Array = NDArray[Any]
Head = Literal["classes", "survival", "regression"]


@dataclass(frozen=True, eq=False)
class Outcome:
    """A row for each sample.

    Predictions have a row for each too, and as columns the classes' probabilities, or the one
    risk of an event by `horizon`, or the one value.
    """

    head: Head
    patients: Array
    values: Array  # A position in `labels`, the months of follow-up, or a number.
    events: Array  # For survival: whether follow-up ended in the event.
    labels: tuple[str, ...] = ()
    horizon: float = 0

    def __len__(self) -> int:
        return len(self.values)

    def __getitem__(self, rows: Array) -> Self:
        return replace(
            self, patients=self.patients[rows], values=self.values[rows], events=self.events[rows]
        )

    @property
    def patient_count(self) -> int:
        return len(np.unique(self.patients))

    @property
    def strata(self) -> Array:
        """What each fold should hold its share of."""
        return self.values if self.head == "classes" else self.events

    @property
    def varies(self) -> bool:
        if self.head == "survival":
            return bool(self.events.any() and len(self) > 1)
        return len(np.unique(self.values)) > 1

    def require_variety(self, cohort: str) -> None:
        if not self.varies:
            lack = {"classes": "one class only", "survival": "no event", "regression": "one value"}
            raise InputError(f"{cohort} has {lack[self.head]}, so nothing can be measured on it")

    def shuffled(self, seed: int) -> Self:
        order = np.random.default_rng(seed).permutation(len(self))
        return replace(self[order], patients=self.patients)


def classes(patients: Any, positions: Any, labels: Any) -> Outcome:
    none = np.zeros(len(positions), bool)
    return Outcome("classes", np.asarray(patients), np.asarray(positions, int), none, (*labels,))


def survival(patients: Any, months: Any, events: Any, horizon: float) -> Outcome:
    months, events = np.asarray(months, float), np.asarray(events, bool)
    return Outcome("survival", np.asarray(patients), months, events, horizon=horizon)


def regression(patients: Any, values: Any) -> Outcome:
    none = np.zeros(len(values), bool)
    return Outcome("regression", np.asarray(patients), np.asarray(values, float), none)
