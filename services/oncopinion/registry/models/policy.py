"""A card's validation figures against the site's policy and the champion's card."""

from collections.abc import Iterator, Sequence

from oncopinion.bundle.card import Card, Figure
from oncopinion.platform.errors import BundleRejectedError
from oncopinion.platform.sections import PolicyRule

# The measures that need no rule, with the sign of an improvement.
_BETTER = {"accuracy": 1, "AUC": 1, "Dice": 1, "C-index": 1, "Spearman": 1, "calibration error": -1}
_BIAS = 0.02  # A bootstrap's interval may just miss its estimate.


def hold_to_policy(card: Card, champion: Card | None, policy: Sequence[PolicyRule]) -> list[str]:
    """What an approver should know, if nothing fails."""
    if not any(card.figures.values()):
        raise BundleRejectedError("the card has no validation figures")
    rules = [rule for rule in policy if rule.model.strip().lower() == card.name]
    failures = [
        f"{rule.measure} on {rule.patients} {failure}"
        for rule in rules
        for failure in _broken(rule, _figure(card, rule), _figure(champion, rule))
    ]
    notes = [f"It meets the site's {len(rules)} rule(s) for this model."]
    if not rules:
        notes = ["The site's policy has no rule for this model."]
    if not any(card.validation.values()):
        notes.append("Its figures are from resampling alone: it was tested on NO other cohort.")
    failures += [
        f"{measure} on {patients} lies outside its own interval"
        for patients, measure, ours, _ in _shared_figures(card, card)
        if not ours.low - _BIAS <= ours.value <= ours.high + _BIAS
    ]
    if not champion:
        notes.append("There is no champion to compare it with.")
    elif type(card) is not type(champion):
        failures.append("it is another kind of model than the champion, so it needs another name")
    else:
        shared = list(_shared_figures(card, champion))
        failures += [
            f"{measure} on {patients} is {ours.value:.3f}, clearly worse than the champion's "
            f"{theirs.value:.3f}"
            for patients, measure, ours, theirs in shared
            if (ours.high < theirs.low if _BETTER[measure] > 0 else ours.low > theirs.high)
        ]
        notes.append(
            f"None of {len(shared)} figures is clearly worse than the champion's."
            if shared
            else "It shares no figure with the champion, so the two were NOT compared."
        )
        if set(card.labels) != set(champion.labels):
            notes.append("Its labels differ from the champion's.")
    if failures:
        raise BundleRejectedError(f"it fails the policy: {'; '.join(failures)}")
    return notes


def _figure(card: Card | None, rule: PolicyRule) -> Figure | None:
    return card.figures.get(rule.patients, {}).get(rule.measure) if card else None


def _broken(rule: PolicyRule, ours: Figure | None, theirs: Figure | None) -> Iterator[str]:
    if not ours:
        yield "is not on the card"
        return
    stated = f"is {ours.value:.3f},"
    if ours.patients < rule.least_patients:
        yield f"is from {ours.patients} patients, fewer than {rule.least_patients}"
    if rule.at_least is not None and ours.value < rule.at_least:
        yield f"{stated} under {rule.at_least:g}"
    if rule.at_most is not None and ours.value > rule.at_most:
        yield f"{stated} over {rule.at_most:g}"
    for margin, sign, side in (
        (rule.below_champion_by, 1, "below"),
        (rule.above_champion_by, -1, "above"),
    ):
        if theirs and margin is not None and sign * (theirs.value - ours.value) > margin:
            yield f"{stated} over {margin:g} {side} the champion's {theirs.value:.3f}"


def _shared_figures(card: Card, champion: Card) -> Iterator[tuple[str, str, Figure, Figure]]:
    for patients, figures in card.figures.items():
        theirs = champion.figures.get(patients, {})
        for measure in _BETTER:
            if measure in figures and measure in theirs:
                yield patients, measure, figures[measure], theirs[measure]
