"""The CDS Hooks service, as an EHR calls it."""

import json
import subprocess
import time
import uuid

import pytest
import requests
from joserfc.jwk import OctKey
from lxml import html

from tests import fhir
from tests.board.cases import COLON, LUNG, MARKUP, marked_up, record
from tests.conftest import SHARED
from tests.identities import new_key
from tests.servers import http_server

KINDS = "Condition", "Observation", "DiagnosticReport", "Procedure", "ServiceRequest", "Specimen"


def chart(content, user="Practitioner/1"):
    """A record as an EHR would prefetch it."""
    resources = [entry["resource"] for entry in json.loads(content)["entry"]]
    (patient,) = (one for one in resources if one["resourceType"] == "Patient")

    def search(kind):
        entries = [
            {"fullUrl": f"https://ehr.example/{kind}/{one.get('id', n)}", "resource": one}
            for n, one in enumerate(resources)
            if one["resourceType"] == kind
        ]
        found = {"resourceType": "Bundle", "type": "searchset", "total": len(entries)}
        return found | {"entry": entries} if entries else found

    return {
        "hook": "patient-view",
        "hookInstance": str(uuid.uuid4()),
        "context": {"patientId": patient["id"], "userId": user},
        "prefetch": {"Patient": patient} | {kind: search(kind) for kind in KINDS},
    }


def call(site, body, path="", token=None):
    headers = {"Authorization": f"Bearer {token or site.token}"}
    return requests.post(f"{site.url}/cds-services/oncopinion{path}", json=body, headers=headers)


def cards(site, *arguments, **options):
    return call(site, chart(*arguments, **options)).json()["cards"]


def test_discovery_asks_for_all_that_intake_reads(board):
    (service,) = requests.get(f"{board.url}/cds-services").json()["services"]

    assert (service["id"], service["hook"]) == ("oncopinion", "patient-view")
    assert service["prefetch"] == {"Patient": "Patient/{{context.patientId}}"} | {
        k: k + "?patient={{context.patientId}}" for k in KINDS
    }


def test_a_card_comes_until_its_user_answers_and_again_only_with_news(board):
    disputed = record(LUNG, fhir.condition({"text": "Colon cancer"}), patient="nagged")

    (card,) = cards(board, disputed)
    assert (card["indicator"], len(card["summary"]) < 140) == ("warning", True)
    assert card["summary"].startswith("Research only. tumor-origin: most likely Non Small")
    assert cards(board, disputed) == [card]
    reason = {"reason": card["overrideReasons"][1], "userComment": "CK20 is positive"}
    answer = {"card": card["uuid"], "outcome": "overridden", "overrideReason": reason}
    assert call(board, {"feedback": [answer]}, "/feedback").status_code == 200

    size = fhir.observation("21889-1", [], valueQuantity={"value": 21, "unit": "mm"})
    assert cards(board, disputed) == []
    assert (
        cards(board, record(LUNG, fhir.condition({"text": "Colon cancer"}), size, patient="nagged"))
        == []
    )
    assert cards(board, disputed, user="Practitioner/2")[0]["links"] == card["links"]
    (news,) = cards(board, record(COLON, patient="nagged", status="amended"))
    assert (news["indicator"], cards(board, disputed, user="Practitioner/3")) == ("info", [])
    (feedback,) = board.connected.get_opinion(card["links"][0]["url"][-36:]).feedback
    assert (feedback.author, feedback.reason) == (
        "Practitioner/1 at local:token",
        "I disagree: CK20 is positive",
    )


def test_a_correction_that_takes_back_all_findings_supersedes_their_opinion(board):
    (card,) = cards(board, record(LUNG, patient="retracted"))

    assert cards(board, record([], patient="retracted", status="corrected")) == []
    assert board.connected.get_opinion(card["links"][0]["url"][-36:]).superseded_by


def test_there_is_no_card_for_an_abstention_and_no_opinion_for_a_chart_without_findings(board):
    assert cards(board, record(LUNG, fhir.specimen("s", "PLAS"), patient="plasma")) == []
    assert cards(board, record([], patient="healthy")) == []
    assert [r.action for r in board.records(patient="healthy")] == ["case.inspect"]


