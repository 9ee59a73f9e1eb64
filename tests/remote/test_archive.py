"""DICOMweb: a real Orthanc, and a stand-in archive for the faults that Orthanc does not have."""

import gzip
import json
import ssl
import subprocess
import sys
from pathlib import Path

import pytest
from pydantic import ValidationError
from pydicom import uid

from oncopinion.cli.terminal import as_json
from oncopinion.intake.submissions import Submissions
from oncopinion.platform import errors
from oncopinion.platform.settings import Settings
from oncopinion.v1.audit_pb2 import SearchAuditRequest
from oncopinion.v1.intake_pb2 import Submission
from oncopinion_models.lesions.phantoms import phantom
from tests.conftest import environment
from tests.dicom import ct_slice, files, ultrasound

SLICES = files(*(ct_slice(number, (0, 0, number)) for number in (1, 2, 3)))
STUDY = "2.25.1"


def archive(objects=SLICES, status=200, cut=0, **headers):
    body = b"".join(
        b"--b\r\nContent-Type: application/dicom\r\n\r\n" + o + b"\r\n" for o in objects
    )
    body += b"--b--\r\n"
    match = [{"0020000D": {"Value": [STUDY]}, "00201208": {"Value": [3]}}]

    def answer(request):
        if "?" in request.path:
            return 200, {}, json.dumps(match).encode()
        kind = {"Content-Type": 'multipart/related; type="application/dicom"; boundary="b"'}
        return status, kind | headers, body[: len(body) - cut]

    return answer


def fetch(server, study=STUDY, patient="", **settings):
    submission = Submission(subject={"study_uids": [study], "patient": patient})
    return Submissions(Settings(dicomweb={"url": server.url} | settings)).read(submission, []).case


@pytest.mark.parametrize(
    ("answer", "error", "cause"),
    [
        (archive(SLICES[:2]), errors.RemoteError, "2 of the study's 3"),
        (archive([*SLICES[:2], SLICES[0]]), errors.RemoteError, "2 of the study's 3"),
        (archive(status=206), errors.RemoteError, "answers 206"),
        (archive(cut=20), errors.RemoteError, "cut short"),
        (archive(**{"Content-Length": 99999}), errors.UnavailableError, "broke off"),
        (archive(files(ultrasound()) + SLICES), errors.RemoteError, "another study"),
    ],
)
def test_a_partial_or_wrong_study_fails_the_fetch(serve, answer, error, cause):
    with pytest.raises(error, match=cause):
        fetch(serve(answer))


def test_the_study_and_its_patient_are_those_asked_for(serve):
    server = serve(archive())

    assert fetch(server, patient="synthetic").images[0].shape[0] == 3
    with pytest.raises(errors.MultiplePatientsError):
        fetch(server, patient="someone else")
    with pytest.raises(errors.NotFoundError):
        fetch(server, "2.25.9")
    del server.asked[:]
    for study in ("2.25.1/../..", "2.25.*", "2.25.1,2.25.2", ".."):
        with pytest.raises(errors.InputError):
            fetch(server, study)
    assert server.asked == []


def test_a_compressed_answer_is_read_whole(serve):
    def compressed(request):
        status, headers, body = archive()(request)
        return status, headers | {"Content-Encoding": "gzip"}, gzip.compress(body)

    assert fetch(serve(compressed)) == fetch(serve(archive()))


def test_neither_a_redirect_nor_a_proxy_variable_leads_elsewhere(serve, elsewhere, monkeypatch):
    monkeypatch.setenv("http_proxy", elsewhere.url)
    monkeypatch.setenv("no_proxy", "")

    assert fetch(serve(archive())).images
    with pytest.raises(errors.RemoteError, match="another address"):
        fetch(serve(archive(status=302, Location=elsewhere.url)))


def test_https_is_verified_and_the_credential_is_sent(serve, tmp_path):
    key, certificate, secret = (tmp_path / name for name in ("key", "certificate", "secret"))
    making = (
        "openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=t -addext subjectAltName=IP:127.0.0.1"
    )
    subprocess.run([*making.split(), "-keyout", key, "-out", certificate], check=True)
    secret.write_text("Bearer a\nbc\n", "utf-8-sig")
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(certificate, key)
    server = serve(archive(), tls)

    with pytest.raises(errors.RemoteError, match="not trusted"):
        fetch(server, authorization_file=secret)
    with pytest.raises(errors.ConfigurationError, match="cannot read"):
        fetch(server, ca_file=tmp_path / "missing")
    assert fetch(server, ca_file=certificate, authorization_file=secret).images
    assert [request.headers["Authorization"] for request in server.asked] == ["Bearer abc"] * 2


