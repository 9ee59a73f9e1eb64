"""Which opinions and outcomes monitoring counts, over the RPC, the command and the metrics."""

import json
import math
import uuid
from contextlib import closing

import pytest
import requests
from prometheus_client import generate_latest
from prometheus_client.parser import text_string_to_metric_families

from oncopinion.platform import errors
from oncopinion.platform.auth import PRODUCT
from oncopinion.registry.monitoring import windows
from oncopinion.registry.monitoring.health import monitor
from oncopinion.registry.monitoring.metrics import HealthMetrics
from oncopinion.registry.opinions import OpinionStore
from oncopinion.registry.retention import erase_named
from oncopinion.registry.store import Store
from oncopinion.v1 import models_pb2 as pb
from oncopinion.v1.cases_pb2 import RecordFeedbackRequest
from oncopinion.v1.registry_pb2 import Caller, OpinionRecord
from tests import fhir
from tests.board.cases import COLON, LUNG, record, scan
from tests.governance.site import NAME, mislabeled, variant, version
from tests.servers import eventually, free_ports

NSCLC, CRC = "Non Small Cell Lung Cancer", "Colorectal Cancer"


def health(client, name=NAME, number="", **asked):
    (found,) = client.call(pb.MonitorModelRequest(model=version(number, name), **asked)).models
    return found


def first_answers(found):
    (drift,) = (one for one in found.drift if one.signal == "first answer")
    return {one.name: round(one.seen * drift.patients) for one in drift.bins if one.seen}


def confirm(client, opinion, diagnosis):
    client.call(RecordFeedbackRequest(id=opinion.id, feedback={"confirmed_diagnosis": diagnosis}))


def crowd(client, count, changes=LUNG, prefix="p"):
    return list(client.ask_each(record(changes, patient=f"{prefix}{n}") for n in range(count)))


def samples(text):
    return {
        (sample.name.removeprefix("oncopinion_model_"), *sample.labels.values()): sample.value
        for family in text_string_to_metric_families(text)
        for sample in family.samples
        if sample.name.startswith("oncopinion_model_") and "version" in sample.labels
    }


def test_a_patient_counts_once_by_the_opinion_that_stands(site):
    site.call(pb.ShadowVersionRequest(model=site.approved(mislabeled())))
    with site.client() as client:
        opinions = crowd(client, 52)
        list(client.ask_each([record(COLON, patient="p0")] * 210))
        client.ask(record(COLON, patient="p1", status="amended"))
        client.ask(record(LUNG, patient="p1"))  # The first issue, sent again.
        for number in ("111", "222"):  # An export that calls everyone `same`.
            known = fhir.patient(identifier=[{"system": "urn:mrn", "value": number}])
            client.ask(record(COLON, known, patient="same"))
        client.ask(scan())
        with closing(Store(site.settings())) as store:
            erase_named(store, [opinions[2].id], PRODUCT, "")
        site.sql("UPDATE opinions SET content = 'text' WHERE id = :id", id=opinions[3].id)

        found = health(client)

        assert (found.patients, found.damaged) == (52, 1)
        assert first_answers(found) == {NSCLC: 48, CRC: 4}
        assert health(client, patients=50).patients == 50
        assert {"first answer", "coverage"} <= {d.signal for d in found.drift if d.drifting}
        assert health(client, number=2).patients == 0
        assert health(client, "breast-ultrasound").patients == 1
    assert len(site.records(action="monitoring.read")) == 4


def test_an_outcome_is_a_patients_latest_diagnosis_beside_the_answer_that_stands(site):
    with site.client() as client:
        right, corrected, amended, erased, vague, sarcoma, changed = crowd(client, 7)
        again, refused = client.ask(record(LUNG, patient="p0")), client.ask(record([], patient="x"))
        for opinion, diagnosis in (
            (right, NSCLC),
            (again, "lung adenocarcinoma"),
            (corrected, NSCLC),
            (corrected, "Glioma"),
            (amended, CRC),
            (erased, CRC),
            (vague, "see the letter"),
            (sarcoma, "Leiomyosarcoma"),
            (refused, CRC),
            (changed, "Melanoma"),
            (client.ask(scan()), "Invasive ductal carcinoma"),
        ):
            confirm(client, opinion, diagnosis)
        client.call(RecordFeedbackRequest(id=right.id, feedback={"meeting": "Monday"}))
        client.ask(record(COLON, patient="p2", status="amended"))
        with closing(Store(site.settings())) as store:
            erase_named(store, [erased.id], PRODUCT, "")
        site.sql(f"UPDATE feedback SET content = '' WHERE opinion = {changed.audit.sequence}")

        found, images = health(client), health(client, "breast-ultrasound")

    assert (found.outcomes.patients, found.outcomes.accuracy) == (3, pytest.approx(2 / 3))
    assert found.unscored == pb.Unscored(not_understood=1, outside_labels=1, unanswered=1)
    assert (found.damaged, found.outcomes.degraded) == (1, False)
    assert [(m.month, m.score) for m in found.months] == [
        (f"{right.create_time.ToDatetime():%Y-%m}", found.outcomes)
    ]
    assert not found.outcomes.HasField("expected_accuracy")
    assert (images.outcomes.patients, images.outcomes.accuracy) == (1, 1)