@pytest.mark.parametrize(
    ("change", "status"),
    [
        (lambda body: body["prefetch"].pop("Specimen"), 412),
        (
            lambda body: body["prefetch"]["Observation"].update(
                link=[{"relation": "next", "url": "x"}]
            ),
            412,
        ),
        (lambda body: body["prefetch"]["Observation"].update(total=9), 412),
        (lambda body: body["prefetch"].update(Condition={"resourceType": "OperationOutcome"}), 412),
        (lambda body: body["context"].update(patientId="another"), 400),
        (lambda body: body["context"].pop("userId"), 400),
        (lambda body: body.update(prefetch=["x"]), 400),
        (lambda body: body["prefetch"].update(Observation=7), 400),
        (lambda body: body.update(hook="order-sign"), 400),
    ],
)
def test_a_partial_or_mistaken_request_gets_no_card(board, change, status):
    change(body := chart(record(LUNG)))

    assert call(board, body).status_code == status


def test_only_a_registered_ehrs_jwt_is_taken_and_only_its_own_server_is_called(
    local_site, provider
):
    whole = chart(record(LUNG))

    def answer(request):
        kind = request.path.split("?")[0].split("/")[1]
        return 200, {}, json.dumps(whole["prefetch"][kind]).encode()

    issuer, keys = provider.server.url, f"{provider.server.url}/keys"
    with (
        http_server(answer) as own,
        http_server(answer) as elsewhere,
        local_site.serve(
            web={"cds_clients": [{"issuer": issuer, "jwks_url": keys}]}, fhir={"url": own.url}
        ) as server,
    ):

        def token(**claims):
            usual = {
                "aud": f"{server.url}/cds-services/oncopinion",
                "iat": time.time() - 1,
                "exp": time.time() + 300,
            }
            return provider.token(**usual | {"jti": uuid.uuid4().hex} | claims)

        used, bare = token(header={"jku": keys}), whole | {"prefetch": {}}
        assert len(call(server, whole, token=used).json()["cards"]) == 1
        for bad in (
            used,
            token(aud=f"{server.url}/cds-services"),
            token(jti=None),
            token(exp=time.time() + 86_400),
            token(iss="https://another.example"),
            token(key=new_key("first")),
            token(key=OctKey.generate_key(256, {"kid": "first"})),
            token(header={"jku": elsewhere.url}),
            "none",
        ):
            assert call(server, whole, token=bad).status_code == 401
        assert call(server, bare | {"fhirServer": elsewhere.url}, token=token()).status_code == 412
        assert len(call(server, bare | {"fhirServer": own.url}, token=token()).json()["cards"]) == 1
        assert elsewhere.asked == []
    assert local_site.records(action="opinion.card")[0].actor == f"cds:{issuer}"


@pytest.mark.external
def test_markup_stays_text_when_a_card_is_rendered(board, node_folder):
    (card,) = cards(board, marked_up())
    script = (
        "console.log(require('markdown-it')({html: true, linkify: true}).render(process.argv[1]))"
    )

    page = html.fromstring(
        subprocess.check_output(["node", "-e", script, card["detail"]], cwd=node_folder)
    )

    assert MARKUP in page.text_content()
    assert {element.tag for element in page.iterdescendants()} == {"p"}
    assert "<img" not in card["summary"]


@pytest.mark.shared
def test_the_published_samples_get_the_answers_that_the_specification_asks_for(board):
    samples = {
        path.stem: json.loads(path.read_text())
        for path in (SHARED / "interop/fhir/cds-hooks").iterdir()
    }

    answers = {
        name: call(board, body, "/feedback" * (name == "feedback"))
        for name, body in samples.items()
    }

    assert {name: answer.status_code for name, answer in answers.items()} == {
        "feedback": 200,
        "order-sign": 400,
        "patient-view": 412,  # It was prefetched for another service, with no Observations.
        "patient-view-missing-prefetch": 412,
        "patient-view-null-prefetch": 200,
    }
    samples["patient-view"]["prefetch"]["Observation"] = None
    assert (
        answers["patient-view-null-prefetch"].json()
        == call(board, samples["patient-view"]).json()
        == {"cards": []}
    )
