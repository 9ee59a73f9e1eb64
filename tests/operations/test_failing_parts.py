"""One model, or the evidence, fails while the rest works."""

import pytest

from oncopinion.knowledge.civic.releases import Releases
from oncopinion.platform import errors
from oncopinion.v1.gateway_pb2 import AskRequest
from oncopinion.v1.opinion_pb2 import ABSTENTION_REASON_MODEL_FAILED
from tests.board import cases
from tests.conftest import EXAMPLE


def test_a_failing_model_says_so_and_the_other_answer_stands(local_site, caplog):
    documents = cases.record(cases.LUNG), cases.scan()
    request = AskRequest(documents=[{"content": one} for one in documents], reuse=True)
    with local_site.client() as client:
        pixels = client.ask(documents[1]).case.images[0].pixels
        local_site.change_a_byte("pixels", pixels)

        opinion = client.call(request).opinion

        failed, answered = opinion.assessments
        assert failed.model.name == "breast-ultrasound"
        assert failed.abstention.reason == ABSTENTION_REASON_MODEL_FAILED
        assert opinion.warnings == ["breast-ultrasound failed, so this opinion is incomplete."]
        assert "breast-ultrasound version 1 failed" in caplog.text
        assert answered.explanation == client.ask(documents[0]).assessments[0].explanation
        assert b"says nothing about the patient" in client.report(opinion.id)
        assert b"says nothing about the patient" in client.fhir(opinion.id)
        assert [(r.model, r.differences) for r in client.replay(opinion.id)] == [
            (answered.model, [])
        ]
        with pytest.raises(errors.IntegrityError):
            client.ask(documents[1])

        local_site.change_a_byte("pixels", pixels)
        assert client.call(request).opinion.assessments[0].prediction.classes


def test_a_damaged_release_of_evidence_is_a_warning(local_site, tmp_path):
    (export := tmp_path / "civic.tsv").write_bytes(cases.export("KRAS G12C"))
    local_site.cli("knowledge", "civic", export).check_returncode()
    local_site.change_a_byte("knowledge", Releases(local_site.settings()).in_use())

    with local_site.client() as client:
        opinion = client.ask(EXAMPLE)

    assert opinion.assessments[0].prediction.classes
    assert "Published evidence could not be looked up" in opinion.warnings[0]
