"""The curves as lines for the report's SVG."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from oncopinion_models.validation import curves, outcomes
from oncopinion_models.validation.outcomes import Array, Outcome
from oncopinion_models.validation.scoring import CONTROLS, MODEL, Evaluation

WIDTH, HEIGHT = 380, 240
# Okabe and Ito's colors, and dashes for print.
_PENS = (("#14466b", ""), ("#c85200", "7 3"), ("#009e73", "2 3"), ("#cc79a7", "9 3 2 3"))
_PEN_OF = dict(zip((MODEL, *CONTROLS), (*_PENS, ("#56b4e9", "4 4")), strict=True))
_GRAY = "#8793a2"
_MOST_CLASSES = 6


class Line(NamedTuple):
    name: str  # Empty keeps it out of the legend.
    x: Sequence[float] | Array
    y: Sequence[float] | Array
    color: str
    dash: str = ""
    width: float = 1.5
    dots: bool = False
    filled: bool = False


class Axis(NamedTuple):
    title: str
    low: float
    high: float

    def share(self, value: float) -> float:
        return float((value - self.low) / ((self.high - self.low) or 1))

    @property
    def ticks(self) -> list[float]:
        span = (self.high - self.low) or 1
        steps = np.array([1, 2, 5, 10]) * 10 ** np.floor(np.log10(span / 6))
        step = steps[span / steps <= 6][0]
        first, last = np.ceil(self.low / step - 1e-9), np.floor(self.high / step + 1e-9)
        return [round(float(n * step), 10) + 0.0 for n in np.arange(first, last + 1)]


class Chart(NamedTuple):
    title: str
    note: str
    x: Axis
    y: Axis
    lines: list[Line]
    at_risk: dict[str, list[int]] | None = None  # At the ticks of `x`.

    def points(self, line: Line) -> list[tuple[float, float]]:
        return [
            (round(WIDTH * self.x.share(x), 1), round(HEIGHT * (1 - self.y.share(y)), 1))
            for x, y in zip(line.x, line.y, strict=True)
            if np.isfinite(y)
        ]


def charts_of(evaluation: Evaluation) -> list[Chart]:
    outcome = evaluation.outcome
    said = {name: predicted.values for name, predicted in evaluation.predicted.items()}
    charts = [_calibration(outcome, said[MODEL])]
    if outcome.head == "survival":
        risks = {name: values[:, 0] for name, values in said.items()}
        title = f"an event by {outcome.horizon:g} months"
        charts += [_decision(title, outcome, risks), _survival(outcome, risks[MODEL])]
    elif outcome.head == "classes":
        commonest = np.argsort(-np.bincount(outcome.values))[: len(np.unique(outcome.values))]
        for n in [1] if len(outcome.labels) == 2 else commonest[: _MOST_CLASSES - 1]:
            risks = {name: values[:, n] for name, values in said.items()}
            one = outcomes.classes(outcome.patients, outcome.values == n, "ab")
            charts.append(_decision(outcome.labels[n], one, risks))
    return [chart for chart in charts if chart]


def _calibration(outcome: Outcome, predictions: Array) -> Chart | None:
    if not (points := curves.calibration(outcome, predictions)):
        return None
    ends = np.array(points)
    low, high = (ends.min(), ends.max()) if outcome.head == "regression" else (0, 1)
    color = _PEN_OF[MODEL][0]
    lines = [
        Line("", [low, high], [low, high], _GRAY, "4 4", 1),
        *(Line("", [p.predicted] * 2, [p.low, p.high], color, width=1) for p in points),
        Line("", ends[:, 0], ends[:, 1], color, dots=True),
    ]
    what = f" by {outcome.horizon:g} months" if outcome.head == "survival" else ""
    what = " of the first answer" if len(outcome.labels) > 2 else what
    note = "Groups of equal size, with 95% intervals. On the dashed line, predictions come true."
    axes = Axis("Predicted", low, high), Axis("Observed", low, high)
    return Chart(f"Calibration{what}", note, *axes, lines)


def _decision(what: str, outcome: Outcome, risks: dict[str, Array]) -> Chart | None:
    if not (seen := curves.observed(outcome)) or not seen[0]:
        return None
    at = curves.THRESHOLDS
    lines = [
        Line(
            name,
            at,
            curves.net_benefit(outcome, risk),
            *_PEN_OF[name],
            2.5 if name == MODEL else 1.5,
        )
        for name, risk in risks.items()
    ]
    lines.append(Line("act on all", at, curves.net_benefit(outcome, np.ones(len(outcome))), _GRAY))
    note = (
        "Acting on those above a threshold helps where a line is over both zero and the gray one."
    )
    axes = Axis("Threshold of risk", 0, at[-1]), Axis("Net benefit", -seen[0] / 5, seen[0] * 1.05)
    return Chart(f"Decision curve: {what}", note, *axes, lines)


def _survival(outcome: Outcome, risk: Array) -> Chart | None:
    if not (groups := curves.risk_groups(outcome, risk)):
        return None
    months = Axis("Months", 0, float(np.quantile(outcome.values, 0.95)))
    lines = []
    for (name, curve), pen in zip(
        groups.curves.items(), (_PENS[0], _PENS[2], _PENS[1]), strict=False
    ):
        x = np.repeat(curve.times, 2)[1:]
        alive, low, high = (np.repeat(each, 2)[:-1] for each in curve[1:])
        lines.append(Line("", np.r_[x, x[::-1]], np.r_[low, high[::-1]], pen[0], filled=True))
        lines.append(Line(name, x, alive, *pen, 2))
    at_risk = {
        name: [int((times >= tick).sum()) for tick in months.ticks]
        for name, times in groups.times.items()
    }
    note = f"With 95% bands. Log-rank chi-square {groups.chi_square:.1f}, p = {groups.p:.2g}."
    free = Axis("Free of the event", 0, 1)
    return Chart("Kaplan-Meier, by predicted risk", note, months, free, lines, at_risk)
