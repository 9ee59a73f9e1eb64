"""What monitoring costs, and how often it alarms: `python -m tests.benchmarks.monitoring DATA`."""

import random
import sys
import time
import uuid
from collections import Counter
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from oncopinion.bundle.files import Bundle
from oncopinion.bundle.reference import by_signal
from oncopinion.registry.monitoring.alarms import drift_of, score
from oncopinion.registry.monitoring.health import champions, health_of
from oncopinion.registry.opinions import OpinionStore
from oncopinion.registry.store import Store
from oncopinion.v1.cases_pb2 import RecordFeedbackRequest
from oncopinion.v1.registry_pb2 import OpinionRecord
from oncopinion_models.genomic.recipe import load_recipe
from oncopinion_models.genomic.reports import write_report
from oncopinion_models.genomic.study import load_study
from oncopinion_models.lesions.reference import assessed
from oncopinion_models.lesions.scanners import on_another_scanner
from oncopinion_models.monitoring import Assessed, outcomes_of
from oncopinion_models.projects import load_project
from oncopinion_models.runs import scratch_client
from tests.conftest import EXAMPLE, SHIPPED, SHIPPED_ULTRASOUND
from tests.governance.site import Site

SIZES = (50, 100, 200, 500, 2000)
WINDOWS = 1000


def cohorts(client, data):
    study, card = load_study(load_recipe("tumor-origin"), data), Bundle.read(SHIPPED).card
    for name, samples in (("test patients", study.test), ("TCGA", study.external)):
        opinions = client.ask_each((write_report(one.case) for one in samples), model=card.name)
        pairs = zip(opinions, samples, strict=True)
        yield card, name, [Assessed(o.case, o.assessments[0], s.tumor_type) for o, s in pairs]
    card, draw = Bundle.read(SHIPPED_ULTRASOUND).card, np.random.default_rng(0)
    images = [one for some in load_project(card.name, data).split.tests.values() for one in some]
    yield card, "test images", assessed(client, card.name, images)
    shifted = [replace(one, scan=on_another_scanner(one.scan, one.mask, draw)) for one in images]
    yield card, "the same, as on other scanners", assessed(client, card.name, shifted)


def alarm_rates(card, patients, size):
    """Windows are drawn with replacement. One drifts if any of its signals does."""
    signals = [card.signals(one.case, one.assessment) for one in patients]
    outcomes, draw, alarms = outcomes_of(card, patients), random.Random(0), Counter()
    for _ in range(WINDOWS):
        values = by_signal(draw.choices(signals, k=size))
        references = card.reference.signals.items()
        drifting = [n for n, usual in references if drift_of(n, usual, values[n]).drifting]
        alarms.update(drifting + ["drifting"] * bool(drifting))
        judged = score(draw.choices(outcomes, k=size), card.reference.performance)
        alarms["degraded"] += judged.degraded
    return {name: count / WINDOWS for name, count in alarms.most_common()}


def costs():
    """Seconds of one core for each champion. No stored opinion is of the image model."""
    with TemporaryDirectory() as home:
        with (site := Site(Path(home))).client() as client:
            opinion, stored = client.ask(EXAMPLE), 0
        for total in (1000, 10_000, 100_000):
            with closing(Store(site.settings())) as store, site.client() as client:
                while stored < total:
                    records = [OpinionRecord(opinion=opinion) for _ in range(500)]
                    for one in records:
                        one.opinion.id = one.opinion.case.patient.id = str(uuid.uuid4())
                        one.opinion.case.patient.ClearField("identifiers")
                    stored += len(OpinionStore(store).record(records).results)
                for one in records:
                    outcome = {"confirmed_diagnosis": "Glioma"}
                    client.call(RecordFeedbackRequest(id=one.opinion.id, feedback=outcome))
                for model in champions(store.catalog()):
                    start, health = time.thread_time(), health_of(store, model)
                    read = f"{health.patients} patients, {health.outcomes.patients} outcomes"
                    seconds = time.thread_time() - start
                    yield f"{total} opinions, {model.name}, {read}: {seconds:.2f} s"


if __name__ == "__main__":
    print(*costs(), sep="\n", flush=True)
    with scratch_client() as client:
        for card, name, patients in cohorts(client, Path(sys.argv[1])):
            print(f"{card.name}, {name}: {len(patients)}", flush=True)
            for size in SIZES:
                print(f"  windows of {size}: {alarm_rates(card, patients, size)}", flush=True)
