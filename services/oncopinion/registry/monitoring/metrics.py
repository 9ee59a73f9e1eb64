"""The champions' health as Prometheus metrics. A scrape reads what was last computed."""

import logging
import math
import time
from collections.abc import AsyncIterator, Iterator
from concurrent.futures import Executor
from contextlib import asynccontextmanager

from prometheus_client import REGISTRY
from prometheus_client.core import GaugeMetricFamily
from prometheus_client.registry import Collector

from oncopinion.platform.errors import as_typed
from oncopinion.platform.threads import in_pool, repeating
from oncopinion.registry.monitoring.alarms import LEAST_PATIENTS
from oncopinion.registry.monitoring.health import champions, health_of
from oncopinion.registry.store import Store
from oncopinion.v1.models_pb2 import Drift, Health, Score

_log = logging.getLogger(__name__)
_CATALOG_SECONDS, _FRESH_SECONDS = 10, 300

_OF_A_SIGNAL = {
    "drift": "Total variation distance of recent patients from the card's reference.",
    "drifting": "1 if the distance is beyond both chance and a margin.",
}
_OF_A_VERSION = {
    "accuracy": "Share of first answers that agree with the confirmed diagnosis.",
    "expected_accuracy": "The card's accuracy on the same mix of diagnoses.",
    "calibration_error": "Expected calibration error of first answers on confirmed diagnoses.",
    "degraded": "1 if accuracy or calibration is credibly worse than the card's.",
    "confirmed_outcomes": "Patients on whom accuracy and calibration are measured.",
}


class HealthMetrics(Collector):
    def __init__(self, store: Store) -> None:
        self._store = store
        self._known: dict[str, tuple[float, Health | None]] = {}

    @asynccontextmanager
    async def exporting(self, pool: Executor) -> AsyncIterator[None]:
        REGISTRY.register(self)
        try:
            async with repeating(
                "model monitoring", lambda: in_pool(pool, self.refresh), _CATALOG_SECONDS, first=0
            ):
                yield
        finally:
            REGISTRY.unregister(self)

    def refresh(self) -> None:
        known = {}
        for model in champions(self._store.catalog()):
            due, health = self._known.get(model.digest, (-math.inf, None))
            if due <= time.monotonic():
                due = time.monotonic() + _FRESH_SECONDS
                try:
                    health = health_of(self._store, model)
                except Exception as error:  # No figure is better than a stale one.
                    _log.warning("%s is not monitored: %s", model.name, as_typed(error))
                    health = None
            known[model.digest] = due, health
        self._known = known

    def collect(self) -> Iterator[GaugeMetricFamily]:
        gauges = {
            name: GaugeMetricFamily(f"oncopinion_model_{name}", meaning, labels=labels)
            for meanings, labels in (
                (_OF_A_SIGNAL, ["model", "version", "signal"]),
                (_OF_A_VERSION, ["model", "version"]),
            )
            for name, meaning in meanings.items()
        }
        for health in filter(None, (health for _, health in self._known.values())):
            version = [health.model.name, health.model.version]
            for drift in health.drift:
                for name, value in _of_a_signal(drift).items():
                    gauges[name].add_metric([*version, drift.signal], value)
            for name, value in _of_a_version(health.outcomes).items():
                gauges[name].add_metric(version, value)
        yield from gauges.values()


def _of_a_signal(drift: Drift) -> dict[str, float]:
    distance = drift.distance if drift.HasField("distance") else math.nan
    return {"drift": distance, "drifting": int(drift.drifting)}


def _of_a_version(score: Score) -> dict[str, float]:
    """A graph of a handful of outcomes would show only noise."""
    enough, expected = score.patients >= LEAST_PATIENTS, score.HasField("expected_accuracy")
    return {
        "accuracy": score.accuracy if enough else math.nan,
        "expected_accuracy": score.expected_accuracy if expected else math.nan,
        "calibration_error": score.calibration_error if enough else math.nan,
        "degraded": int(score.degraded),
        "confirmed_outcomes": score.patients,
    }
