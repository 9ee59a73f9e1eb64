"""An omics graph's scores as a prediction."""

import numpy as np

from oncopinion.bundle.omics.card import Classes, OmicsCard, Regression, Survival
from oncopinion.knowledge.scales import Floats
from oncopinion.v1 import opinion_pb2 as pb

_PLAUSIBLE = 0.9


def contrast_labels(card: OmicsCard) -> list[str]:
    """What a positive contribution favors."""
    if isinstance(card.head, Classes):
        return card.labels
    return [f"a higher {'risk of ' * isinstance(card.head, Survival)}{card.labels[0]}"]


def predict(card: OmicsCard, scores: Floats, score_change: float) -> pb.Prediction:
    head, score = card.head, float(scores[0])
    if isinstance(head, Survival):
        return pb.Prediction(survival=_survival(card, head, score, score - score_change))
    if isinstance(head, Regression):
        return pb.Prediction(
            estimate=pb.Estimate(
                name=card.labels[0],
                value=score,
                low=score - head.margin,
                high=score + head.margin,
                baseline=score - score_change,
            )
        )
    probabilities = np.exp(scores - np.logaddexp.reduce(scores))
    prediction, before = pb.Prediction(plausible_level=_PLAUSIBLE), 0.0
    for position in np.argsort(-probabilities, kind="stable"):
        prediction.classes.add(label=card.labels[position], probability=probabilities[position])
        if before < _PLAUSIBLE:
            prediction.plausible_labels.append(card.labels[position])
        before += probabilities[position]
    prediction.confident = prediction.classes[0].probability >= card.confident_probability
    return prediction


def _survival(card: OmicsCard, head: Survival, score: float, baseline: float) -> pb.Survival:
    own, average = np.exp(-np.outer(np.exp([score, baseline]), head.cumulative_hazard))
    return pb.Survival(
        event=card.labels[0],
        horizon_months=head.horizon_months,
        risk=1 - own[head.months.index(head.horizon_months)],
        log_relative_hazard=score,
        curve=[
            pb.SurvivalPoint(months=months, survival=survival, baseline=usual)
            for months, survival, usual in zip(head.months, own, average, strict=True)
        ],
        treatment_era=card.scope.treatment_era,
    )
