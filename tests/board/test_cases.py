"""Questions, feedback, similar cases and amended reports, over the RPCs."""

from contextlib import closing

import pytest

from oncopinion.platform import errors
from oncopinion.platform.auth import PRODUCT
from oncopinion.registry.retention import erase_named
from oncopinion.registry.storage.tables import PARTS_OF_AN_OPINION
from oncopinion.registry.store import Store
from oncopinion.v1 import cases_pb2 as pb
from oncopinion.v1 import gateway_pb2 as asks
from oncopinion.v1.models_pb2 import PromoteVersionRequest, RecallVersionRequest
from oncopinion.v1.opinion_pb2 import VERDICT_AGREE, VERDICT_DISAGREE
from tests import fhir
from tests.board.cases import COLON, LUNG, record, scan
from tests.governance.site import mislabeled, version

NSCLC, CRC = "Non Small Cell Lung Cancer", "Colorectal Cancer"


def chances(assessment):
    return pytest.approx({c.label: c.probability for c in assessment.prediction.classes}, abs=1e-5)


def test_questions_are_answered_as_a_new_request_would_be_by_the_version_that_answered(local_site):
    with local_site.client() as client:
        opinion, against = client.ask(record(LUNG)), client.ask(record(LUNG), versus=CRC)
        fewer = client.ask(record(LUNG[:1] + LUNG[3:])).assessments[0]
    local_site.call(PromoteVersionRequest(model=local_site.approved(mislabeled())))

    with local_site.client() as client:
        contrast = client.call(
            asks.ExplainContrastRequest(id=opinion.id, contrast={"versus": CRC.lower()})
        )
        what_if = client.call(asks.AskWhatIfRequest(id=opinion.id, without=[1, 2]))
        nothing = client.call(asks.AskWhatIfRequest(id=opinion.id, without=range(4)))

        assert contrast.assessment == against.assessments[0]
        assert {c.label: c.probability for c in what_if.assessment.prediction.classes} == chances(
            fewer
        )
        assert what_if.assessment.notice.startswith(
            "HYPOTHETICAL: as if without STK11 E199*, KEAP1"
        )
        assert nothing.assessment.HasField("abstention")
        for without in ([], [4]):
            with pytest.raises(errors.InputError):
                client.call(asks.AskWhatIfRequest(id=opinion.id, without=without))
        assert len(client.call(pb.ListCasesRequest()).cases) == 3
        local_site.call(RecallVersionRequest(model=version(1), reason="unsound"))
        with pytest.raises(errors.NotAllowedError, match="recalled"):
            client.call(asks.AskWhatIfRequest(id=opinion.id, without=[0]))
    assert len(local_site.records(opinion=opinion.id, action="opinion.question")) == 6


def test_a_differential_keeps_the_odds_and_says_when_the_model_expects_none_of_it(client):
    opinion = client.ask(record(COLON))
    given = {entry.label: entry.probability for entry in opinion.assessments[0].prediction.classes}

    def within(*labels):
        return client.call(asks.AskDifferentialRequest(id=opinion.id, labels=labels))

    likely, unlikely = within(NSCLC, CRC.upper()), within("Glioma", "Melanoma")

    assert likely.share == pytest.approx(given[CRC] + given[NSCLC])
    assert likely.classes[0].probability == pytest.approx(given[CRC] / likely.share)
    assert "expects none" not in likely.summary
    assert unlikely.summary.startswith("The model expects none of these")
    assert f"{CRC}, is not among them" in unlikely.summary
    for labels in ([CRC], [CRC, CRC], [CRC, NSCLC, "Sarcoma"]):
        with pytest.raises(errors.UnknownLabelError):
            within(*labels)


def test_similar_cases_are_other_patients_with_their_outcomes_and_erasure_takes_all(site):
    with site.client() as client:

        def similar(opinion):
            return client.call(pb.FindSimilarRequest(id=opinion.id)).cases

        colon = client.ask(record(COLON, patient="colon"))
        lung, _ = (client.ask(record(LUNG[:3], patient="lung")) for _ in range(2))
        client.ask(record(LUNG))
        images = [client.ask(scan(seed, f"image{n}")) for n, seed in enumerate((1, 2, 1))]
        own = client.ask(record(LUNG))
        client.ask(record(LUNG, patient="later"))
        outcome = {"confirmed_diagnosis": "Adenocarcinoma", "meeting": "Monday"}
        client.call(pb.RecordFeedbackRequest(id=lung.id, feedback=outcome))
        client.call(pb.OfferCardRequest(id=lung.id, user="Practitioner/1"))

        near, far = similar(own)
        assert (near.id, far.id, near.patient) == (lung.id, colon.id, "")
        assert (near.feedback.confirmed_diagnosis, len(near.shared_alterations)) == (
            "Adenocarcinoma",
            3,
        )
        assert [(c.id, c.distance > 0) for c in similar(images[2])] == [
            (images[0].id, False),
            (images[1].id, True),
        ]

        with closing(Store(site.settings())) as store:
            erase_named(store, [lung.id, colon.id], PRODUCT, "")
        assert {lung.id, colon.id}.isdisjoint(case.id for case in similar(own))
    for table in PARTS_OF_AN_OPINION:
        assert site.sql(f"SELECT * FROM {table.name} WHERE opinion = {lung.audit.sequence}") == []
    assert site.verify().intact


