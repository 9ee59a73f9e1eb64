"""Opinions as FHIR, before two independent validators and a server."""

import json
import re
import shutil
import subprocess
from pathlib import Path

import pytest
from fhir.resources.R4B.bundle import Bundle

from oncopinion.platform import errors
from tests import fhir
from tests.board.cases import COLON, LUNG, marked_up, record, scan
from tests.board.test_omics_opinions import clinical


def transaction(client, *documents, **question):
    return json.loads(client.fhir(client.ask(*documents, **question).id))


def of_kind(resources, kind):
    return [resource for resource in resources if resource["resourceType"] == kind]


@pytest.fixture
def post(node_folder):
    script = shutil.copy(Path(__file__).with_name("fhir_checks.mjs"), node_folder)
    return lambda *bundles: json.loads(
        subprocess.check_output(["node", script], input=json.dumps(bundles).encode())
    )


def test_results_are_labeled_as_ai_and_probabilities_are_percentages(client):
    bundle = transaction(client, record(LUNG, patient="labeled"), scan(patient="labeled"))
    resources = [entry["resource"] for entry in bundle["entry"]]

    Bundle.model_validate(bundle)
    results = [resource for resource in resources if "subject" in resource]
    assert {
        (r["meta"]["security"][0]["code"], r["status"], r["subject"]["reference"]) for r in results
    } == {("AIAST", "preliminary", "Patient/labeled")}
    assert all("research use only" in json.dumps(result) for result in results)
    for risk in of_kind(resources, "RiskAssessment"):
        assert sum(one["probabilityDecimal"] for one in risk["prediction"]) == pytest.approx(
            100, abs=2.5
        )
    assert sum(len(one["target"]) for one in of_kind(resources, "Provenance")) == len(results)


def test_an_id_that_is_not_fhirs_is_never_written_as_a_reference(client):
    table = b"Gene,Variant\nKRAS,G12C"

    def subject(*documents, **question):
        return transaction(client, *documents, **question)["entry"][2]["resource"]["subject"]

    assert (
        subject(scan(patient="123"))
        == subject(table, patient="123")
        == {"type": "Patient", "identifier": {"value": "123"}}
    )
    assert subject(table, patient="Patient/123") == {"reference": "Patient/123"}
    with pytest.raises(errors.InputError, match="names none"):
        subject(table)


def test_an_amended_report_does_not_withdraw_the_answer_on_images(client):
    client.ask(record(LUNG, patient="imaged"), scan(patient="imaged"))

    entries = transaction(client, record(COLON, patient="imaged", status="amended"))["entry"]

    withdrawn = [
        e["resource"] for e in entries if e["resource"].get("status") == "entered-in-error"
    ]
    assert {one["identifier"][0]["value"].split(".")[1] for one in withdrawn} == {"tumor-origin"}


def test_our_own_results_in_the_record_change_no_later_opinion(client):
    first = client.ask(record(LUNG))

    again = client.ask(record(LUNG), client.fhir(first.id))

    assert (again.assessments, again.case.diagnoses) == (first.assessments, first.case.diagnoses)


@pytest.mark.external
def test_both_validators_accept_it_and_posting_twice_stores_it_once(client, post):
    cases = (
        [record(LUNG)],
        [scan()],
        [record(COLON), scan()],
        [marked_up()],
        [record(LUNG, fhir.specimen("s", "PLAS"))],
    )
    bundles = [transaction(client, *documents) for documents in cases]
    bundles.append(transaction(client, record(LUNG), clinical(), model="breast-prognosis"))

    found = post(*bundles, *bundles)

    assert found["medplum"] == found["fhir"] == []
    assert {status for one in found["statuses"] for status in one} == {"200", "201"}
    assert {status for one in found["statuses"][len(bundles) :] for status in one} == {"200"}
    assert len(found["stored"]) == len(
        {entry["fullUrl"] for one in bundles for entry in one["entry"]}
    )
    references = set(re.findall(r'"reference": "(.*?)"', json.dumps(found["stored"])))
    assert references - found["stored"].keys() == {"Patient/p1"}
    bundles[0]["entry"][2]["resource"] |= {"status": "bogus", "dataAbsentReason": {"text": "both"}}
    spoiled = post(bundles[0])
    assert spoiled["medplum"]
    assert spoiled["fhir"]


@pytest.mark.external
def test_an_amended_reports_opinion_withdraws_the_earlier_even_if_that_is_posted_again(
    client, post
):
    first = transaction(client, record(LUNG, patient="amended"))
    second = transaction(client, record(COLON, patient="amended", status="amended"))

    found = post(first, second, first, second)

    assert found["medplum"] == found["fhir"] == []
    stored = found["stored"]
    old, new = sorted(of_kind(stored.values(), "DiagnosticReport"), key=lambda r: r["status"])
    assert (old["status"], "SUPERSEDED" in old["conclusion"]) == ("entered-in-error", True)
    assert (new["status"], "Colorectal" in new["conclusion"]) == ("preliminary", True)
    assert stored[new["extension"][0]["valueReference"]["reference"]] == old
    for report in (old, new):
        assert {stored[result["reference"]]["status"] for result in report["result"]} == {
            report["status"]
        }
    assert sorted(r["status"] for r in of_kind(stored.values(), "RiskAssessment")) == [
        "entered-in-error",
        "preliminary",
    ]
