"""The validation report: one HTML file in the order of TRIPOD+AI. It names no patient."""

from pathlib import Path

import numpy as np

from oncopinion.bundle.card import Description, Figure, Figures
from oncopinion.presentation.pages import templates
from oncopinion_models.validation import charts, measures, scoring, trust
from oncopinion_models.validation.findings import Findings
from oncopinion_models.validation.outcomes import Outcome
from oncopinion_models.validation.scoring import Evaluation

REPORT = "validation.html"
_FEW_EVENTS = 100


def write_report(path: Path, model: Description, findings: Findings, further: Figures) -> None:
    page = templates("oncopinion_models.validation").get_template("report.html")
    text = page.render(
        model=model,
        findings=findings,
        further=further,
        charts=charts,
        scoring=scoring,
        trust=trust,
        measures_of=measures.measures_of,
        interval=interval,
        outcome_counts=_outcome_counts,
        cautions=cautions,
    )
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text, encoding="utf-8")


def interval(figure: Figure, sign: str = "") -> str:
    return f"{figure.value:{sign}.3f} ({figure.low:{sign}.3f} to {figure.high:{sign}.3f})"


def cautions(evaluation: Evaluation) -> list[str]:
    outcome, found = evaluation.outcome, []
    if behind := [name for name, lead in evaluation.leads.items() if lead.high < 0]:
        found.append(f"The model is behind: {', '.join(behind)}.")
    if (lead := evaluation.leads.get(scoring.REWIRED)) and lead.low <= 0:
        found.append("Its wiring is not shown to predict better than random wiring.")
    ratio = evaluation.scores[scoring.MODEL].get("observed over expected")
    if ratio and (ratio.low > 1 or ratio.high < 1):
        side = "low" if ratio.low > 1 else "high"
        found.append(f"Its risks are too {side} here: observed over expected is {ratio.value:.2f}.")
    if outcome.head == "survival" and outcome.values.max() < outcome.horizon:
        found.append(f"Nobody was followed for {outcome.horizon:g} months, so risks are untested.")
    counts = np.bincount(outcome.strata.astype(int))
    fewest = outcome.events.sum() if outcome.head == "survival" else counts[counts > 0].min()
    if fewest < _FEW_EVENTS:
        unit = {"classes": "in the rarest class", "survival": "events", "regression": "values"}
        found.append(f"With only {fewest} {unit[outcome.head]}, read the intervals with care.")
    if left_out := sum(evaluation.unanswered.values()):
        found.append(f"The figures leave out {left_out} of {left_out + len(outcome)} cases.")
    return found


def _outcome_counts(outcome: Outcome) -> str:
    if outcome.head == "survival":
        months = np.median(outcome.values)
        return f"{outcome.events.sum():,} events; median time observed {months:.0f} months"
    if outcome.head == "regression":
        return "median {1:.3g}, quartiles {0:.3g} and {2:.3g}".format(
            *np.quantile(outcome.values, [0.25, 0.5, 0.75])
        )
    counts = np.bincount(outcome.values, minlength=len(outcome.labels))
    return ", ".join(f"{label} {n:,}" for label, n in zip(outcome.labels, counts, strict=True))