def test_feedback_is_kept_listed_by_meeting_and_held_to_the_log(site):
    with site.client(actor="first") as client:
        opinions = list(client.ask_each([record(LUNG, patient=f"p{n}") for n in range(52)]))

        def say(opinion, **feedback):
            client.call(pb.RecordFeedbackRequest(id=opinion.id, feedback=feedback))

        def listed(**asked):
            return client.call(pb.ListCasesRequest(**asked))

        for wrong in ({}, {"verdict": VERDICT_DISAGREE, "reason": " "}, {"reason": "x" * 2001}):
            with pytest.raises(errors.InputError):
                say(opinions[0], **wrong)
        say(
            opinions[0],
            verdict=VERDICT_DISAGREE,
            reason="Private words",
            meeting="Lung board",
            author="another",
        )
        say(opinions[0], verdict=VERDICT_AGREE)
        say(opinions[1], meeting="Lung board")
        say(opinions[1], meeting="")

        (case,) = listed(meeting=" lung  BOARD").cases
        assert (case.patient, case.feedback.verdict, case.feedback.meeting) == (
            "p0",
            VERDICT_AGREE,
            "Lung board",
        )
        assert [(f.author, f.reason) for f in client.get_opinion(case.id).feedback] == [
            ("local:first", "Private words"),
            ("local:first", ""),
        ]
        pages = [*(first := listed()).cases, *listed(before=first.next_before).cases]
        assert sorted(case.id for case in pages) == sorted(opinion.id for opinion in opinions)
    assert len(site.records(patient="p0", action="opinion.list")) == 2
    assert "Private" not in repr(site.sql("SELECT entry FROM audit_log"))
    for tampering in ("UPDATE feedback SET content = 'text'", "DELETE FROM feedback"):
        site.sql(tampering)
        assert "the feedback of record" in site.verify().fault


def test_an_opinion_on_an_amended_report_supersedes_the_earlier_in_either_order(site):
    first, later = (
        {"status": status, "issued": f"2026-01-0{day}T00:00:00Z"}
        for status, day in (("amended", 2), ("corrected", 3))
    )
    with site.client() as client:
        final, same, stranger = (
            client.ask(record(LUNG, patient=name)) for name in ("p1", "p1", "p2")
        )
        assert not same.supersedes
        assert not client.ask(record(COLON, patient="p2")).supersedes

        corrected, amended = (
            client.ask(record(COLON, **later)),
            client.ask(record(LUNG[:3], **first)),
        )

        assert set(corrected.supersedes) == {final.id, same.id}
        assert amended.superseded_by == client.get_opinion(final.id).superseded_by == corrected.id
        assert client.get_opinion(final.id).warnings[0].startswith("SUPERSEDED")
        assert b"SUPERSEDED" in client.report(final.id)
        assert not client.ask(record(COLON, **later)).superseded_by
        assert not client.get_opinion(corrected.id).superseded_by
        assert client.get_opinion(stranger.id) == stranger


def test_exports_that_share_their_ids_supersede_nothing_of_each_other(client):
    def ask(number, accession, changes, **report):
        person = fhir.patient(identifier=[{"system": "urn:mrn", "value": number}])
        return client.ask(record(changes, person, identifier=[{"value": accession}], **report))

    first = ask("111", "A", LUNG)

    assert not ask("222", "A", COLON, status="amended").supersedes
    assert not ask("111", "B", COLON, status="amended").supersedes
    newer = ask("111", "A", COLON, status="amended", meta={"versionId": "10"})
    assert newer.supersedes == [first.id]
    assert (
        ask("111", "A", LUNG, status="amended", meta={"versionId": "9"}).superseded_by == newer.id
    )


def test_reuse_returns_the_opinion_on_the_same_case_until_it_is_erased(local_site):
    with local_site.client() as client:

        def ask(content):
            return client.call(
                asks.AskRequest(documents=[{"content": content}], reuse=True)
            ).opinion.id

        first, unnamed = ask(record(LUNG)), b"Gene,Variant\nKRAS,G12D"
        assert ask(unnamed) != ask(unnamed)
        assert ask(record(LUNG) + b" ") == first != ask(record(LUNG[:3]))
        with closing(Store(local_site.settings())) as store:
            erase_named(store, [first], PRODUCT, "")
        assert ask(record(LUNG)) != first
    assert local_site.verify().intact


@pytest.mark.parametrize("findings", [(LUNG, LUNG[:3]), (LUNG[:3], LUNG)])
def test_a_similar_case_keeps_the_diagnosis_confirmed_before_its_report_was_amended(
    local_site, findings
):
    with local_site.client() as client:
        first = client.ask(record(findings[0], patient="other"))
        outcome = {"confirmed_diagnosis": NSCLC}
        client.call(pb.RecordFeedbackRequest(id=first.id, feedback=outcome))
        amended = client.ask(record(findings[1], patient="other", status="amended"))

        (near,) = client.call(pb.FindSimilarRequest(id=client.ask(record(LUNG)).id)).cases

    assert (near.id, near.feedback.confirmed_diagnosis) == (amended.id, NSCLC)