def test_settings_that_would_expose_patients_are_refused():
    for url in ("http://pacs.invalid/dicom-web", "https://user:word@pacs.invalid"):
        with pytest.raises(ValidationError):
            Settings(dicomweb={"url": url})


@pytest.mark.parametrize(
    "receipt",
    [
        {"00081198": {"Value": [{}]}, "00081199": {"Value": [{}]}},
        {"00081199": {"Value": [{"00081155": {"Value": ["2.25.9"]}}]}},
        {},
        [],
    ],
)
def test_a_store_that_is_not_confirmed_is_an_error(serve, receipt):
    server = serve(lambda request: (202, {}, json.dumps(receipt).encode()))

    with pytest.raises(errors.RemoteError, match="did not confirm"):
        Submissions(Settings(dicomweb={"url": server.url})).store(SLICES[:1])


def test_with_no_server_in_the_settings_nothing_is_fetched_or_recorded(client):
    given = SearchAuditRequest(action="opinion.give")
    before = client.call(given)

    for question in ({"patient": "p1"}, {"studies": [STUDY]}):
        with pytest.raises(errors.ConfigurationError, match="the settings have no"):
            client.ask(**question)
    with pytest.raises(errors.ConfigurationError, match="dicomweb"):
        client.ask(*SLICES, store=True)
    assert client.call(given) == before


ORTHANC = "http://127.0.0.1:8042"
CALL = """
import sys, requests
session = requests.Session()
session.trust_env = False
retries = requests.adapters.Retry(connect=20, backoff_factor=0.05)
session.mount("http://", requests.adapters.HTTPAdapter(max_retries=retries))
print(session.request(*sys.argv[1:], data=sys.stdin.buffer.read()).text)
"""


@pytest.fixture
def beside_orthanc(tmp_path):
    """Orthanc listens on every interface, so it gets a network with nothing but loopback."""
    configuration = {
        "StorageDirectory": str(tmp_path / "storage"),
        "DicomServerEnabled": False,
        "Plugins": [str(*Path("/usr/share/orthanc/plugins").glob("*DicomWeb.so"))],
        "DicomWeb": {"Enable": True, "Root": "/dicom-web/"},
    }
    (tmp_path / "orthanc.json").write_text(json.dumps(configuration))
    start = "ip link set lo up && echo up && exec /usr/sbin/Orthanc orthanc.json"
    variables = environment(tmp_path / "home", dicomweb=json.dumps({"url": f"{ORTHANC}/dicom-web"}))

    def python(*arguments, sent=b""):
        command = ["nsenter", "--net", "--target", str(orthanc.pid), sys.executable, *arguments]
        done = subprocess.run(command, input=sent, env=variables, capture_output=True)
        assert done.returncode == 0, done.stderr
        return json.loads(done.stdout)

    with subprocess.Popen(
        ["unshare", "--net", "sh", "-c", start], cwd=tmp_path, stdout=subprocess.PIPE
    ) as orthanc:
        try:
            assert orthanc.stdout.readline() == b"up\n"
            yield python
        finally:
            orthanc.terminate()


@pytest.mark.external
def test_a_study_from_orthanc_gets_its_files_opinion_and_the_results_go_back(
    beside_orthanc, client
):
    plain, packed = (
        ultrasound(phantom(seed, lobed=seed)[0], InstanceNumber=seed + 1) for seed in range(2)
    )
    packed.compress(uid.JPEG2000Lossless)
    for content in files(plain, packed):
        beside_orthanc("-c", CALL, "POST", f"{ORTHANC}/instances", sent=content)
    ask = "-m", "oncopinion", "ask", "--study", plain.StudyInstanceUID, "--json"

    stored, again = beside_orthanc(*ask, "--store", "--patient", "synthetic"), beside_orthanc(*ask)

    expected = as_json(client.ask(*files(plain, packed)))["assessments"]
    assert stored["assessments"] == again["assessments"] == expected
    series = beside_orthanc("-c", CALL, "GET", f"{ORTHANC}/series?expand")
    assert sorted(one["MainDicomTags"]["Modality"] for one in series) == ["SEG", "SR", "US"]
    assert len({one["ParentStudy"] for one in series}) == 1
