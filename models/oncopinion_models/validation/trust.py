"""Which pathways a model can be believed about.

Importance varies with the seed, and a well-connected node gathers some whatever the labels are.
So each node is held against its own importance in fits to shuffled labels, seed by seed.
"""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import combinations
from typing import NamedTuple

import numpy as np
from scipy import stats

from oncopinion_models.validation.outcomes import Array, Outcome

Importance = Mapping[str, float]
"""Of each node in one fit. A node that the fit lacks has none."""

TOP = 10
AGREEMENT = 0.8
_NOISE = 0.5  # In planted labels, as a share of the signal's spread.


@dataclass(frozen=True, eq=False)
class Standing:
    names: list[str]
    raw: Array  # [seeds, nodes]: shares of all importance.
    excess: Array  # [seeds, nodes]: standard deviations above the shuffled fits.
    bar: float  # The largest excess that any node reached in any shuffled fit.

    @property
    def agreement(self) -> Array:
        return np.asarray((self.excess > self.bar).mean(0))

    @property
    def order(self) -> Array:
        return np.argsort(-self.excess.mean(0), kind="stable")

    @property
    def stable(self) -> list[str]:
        agreement = self.agreement
        return [self.names[node] for node in self.order if agreement[node] >= AGREEMENT]

    def top(self, count: int = TOP) -> list[str]:
        return [self.names[node] for node in self.order[:count]]

    @property
    def overlap(self) -> float:
        """The share of their top ten that two seeds have in common, on average."""
        tops = [set(np.argsort(-seed)[:TOP]) for seed in self.excess]
        return float(np.mean([len(a & b) / len(a) for a, b in combinations(tops, 2)]))

    def size_bias(self, sizes: Mapping[str, int]) -> tuple[float, float] | None:
        """Spearman's correlation of importance with size, before and after the correction."""
        size = [sizes.get(name, 0) for name in self.names]
        if len(set(size)) < 2:
            return None
        before, after = (stats.spearmanr(size, of.mean(0))[0] for of in (self.raw, self.excess))
        return float(before), float(after)


def standing(seeds: Sequence[Importance], shuffled: Sequence[Importance]) -> Standing:
    """If the labels mean nothing, a seed is one more shuffled fit, and so passes the bar at any
    node about once in `len(shuffled) + 1` (the maximum statistic of Westfall and Young)."""
    names = sorted({name for fit in seeds for name in fit})

    def shares(fits: Sequence[Importance]) -> Array:
        sizes = np.array([[fit.get(name, 0) for name in names] for fit in fits])
        return np.asarray(sizes / [[sum(fit.values()) + 1e-30] for fit in fits])

    raw, null = shares(seeds), np.sqrt(shares(shuffled))
    bar = max(_excess(fit, np.delete(null, n, 0)).max() for n, fit in enumerate(null))
    return Standing(names, raw, _excess(np.sqrt(raw), null), float(bar))


def _excess(fit: Array, null: Array) -> Array:
    """The typical variance is added, so that no node stands out by a small one of its own."""
    variance = null.var(0, ddof=1)
    return np.asarray((fit - null.mean(0)) / np.sqrt(variance + np.median(variance) + 1e-18))


class Enrichment(NamedTuple):
    found: int
    among: int
    expected: float
    p: float


def driver_enrichment(genes: Standing, drivers: Collection[str]) -> Enrichment:
    """In the top tenth of the model's genes, up to 50, against the rest of those genes."""
    top = genes.top(int(np.clip(len(genes.names) // 10, 1, 50)))
    found, known = (sum(gene in drivers for gene in some) for some in (top, genes.names))
    chance = stats.hypergeom(len(genes.names), known, len(top))
    expected = known * len(top) / len(genes.names)
    return Enrichment(found, len(top), expected, float(chance.sf(found - 1)))


def choose_to_plant(genes_of: Mapping[str, Collection[str]], count: int, seed: int) -> list[str]:
    """Nodes at random that share no gene."""
    chosen, taken = [], set[str]()
    for name in np.random.default_rng(seed).permutation(sorted(genes_of)).tolist():
        if taken.isdisjoint(genes_of[name]):
            chosen.append(name)
            taken.update(genes_of[name])
    return chosen[:count]


def planted_outcome(outcome: Outcome, activities: Array, seed: int) -> Outcome:
    """The real outcomes, dealt out by the sum of `activities` [rows, pathways] and some noise.

    Being a permutation too, it can be held against the same shuffled fits.
    """
    draw = np.random.default_rng(seed)
    signal = (activities / (activities.std(0) + 1e-9)).sum(1)
    signal += draw.normal(0, _NOISE * signal.std(), len(signal))
    rising = np.argsort(-outcome.values if outcome.head == "survival" else outcome.values)
    return replace(outcome[rising[signal.argsort().argsort()]], patients=outcome.patients)
