"""Real patients through the services: drift fires on another cohort, and not on the model's own."""

import random

import pytest

from oncopinion.v1.cases_pb2 import RecordFeedbackRequest
from oncopinion.v1.models_pb2 import MonitorModelRequest
from oncopinion_models.genomic.recipe import load_recipe
from oncopinion_models.genomic.reports import write_report
from oncopinion_models.genomic.study import load_study
from tests.conftest import SHARED
from tests.governance.site import NAME

pytestmark = pytest.mark.shared


def test_drift_fires_on_tcga_and_not_on_the_test_patients(local_site):
    study = load_study(load_recipe(NAME), SHARED)

    def after(cohort):
        samples = random.Random(0).sample(cohort, 500)
        opinions = list(client.ask_each(write_report(sample.case) for sample in samples))
        for sample, opinion in zip(samples, opinions, strict=True):
            truth = {"confirmed_diagnosis": sample.tumor_type}
            client.call(RecordFeedbackRequest(id=opinion.id, feedback=truth))
        (health,) = client.call(MonitorModelRequest(model={"name": NAME})).models
        assert health.patients == 500
        assert health.outcomes.patients > 350
        return {drift.signal for drift in health.drift if drift.drifting}, health.outcomes.degraded

    with local_site.client() as client:
        assert after(study.test) == (set(), False)
        assert after(study.external)[0] >= {"coverage", "allele fraction", "copy-number changes"}
