"""The layouts of a survival curve and of a patient's subnetwork."""

import math
from typing import NamedTuple

from oncopinion.presentation import words
from oncopinion.v1.opinion_pb2 import Explanation, Survival

_LEFT, _RIGHT, _TOP, _BOTTOM = 48, 404, 10, 170
_STEPS = (1, 3, 6, 12, 24, 60, 120)  # In months.
_MOST_TICKS = 6
_CENTER, _RADII, _WIDEST = (280, 170), (215, 145), 9


class Curve(NamedTuple):
    own: str
    baseline: str
    horizon: tuple[float, float]
    times: list[tuple[float, str]]
    shares: list[tuple[float, str]]
    unit: str


def curve(survival: Survival) -> Curve:
    last = survival.curve[-1].months

    def x(months: float) -> float:
        return round(_LEFT + (_RIGHT - _LEFT) * months / last, 1)

    def y(share: float) -> float:
        return round(_BOTTOM - (_BOTTOM - _TOP) * share, 1)

    step = next((step for step in _STEPS if last / step <= _MOST_TICKS), math.ceil(last / 60) * 12)
    unit, months = ("Years", 12) if step >= 12 else ("Months", 1)
    return Curve(
        " ".join(f"{x(point.months)},{y(point.survival)}" for point in survival.curve),
        " ".join(f"{x(point.months)},{y(point.baseline)}" for point in survival.curve),
        (x(survival.horizon_months), y(1 - survival.risk)),
        [(x(time), f"{time // months}") for time in range(0, int(last) + 1, step)],
        [(y(share / 100), f"{share}%") for share in range(0, 101, 25)],
        unit,
    )


class Network(NamedTuple):
    genes: dict[str, tuple[int, int]]
    links: list[tuple[tuple[int, int], tuple[int, int], float, str]]  # With width and direction.


def network(explanation: Explanation) -> Network:
    """On a ring, with partners near each other."""
    links, order = explanation.subnetwork, dict[str, None]()

    def place(gene: str) -> None:
        if gene not in order:
            order[gene] = None
            for link in links:
                if gene in (link.gene, link.partner):
                    place(link.partner if gene == link.gene else link.gene)

    for link in links:
        place(link.gene)
    angles = (2 * math.pi * position / len(order) for position in range(len(order)))
    genes = {
        gene: (
            round(_CENTER[0] + _RADII[0] * math.cos(angle)),
            round(_CENTER[1] + _RADII[1] * math.sin(angle)),
        )
        for gene, angle in zip(order, angles, strict=True)
    }
    largest = max(abs(link.contribution) for link in links) or 1
    return Network(
        genes,
        [
            (
                genes[link.gene],
                genes[link.partner],
                1 + _WIDEST * abs(link.contribution) / largest,
                words.direction(link.contribution),
            )
            for link in links
        ],
    )
