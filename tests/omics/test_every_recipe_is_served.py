"""Each recipe's bundle, from a patient's files to the opinion in all its forms."""

import io
import json
import time

import numpy as np
import pytest
from fhir.resources.R4B.bundle import Bundle as FhirBundle
from rich.console import Console

from oncopinion.bundle import verification
from oncopinion.bundle.card import Figure
from oncopinion.bundle.files import CARD, Bundle
from oncopinion.bundle.omics.references import References, disease_of
from oncopinion.cli.opinion_view import opinion_view
from oncopinion.cli.reference_cohorts import from_table
from oncopinion.presentation import words
from oncopinion.v1.models_pb2 import CompareShadowRequest, ShadowVersionRequest
from tests.governance.site import Site
from tests.omics import patients
from tests.omics.synthetic import GENES, RECIPES, tiny_bundle, tiny_model

FIGURES = {"synthetic": {"score": Figure(value=0.5, low=0, high=1, patients=1)}}


def renamed(name, **changes):
    bundle = tiny_bundle(name)
    card = bundle.card.model_copy(update={"name": f"my-{name}", "validation": FIGURES} | changes)
    return Bundle(bundle.files | {CARD: card.model_dump_json().encode()})


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    folder = tmp_path_factory.mktemp("recipes")
    for name in RECIPES:
        renamed(name).write(folder / name)
    site = Site(folder / "home", bundles=[folder / name for name in RECIPES])
    with pytest.MonkeyPatch.context() as patch:
        # The same checks, without a process for each bundle.
        patch.setattr(verification, "verify_apart", verification.verify_bundle)
        with site.client() as site.connected:
            yield site


def served_scores(card, prediction):
    if prediction.HasField("survival"):
        return [prediction.survival.log_relative_hazard]
    if prediction.HasField("estimate"):
        return [prediction.estimate.value]
    found = {entry.label: entry.probability for entry in prediction.classes}
    return [found[label] for label in card.labels]


@pytest.mark.parametrize("name", RECIPES)
def test_a_patients_files_get_the_trained_models_answer_and_its_explanation(site, tmp_path, name):
    (_, cohort, fitted), card, client = tiny_model(name), tiny_bundle(name).card, site.connected
    for unit, table in patients.matrices(cohort).items():
        (tmp_path / unit).write_bytes(table)
        disease = disease_of(card.scope.cancer_types)
        References(site.settings()).add(
            from_table(tmp_path / unit, disease, unit, print, log2=False)
        )
    row = patients.possible(cohort)[0]

    opinion = client.ask(*patients.files(cohort, row), model=f"my-{name}", assay=GENES)

    (assessment,) = opinion.assessments
    prediction, explanation, named = assessment.prediction, assessment.explanation, card.attribution
    assert assessment.abstention.message == ""
    trained = fitted.predict(cohort)[row]
    trained = np.exp(trained) / np.exp(trained).sum() if prediction.classes else trained
    assert served_scores(card, prediction) == pytest.approx(trained, abs=1e-3)
    parts = [part.contribution for part in (*explanation.genes, *explanation.other_factors)]
    assert sum(parts) == pytest.approx(explanation.score_change, abs=1e-3)
    assert abs(explanation.score_change) > 1e-3
    assert all(gene.alterations[0].startswith(gene.gene) for gene in explanation.genes)
    assert {p.name for p in explanation.pathways} <= {node.name for node in named.nodes}
    shown = explanation.pathways, explanation.subnetwork, prediction.stratum
    assert [*map(bool, shown)] == [*map(bool, (named.nodes, named.edges, named.strata))]

    terminal = Console(width=200, record=True, file=io.StringIO())
    terminal.print(opinion_view(opinion))
    verdict, fhir = words.verdict(assessment), client.fhir(opinion.id)
    FhirBundle.model_validate(json.loads(fhir))
    report = client.report(opinion.id).decode().replace("&gt;", ">").replace("&lt;", "<")
    for form in (terminal.export_text(), report, fhir.decode()):
        assert verdict[1:] in form
        assert all(pathway.name in form for pathway in explanation.pathways[:1])
    assert client.replay(opinion.id)[0].differences == []


@pytest.mark.parametrize(
    ("drug", "assay", "cause"),
    [("aspirin", GENES, "such as alphanib"), ("alphanib", GENES[:20], "and it needs 22")],
)
def test_an_unknown_drug_or_a_narrow_panel_gets_an_abstention(site, drug, assay, cause):
    table = f"Drug: {drug}\ngene,protein change\nRB1,R5*\n".encode()

    (assessment,) = site.connected.ask(table, model="my-drugcell", assay=assay).assessments

    assert cause in assessment.abstention.message


def test_a_shadow_of_a_survival_model_is_compared_by_its_band_of_risk(site):
    name, (_, cohort, _) = "breast-prognosis", tiny_model("breast-prognosis")
    head = tiny_bundle(name).card.head
    graver = head.model_copy(
        update={"cumulative_hazard": [1e3 * h for h in head.cumulative_hazard]}
    )
    model, client = site.approved(renamed(name, head=graver)), site.connected
    client.call(ShadowVersionRequest(model=model))
    facts = patients.files(cohort, patients.possible(cohort)[0])[-1]

    for _ in range(300):  # Until this replica has heard of the shadow.
        risk = client.ask(facts, model=model.name).assessments[0].prediction.survival.risk
        time.sleep(0.2)
        if pairs := client.call(CompareShadowRequest(model=model)).pairs:
            break

    band = 10 * int(10 * risk)
    assert pairs[0].champion == f"risk of {band} to {band + 10}%"
    assert pairs[0].shadow == "risk of 90 to 100%"
