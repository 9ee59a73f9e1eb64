"""Estimators for right-censored times. A patient censored at a time is still at risk at it."""

from typing import Any, NamedTuple

import numpy as np
from scipy import stats

from oncopinion_models.validation.outcomes import Array

_EVENTS_AT_ONCE = 512


class Survival(NamedTuple):
    """Steps that start at time 0, with a 95% band."""

    times: Array
    alive: Array
    low: Array
    high: Array

    def at(self, time: float) -> tuple[float, float, float]:
        step = np.searchsorted(self.times, time, "right") - 1
        return float(self.alive[step]), float(self.low[step]), float(self.high[step])


def _risk_sets(time: Array, event: Array, weight: Array) -> tuple[Array, Array, Array]:
    """Each distinct time, its events, and the weight of those at risk."""
    times, step = np.unique(time, return_inverse=True)
    return times, np.bincount(step, event), np.bincount(step, weight)[::-1].cumsum()[::-1]


def kaplan_meier(time: Array, event: Array) -> Survival:
    """With Greenwood's band on the log-log scale."""
    times, deaths, at_risk = _risk_sets(time, event, np.ones(len(time)))
    alive = np.cumprod(1 - deaths / at_risk)
    with np.errstate(divide="ignore", invalid="ignore"):
        spread = np.sqrt(np.cumsum(deaths / (at_risk * (at_risk - deaths)))) / -np.log(alive)
    power = np.exp(stats.norm.ppf(0.975) * np.where(np.isfinite(spread), spread, 0))
    steps = (np.r_[1.0, each] for each in (alive, alive**power, alive ** (1 / power)))
    return Survival(np.r_[0.0, times], *steps)


def log_rank(time: Array, event: Array, group: Array) -> tuple[float, float]:
    """The chi-square and its p, for two or more groups."""
    _, deaths, everyone = _risk_sets(time, event, np.ones(len(time)))
    members = [group == name for name in np.unique(group)[1:]]
    shares = np.array([_risk_sets(time, event, member)[2] for member in members]) / everyone
    excess = np.array([event[member].sum() for member in members]) - shares @ deaths
    spread = deaths * (everyone - deaths) / np.maximum(everyone - 1, 1)
    covariance = np.diag(shares @ spread) - (shares * spread) @ shares.T
    chi_square = float(excess @ np.linalg.pinv(covariance) @ excess)
    return chi_square, float(stats.chi2.sf(chi_square, len(members)))


def baseline_hazard(time: Array, event: Array, log_hazard: Array, at: Any) -> Array:
    """Breslow's cumulative hazard by each time in `at`, for a patient whose log hazard is 0."""
    times, deaths, at_risk = _risk_sets(time, event, np.exp(log_hazard))
    return np.asarray(np.r_[0.0, np.cumsum(deaths / at_risk)][np.searchsorted(times, at, "right")])


def cox_loss(time: Array, event: Array, log_hazard: Array) -> tuple[float, Array]:
    """The negative log partial likelihood with Breslow's ties, and its gradient."""
    shifted = np.maximum(log_hazard - log_hazard.max(), -600)
    _, deaths, at_risk = _risk_sets(time, event, np.exp(shifted))
    expected = np.exp(shifted) * baseline_hazard(time, event, shifted, time)
    return float(deaths @ np.log(at_risk) - shifted[event].sum()), expected - event


def concordances(time: Array, event: Array, risk: Array, weights: Array) -> Array:
    """Harrell's C, for each row of the samples' weights. Equal risks count as half right."""
    weights = weights.astype(np.float32)
    right, pairs = np.zeros((2, len(weights)))
    dead = np.flatnonzero(event)
    for start in range(0, len(dead), _EVENTS_AT_ONCE):
        some = dead[start : start + _EVENTS_AT_ONCE]
        outlived = (time[:, None] > time[some]) | ((time[:, None] == time[some]) & ~event[:, None])
        ordered = outlived * (np.sign(risk[some] - risk[:, None]) + 1) / 2
        for total, counted in ((right, ordered), (pairs, outlived)):
            total += ((weights @ counted.astype(np.float32)) * weights[:, some]).sum(1, float)
    return np.asarray(right / pairs)


def concordance(time: Any, event: Any, risk: Any) -> float:
    time, event, risk = np.asarray(time), np.asarray(event, bool), np.asarray(risk)
    return float(concordances(time, event, risk, np.ones((1, len(time))))[0])


def status_by(time: Array, event: Array, horizon: float) -> tuple[Array, Array]:
    """Who had the event by the horizon, and weights that make up for those censored before it."""
    times, lost, at_risk = _risk_sets(time, ~event, np.ones(len(time)))
    deaths = _risk_sets(time, event, np.ones(len(time)))[1]
    followed = np.r_[1.0, np.cumprod(1 - lost / np.maximum(at_risk - deaths, 1))]
    happened = event & (time <= horizon)
    known = happened | (time >= horizon)
    return happened, known / followed[np.searchsorted(times, np.minimum(time, horizon))]
