"""Records fetched from Medplum's FHIR server, with SMART checked by Node's own cryptography."""

import json
import shutil
import subprocess
from pathlib import Path
from urllib.parse import parse_qs, urlsplit

import pytest
import requests
from cryptography.hazmat.primitives import serialization as pem
from cryptography.hazmat.primitives.asymmetric import ec, rsa

from oncopinion.intake.submissions import Submissions
from oncopinion.platform import errors
from oncopinion.platform.settings import Settings
from oncopinion.v1.intake_pb2 import Submission
from tests import fhir
from tests.conftest import EXAMPLE, RunningService, run_cli

pytestmark = pytest.mark.external
PATIENT = "synthetic-1"
ODD_NUMBER = "7 &patient=x#?"


def upload(url, entries):
    for entry in entries:
        resource = entry["resource"]
        entry["request"] = {"method": "PUT", "url": f"{resource['resourceType']}/{resource['id']}"}
    batch = {"resourceType": "Bundle", "type": "batch", "entry": entries}
    statuses = requests.post(f"{url}/load", json=batch).json()["entry"]
    assert {entry["response"]["status"][0] for entry in statuses} == {"2"}


@pytest.fixture(scope="module")
def folder(node_folder):
    folder = node_folder
    shutil.copy(Path(__file__).with_name("fhir_server.mjs"), folder)
    keys = {
        "rsa": rsa.generate_private_key(65537, 2048),
        "ec": ec.generate_private_key(ec.SECP384R1()),
    }
    for name, key in keys.items():
        private = key.private_bytes(pem.Encoding.PEM, pem.PrivateFormat.PKCS8, pem.NoEncryption())
        public = key.public_key().public_bytes(
            pem.Encoding.PEM, pem.PublicFormat.SubjectPublicKeyInfo
        )
        (folder / f"{name}.pem").write_bytes(private)
        (folder / f"{name}.public.pem").write_bytes(public)
    return folder


@pytest.fixture(scope="module")
def url(folder):
    with subprocess.Popen(["node", "fhir_server.mjs"], cwd=folder, stdout=subprocess.PIPE) as node:
        try:
            url = f"http://127.0.0.1:{int(node.stdout.readline())}"
            entries = [
                {"resource": e["resource"]} for e in json.loads(EXAMPLE.read_bytes())["entry"]
            ]
            other = fhir.patient("p1", identifier=[{"system": "urn:mrn", "value": ODD_NUMBER}])
            theirs = fhir.variant("BRAF", "V600E", id="theirs")
            upload(url, [*entries, {"resource": other}, {"resource": theirs}])
            yield url
        finally:
            node.terminate()


def fhir_settings(url, folder, key="rsa", **smart):
    usual = {"client_id": "oncopinion", "key_file": str(folder / f"{key}.pem"), "key_id": key}
    return {"url": f"{url}/fhir", "smart": usual | smart}


@pytest.fixture
def fetch(url, folder):
    def fetch(patient=PATIENT, smart=None, **fault):
        requests.post(f"{url}/fault", json=fault)
        settings = Settings(fhir=fhir_settings(url, folder, **smart or {}))
        return Submissions(settings).read(Submission(subject={"patient": patient}), []).case

    return fetch


def calls(url):
    return requests.get(f"{url}/calls").json()


def test_a_record_by_reference_gets_the_opinion_of_its_file(url, folder, client, tmp_path):
    requests.post(f"{url}/fault", json={})
    with RunningService(tmp_path, fhir=json.dumps(fhir_settings(url, folder))) as server:
        done = run_cli(tmp_path, "ask", "--patient", PATIENT, "--json", "--server", server.address)
        with server.client() as connected:
            beside = connected.inspect(b"gene,TPM\nESR1,9\n", patient=PATIENT, fetch=True)

    (fetched,), (sent,) = json.loads(done.stdout)["assessments"], client.ask(EXAMPLE).assessments
    assert [c["probability"] for c in fetched["prediction"]["classes"]] == pytest.approx(
        [c.probability for c in sent.prediction.classes], abs=1e-6
    )
    assert (beside.expression.genes, len(beside.variants)) == (["ESR1"], 7)
    assert calls(url).count("/token") == 1
    assert any("_offset=6" in call for call in calls(url))
    assert PATIENT not in server.log


@pytest.mark.parametrize(
    "trouble",
    [
        {"smart": {"key": "ec"}},
        {"busy": 3},
        {"revoke": True},
        {"outcome": {"severity": "information"}},
    ],
)
def test_another_key_a_busy_server_and_a_revoked_token_change_nothing(fetch, trouble):
    assert fetch() == fetch(**trouble)


def test_a_redirect_within_the_origin_is_followed(fetch, url):
    assert fetch(redirect=url) == fetch()


def test_an_identifier_stays_text_in_the_query(fetch, url):
    assert [variant.gene for variant in fetch(f"urn:mrn|{ODD_NUMBER}").variants] == ["BRAF"]
    with pytest.raises(errors.NotFoundError):
        fetch("urn:mrn|a,b|c$")
    assert parse_qs(urlsplit(calls(url)[-1]).query)["identifier"] == [r"urn:mrn|a\,b\|c\$"]


@pytest.mark.parametrize(
    "patient", ["..", "../Observation/theirs", "p1?x=1", "http://other/Patient/1"]
)
def test_an_id_that_is_a_path_is_never_sent(fetch, url, patient):
    with pytest.raises(errors.InputError):
        fetch(patient)
    assert calls(url) == []


@pytest.mark.parametrize("way", ["nextOrigin", "redirect"])
def test_no_link_leads_to_another_origin(fetch, elsewhere, way):
    with pytest.raises(errors.RemoteError, match="another address"):
        fetch(**{way: elsewhere.url})


def test_a_token_endpoint_elsewhere_must_be_in_the_settings(fetch, url, elsewhere):
    with pytest.raises(errors.ConfigurationError, match="token_url"):
        fetch(tokenOrigin=elsewhere.url, revoke=True)
    assert fetch(smart={"token_url": f"{url}/token"}, tokenOrigin=elsewhere.url).variants


@pytest.mark.parametrize(
    ("trouble", "error", "cause"),
    [
        ({"laterPages": 404}, errors.RemoteError, "answers 404"),
        ({"laterPages": 503}, errors.UnavailableError, "answers 503"),
        ({"busy": 1, "retryAfter": "3600"}, errors.UnavailableError, "answers 429"),
        ({"noNextLink": True}, errors.RemoteError, "fewer of Observation"),
        ({"samePage": True}, errors.RemoteError, "no end"),
        ({"outcome": {"severity": "warning", "code": "incomplete"}}, errors.RemoteError, "in part"),
        ({"outcome": {"severity": "warning", "code": "forbidden"}}, errors.RemoteError, "in part"),
        ({"ignoreQuery": True}, errors.MultiplePatientsError, "more than one patient"),
        ({"smart": {"client_id": "stranger"}}, errors.RemoteError, "token endpoint answers 400"),
    ],
)
def test_a_record_is_whole_and_one_patients_or_it_is_an_error(fetch, trouble, error, cause):
    with pytest.raises(error, match=cause):
        fetch(**trouble)


def test_the_returned_patient_is_checked(fetch, url, folder):
    with pytest.raises(errors.RemoteError, match="another patient"):
        fetch("urn:mrn|none", ignoreQuery=True)
    with pytest.raises(errors.NotFoundError):
        fetch("nobody")
    with pytest.raises(errors.RemoteError, match="another patient"):
        fetch(insteadOf="p1")