def test_the_windows_end_at_an_age_and_at_a_number_of_records(local_site, monkeypatch):
    with local_site.client() as client:
        with monkeypatch.context() as patch:
            patch.setattr(
                "oncopinion.registry.audit.log.time_text", lambda: "2020-01-01T00:00:00.000000Z"
            )
            confirm(client, client.ask(record(LUNG, patient="long ago")), NSCLC)
        for opinion in crowd(client, 5):
            confirm(client, opinion, NSCLC)

        assert (health(client).patients, health(client).outcomes.patients) == (5, 5)
        monkeypatch.setattr(windows, "_OPENED_RECORDS", 3)
        assert (health(client).patients, health(client).outcomes.patients) == (3, 3)
        monkeypatch.setattr(windows, "_SEARCHED_RECORDS", 5)
        assert health(client).patients == 0


def test_a_caller_sees_all_organizations_together_and_none_but_their_own_apart(site):
    with site.client() as client:
        opinion = client.ask(record(LUNG))
    records = []
    for organization, patient in (("north", "a"), ("north", "b"), ("north_", "a")):
        opinion.id, opinion.case.patient.id = str(uuid.uuid4()), patient
        caller = Caller(actor="someone", organization=organization)
        records.append(OpinionRecord(opinion=opinion, caller=caller))
    with closing(Store(site.settings())) as store:
        OpinionStore(store).record(records)

        def patients(own, asked):
            request = pb.MonitorModelRequest(model={"name": NAME}, organization=asked)
            caller = Caller(actor="owner", organization=own)
            return monitor(store, request, caller).models[0].patients

        assert (patients("north", ""), patients("north", "north"), patients("", "north_")) == (
            4,
            2,
            1,
        )
        with pytest.raises(errors.PermissionDeniedError):
            patients("north", "north_")


def test_bad_questions_get_clear_errors(client):
    for asked in ({"patients": 49}, {"patients": 5001}, {"organization": "a\0"}):
        with pytest.raises(errors.InputError):
            health(client, **asked)
    for name, number in (("nothing", ""), (NAME, 9), ("", 1)):
        with pytest.raises(errors.NotFoundError):
            health(client, name, number)


def test_alarms_reach_the_command_and_the_metrics_and_end_with_their_version(local_site):
    with local_site.client() as client:
        for opinion in crowd(client, 50):
            confirm(client, opinion, CRC)

    said = " ".join(local_site.cli("model", "monitor").stdout.split())
    (found,) = json.loads(local_site.cli("model", "monitor", NAME, "--json").stdout)["models"]

    assert f"{NSCLC}: 100%, usually 20%" in said
    assert "DEGRADED over 50 confirmed" in said
    assert "breast-ultrasound version 1 Drift is not measured yet: 0 patient(s)" in said
    assert (found["outcomes"]["accuracy"], found["outcomes"]["degraded"]) == (0, True)
    address = f"127.0.0.1:{free_ports(1)[0]}"
    with local_site.serve("registry", metrics_address=address):
        before = eventually(lambda: samples(requests.get(f"http://{address}/metrics").text))
    with closing(Store(local_site.settings())) as store:
        (metrics := HealthMetrics(store)).refresh()
        local_site.call(
            pb.PromoteVersionRequest(model=local_site.approved(variant(reference=None)))
        )
        local_site.call(pb.RetireModelRequest(model={"name": "breast-ultrasound"}))
        metrics.refresh()
        after = samples(generate_latest(metrics).decode())

    assert before["drift", NAME, "first answer", "1"] == pytest.approx(0.8, abs=0.01)
    assert before["drifting", NAME, "first answer", "1"] == before["degraded", NAME, "1"] == 1
    assert before["drifting", NAME, "abstention", "1"] == before["accuracy", NAME, "1"] == 0
    assert before["expected_accuracy", NAME, "1"] == pytest.approx(537 / 620)
    assert before["calibration_error", NAME, "1"] == pytest.approx(
        found["outcomes"]["stated_probability"]
    )
    assert math.isnan(before["accuracy", "breast-ultrasound", "1"])
    assert {key[1:] for key in after if key[1] in (NAME, "breast-ultrasound")} == {(NAME, "2")}
    assert (before["confirmed_outcomes", NAME, "1"], after["confirmed_outcomes", NAME, "2"]) == (
        50,
        0,
    )
