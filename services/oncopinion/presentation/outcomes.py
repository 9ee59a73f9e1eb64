"""The wording of answers that are no class: a risk over time, or a number."""

from oncopinion.v1.opinion_pb2 import Estimate, Survival, SurvivalPoint


def span(months: float) -> str:
    count, unit = (months / 12, "year") if months % 12 == 0 else (round(months, 1), "month")
    return f"{count:g} {unit}{'s' * (count != 1)}"


def within(survival: Survival, months: float) -> str:
    return f"{survival.event} within {span(months)}"


def milestones(survival: Survival) -> list[SurvivalPoint]:
    """The horizon, with a time before and after it."""
    later = [point for point in survival.curve if point.months]
    horizon = survival.horizon_months
    step = 12 if horizon >= 24 else 1
    before, after = (step * round(share * horizon / step) for share in (0.5, 1.5))
    nearest = (
        min(later, key=lambda point: abs(point.months - months))
        for months in (before, horizon, after)
    )
    return [*{point.months: point for point in nearest}.values()]


def era(survival: Survival) -> str:
    return survival.treatment_era and f"Treatment era: {survival.treatment_era.rstrip('.')}."


def estimated(estimate: Estimate) -> str:
    return f"{estimate.name}: {estimate.value:.3g} ({estimate.low:.3g} to {estimate.high:.3g})"


def about_estimate(estimate: Estimate) -> str:
    return (
        "Such ranges held nine in ten held-out values. "
        f"With average inputs, the model gives {estimate.baseline:.3g}."
    )
