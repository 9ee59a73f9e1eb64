"""The shipped model on real patients that it never trained on, through a running service."""

import pytest
from fhir.resources.R4B.bundle import Bundle as FhirBundle

from oncopinion.bundle.steps.encode import Encoder
from oncopinion.intake.conflicts import settle_variants
from oncopinion.v1 import opinion_pb2 as pb
from oncopinion_models.genomic.recipe import load_recipe
from oncopinion_models.genomic.reports import write_report
from oncopinion_models.genomic.study import load_study
from oncopinion_models.genomic.validation import FULL_PANEL, named_shifts, validate_model
from tests.conftest import SHARED
from tests.fhir import read_documents

pytestmark = pytest.mark.shared


@pytest.fixture(scope="module")
def study():
    return load_study(load_recipe("tumor-origin"), SHARED)


@pytest.fixture(scope="module")
def figures(client, study):
    measured = validate_model(client, study, log=lambda _: None)
    return {name: {k: figure.value for k, figure in row.items()} for name, row in measured.items()}


def test_it_meets_its_targets(figures, study):
    full = figures[FULL_PANEL]

    assert full["answered"] >= 0.95
    assert full["accuracy"] >= 0.74
    assert full["calibration error"] <= 0.03
    assert full["bypass share"] < 1 / 3
    assert figures["external cohort"]["accuracy"] >= 0.55
    assert [name for name in named_shifts(study) if figures[name]["set coverage"] < 0.88] == []


def test_the_card_states_what_is_measured(figures, shipped):
    for name, stated in shipped.card.validation.items():
        assert figures[name] == pytest.approx({k: f.value for k, f in stated.items()}, abs=0.005)


def test_a_patient_as_fhir_is_encoded_as_in_training(study, shipped):
    encoder = Encoder(shipped.card.encode)

    # Intake counts a change once; the cohort lists one twice for a few patients.
    distinct = [
        s for s in study.test if len(settle_variants(s.case.variants, [])) == len(s.case.variants)
    ]
    assert len(distinct) > 0.99 * len(study.test)

    for sample in distinct:
        trained = encoder.stack([encoder.encode(sample.case)])
        served = encoder.stack([encoder.encode(read_documents(write_report(sample.case)))])
        assert abs(served["features"] - trained["features"]).max() < 1e-6, sample.patient
        assert (served["tested"] == trained["tested"]).all()


def test_the_reports_written_for_validation_are_fhir(study):
    for sample in study.test[:20]:
        assert len(FhirBundle.model_validate_json(write_report(sample.case)).entry) >= 4


def test_hl7s_example_reports_get_an_answer_beside_their_diagnosis(client):
    examples = SHARED / "interop" / "fhir"
    adam, other = (
        client.ask(examples / name).assessments[0].prediction
        for name in (
            "mcode/Bundle-gx-genomic-bundle-adam-anyperson.json",
            "genomics-reporting/Bundle-bundle-oncology-report-example.json",
        )
    )

    assert adam.basis.reported_findings_only
    assert "bronchus or lung" in adam.recorded_diagnosis.summary
    assert adam.recorded_diagnosis.agreement != pb.AGREEMENT_NOTHING_TO_COMPARE
    assert "Esophagogastric" in other.recorded_diagnosis.summary
