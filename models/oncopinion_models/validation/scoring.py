"""A model beside its controls on the same patients, with intervals from resampling those."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from oncopinion.bundle.card import Figure, Figures
from oncopinion_models import metrics
from oncopinion_models.validation.measures import Measure, measures_of
from oncopinion_models.validation.outcomes import Array, Outcome
from oncopinion_models.validation.resampling import Predicted, patient_counts, plus_632

MODEL, LINEAR, BOOSTING = "model", "linear model", "gradient boosting"
CLINICAL, REWIRED = "clinical covariates", "random wiring"
CONTROLS = (LINEAR, BOOSTING, CLINICAL, REWIRED)

SMALLEST_SUBGROUP = 20
_RESAMPLES = 1000
_MOST_VALUES = 25
_FEWEST_NAMED = 5  # A rarer value might name a patient.


@dataclass(frozen=True, eq=False)
class Evaluation:
    name: str
    design: str  # In a sentence: who the patients are to the model and to the controls.
    outcome: Outcome
    predicted: Mapping[str, Predicted]  # By `MODEL` and `CONTROLS`.
    columns: Mapping[str, Array] = field(default_factory=dict)  # To form subgroups by.
    absent: Mapping[str, str] = field(default_factory=dict)  # Why a control is not there.
    unanswered: Mapping[str, int] = field(default_factory=dict)  # Cases left out, by cause.

    @property
    def main(self) -> Measure:
        return measures_of(self.outcome)[0]

    @cached_property
    def _resampled(self) -> dict[str, dict[str, Array]]:
        weights = _weights(self.outcome)
        return {
            name: {
                m.name: _values(m, self.outcome, its, weights) for m in measures_of(self.outcome)
            }
            for name, its in self.predicted.items()
        }

    @cached_property
    def scores(self) -> Figures:
        """By model or control, then by measure."""
        return {name: _figures(its, self.outcome) for name, its in self._resampled.items()}

    @cached_property
    def leads(self) -> dict[str, Figure]:
        """The model's main measure less each control's, on the same resamples."""
        main = {name: its[self.main.name] for name, its in self._resampled.items()}
        differences = {name: main[MODEL] - main[name] for name in CONTROLS if name in main}
        return _figures(differences, self.outcome)

    @cached_property
    def subgroups(self) -> dict[str, tuple[int, Figure | None]]:
        """Each one's patients, and the model's main measure where they are enough."""
        found = {}
        for name, member in _subgroups(self.columns, self.outcome.patients).items():
            outcome, figures = self.outcome[member], {}
            if outcome.patient_count >= SMALLEST_SUBGROUP and (
                outcome.varies or self.main.name == "accuracy"
            ):
                its = Predicted(self.predicted[MODEL].values[member])
                figures = _figures(
                    {name: _values(self.main, outcome, its, _weights(outcome))}, outcome
                )
            found[name] = outcome.patient_count, figures.get(name)
        return found

    def for_card(self) -> Figures:
        main = self.main.name
        figures = {self.name: dict(self.scores[MODEL])}
        for control, lead in self.leads.items():
            figures[self.name][f"{main} of {control}"] = self.scores[control][main]
            figures[self.name][f"lead over {control}"] = lead
        for name, (_, figure) in self.subgroups.items():
            if figure:
                figures[f"{self.name}: {name}"] = {main: figure}
        return figures


def verdict(lead: Figure) -> str:
    return "ahead" if lead.low > 0 else "behind" if lead.high < 0 else "level"


def by_chance(measure: Measure, outcome: Outcome, predictions: Array) -> float:
    """What these predictions would score if they had nothing to do with the outcomes."""
    ones = np.ones((1, len(outcome)))
    return float(np.mean([measure.of(outcome.shuffled(n), predictions, ones) for n in range(200)]))


def _weights(outcome: Outcome) -> Array:
    """The first row is the cohort as it is."""
    return np.vstack([np.ones(len(outcome)), patient_counts(outcome, _RESAMPLES, seed=0)])


@np.errstate(divide="ignore", invalid="ignore")
def _values(measure: Measure, outcome: Outcome, predicted: Predicted, weights: Array) -> Array:
    if predicted.apparent is None or not measure.better:
        return measure.of(outcome, predicted.values, weights)
    rounds = np.ma.masked_invalid(
        [measure.of(outcome[rows], its, weights[:, rows]) for rows, its in predicted.rounds]
    )
    apparent, sign = measure.of(outcome, predicted.apparent, weights), measure.better
    chance = by_chance(measure, outcome, predicted.apparent)
    return sign * plus_632(sign * apparent, sign * rounds.mean(0).filled(np.nan), sign * chance)


def _figures(resampled: Mapping[str, Array], outcome: Outcome) -> dict[str, Figure]:
    """A measure that the patients leave undefined is left out."""
    return {
        name: metrics.from_resamples(values[0], values[1:], outcome.patient_count)
        for name, values in resampled.items()
        if np.isfinite(values[0])
    }


def _subgroups(columns: Mapping[str, Array], patients: Array) -> dict[str, Array]:
    """A column of many numbers is cut at its median."""
    members = {}
    for name, cells in columns.items():
        texts = np.array(["" if cell is None or cell != cell else str(cell) for cell in cells])
        given = texts != ""
        values = np.unique(texts[given])
        numbers = as_numbers(texts)
        if numbers is not None and len(values) > 5 and given.sum() >= 2 * SMALLEST_SUBGROUP:
            middle = np.nanmedian(numbers)
            members[f"{name} up to {middle:.4g}"] = numbers <= middle
            members[f"{name} over {middle:.4g}"] = numbers > middle
        elif len(values) <= _MOST_VALUES:
            common = [v for v in values if len(set(patients[texts == v])) >= _FEWEST_NAMED]
            members |= {f"{name} {value.removesuffix('.0')}": texts == value for value in common}
            members[f"{name}, rarer values"] = given & ~np.isin(texts, common)
        else:
            continue
        members[f"{name} not recorded"] = ~given
    return {name: member for name, member in members.items() if member.any()}


def as_numbers(texts: Array) -> Array | None:
    try:
        return np.array([float(text or "nan") for text in texts])
    except ValueError:
        return None
