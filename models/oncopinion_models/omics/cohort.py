"""Patients' measurements and outcomes, as arrays."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal, Self

import numpy as np
from numpy.typing import NDArray

from oncopinion.bundle.omics.card import Input

Rows = NDArray[np.intp] | NDArray[np.bool_]


@dataclass(frozen=True)
class Outcome:
    kind: Literal["classes", "survival", "regression"]
    labels: list[str]  # The classes, or the outcome's one name.
    values: NDArray[Any]  # The class's position, the months of follow-up, or the value.
    events: NDArray[np.bool_]  # For survival; otherwise all true.

    def take(self, rows: Rows) -> Self:
        return replace(self, values=self.values[rows], events=self.events[rows])


@dataclass(frozen=True)
class Cohort:
    """A row is a sample, or a sample with a drug. A patient may have several."""

    patients: NDArray[np.str_]
    inputs: list[Input]
    values: NDArray[np.float32]  # [rows, inputs], not yet scaled; NaN is not measured.
    outcome: Outcome
    groups: dict[str, NDArray[np.str_]] = field(default_factory=dict)  # For subgroups.
    site: str = ""  # Cohorts of one site share a reference for expression and the like.

    def __len__(self) -> int:
        return len(self.patients)

    def take(self, rows: Rows) -> Self:
        return replace(
            self,
            patients=self.patients[rows],
            values=self.values[rows],
            outcome=self.outcome.take(rows),
            groups={name: values[rows] for name, values in self.groups.items()},
        )

    def aligned(self, inputs: Sequence[Input]) -> Self:
        """With exactly these inputs. Those that the cohort lacks are not measured."""
        column = {one: position for position, one in enumerate(self.inputs)}
        found = np.array([column.get(one, -1) for one in inputs], dtype=np.intp)
        values = np.where(found >= 0, self.values[:, found], np.float32("nan"))
        return replace(self, inputs=list(inputs), values=values)
