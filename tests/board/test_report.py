"""What the report says."""

import pytest
from lxml import html

from oncopinion.explanation.report.validation import record_on_such_answers
from oncopinion.v1.opinion_pb2 import Prediction
from tests import fhir
from tests.board.cases import LUNG, MARKUP, marked_up, record, scan
from tests.conftest import EXAMPLE


def report_of(board, *documents):
    opinion = board.connected.ask(*documents)
    return opinion, html.fromstring(board.connected.report(opinion.id))


def text_in(page, kind):
    return " ".join(" ".join(part.text_content().split()) for part in page.find_class(kind))


def test_the_first_screen_has_the_record_and_the_answer_and_evidence_stands_apart(board):
    markers = [
        fhir.observation("94076-7", [], valueQuantity={"value": 14, "unit": "1/1000000{Base}"}),
        fhir.observation("81695-9", [], valueCodeableConcept=fhir.coded(fhir.LOINC, "LA14122-8")),
    ]
    classified = (fhir.SIGNIFICANCE, fhir.coded(fhir.LOINC, "LA6668-3"))
    inherited = [
        fhir.variant("BRCA2", "S1982fs", classified, origin=fhir.GERMLINE),
        fhir.variant("ATM", "P1054R", (fhir.SIGNIFICANCE, fhir.BENIGN), origin=fhir.GERMLINE),
    ]
    opinion, page = report_of(
        board, record(LUNG, fhir.condition({"text": "Colon cancer"}), *markers, *inherited)
    )

    on_record, answer = text_in(page, "record"), text_in(page, "answer")
    assert all(
        word in on_record for word in ("Colon cancer", "14", "stable", "BRCA2 S1982fs (pathogenic)")
    )
    assert "ATM" not in on_record
    assert "Most likely Non Small Cell Lung Cancer" in answer
    assert "The model disagrees" in text_in(page, "caution")
    assert "Evidence against response to Drug A" in text_in(page, "literature")
    assert "Drug A" not in answer
    assert opinion.assessments[0].explanation.pathways[0].id in page.text_content()
    assert f"{opinion.id}, audit record {opinion.audit.sequence}" in page.text_content()


def test_markup_stays_text_and_nothing_is_loaded(board):
    _, page = report_of(board, marked_up(), scan(patient="p1"))

    assert page.text_content().count(MARKUP) >= 4
    assert page.xpath("//img | //script | //iframe | //@onerror | //@style | //@src") == []
    assert all(
        link.startswith(("data:", "#", "https://civicdb.org/")) for link in page.xpath("//@href")
    )


def test_an_abstention_says_what_would_lift_it_and_shows_no_probability(board):
    _, page = report_of(board, record(LUNG, fhir.specimen("s", "PLAS")))

    assert "would lift this" in text_in(page, "answer")
    assert "%" not in text_in(page, "answer")
    assert page.find_class("flow") == []


def test_the_record_in_validation_is_of_answers_as_confident_on_such_reports(shipped):
    figures = shipped.card.validation["no copy number"]

    sure, unsure = (
        record_on_such_answers(
            shipped.card,
            Prediction(
                classes=[{}],
                confident=confident,
                basis={"calibration_group": "broad panel, without copy number"},
            ),
        )[0]
        for confident in (True, False)
    )

    assert (sure.patients, sure.is_closest) == ("no copy number", True)
    assert sure.right == pytest.approx(figures["accuracy when confident"].value, abs=1e-3)
    assert sure.low == pytest.approx(figures["accuracy when confident"].low, abs=0.005)
    pooled = (sure.right * sure.answers + unsure.right * unsure.answers) / figures[
        "accuracy"
    ].patients
    assert pooled == pytest.approx(figures["accuracy"].value, abs=1e-3)


def test_the_command_writes_private_files_and_never_over_its_input(board, tmp_path):
    (sent := tmp_path / "record.json").write_bytes(EXAMPLE.read_bytes())
    server = "--server", board.server.address

    run = board.cli(
        "ask", sent, "--report", tmp_path / "new" / "a.html", "--fhir", tmp_path / "a.json", *server
    )

    assert "Evidence for response to Drug A" in run.stdout
    assert [
        path.stat().st_mode & 0o077 for path in (tmp_path / "new" / "a.html", tmp_path / "a.json")
    ] == [0, 0]
    for source in (sent, tmp_path):
        assert board.cli("ask", source, "--fhir", sent, *server).returncode == 2
    assert sent.read_bytes() == EXAMPLE.read_bytes()
