"""The shipped omics models, as a site and its board use them."""

import json
import math

import numpy as np
import pytest
from fhir.resources.R4B.bundle import Bundle as FhirBundle
from lxml import html

from oncopinion.bundle.files import Bundle
from oncopinion.bundle.omics.references import References
from oncopinion.cli.reference_cohorts import from_table
from oncopinion.platform import errors
from oncopinion.v1 import gateway_pb2
from oncopinion.v1 import opinion_pb2 as pb
from tests import fhir
from tests.board.cases import COLON, LUNG, record
from tests.board.test_cds_hooks import cards
from tests.board.test_pages import signed_in, upload
from tests.conftest import EXAMPLE, SHIPPED
from tests.lab import delimited

FOLDER = EXAMPLE.with_name("synthetic-breast-cancer")
REFERENCE = EXAMPLE.with_name("synthetic-breast-reference.tsv")
LEVELS = {
    gene: float(level)
    for gene, level in map(str.split, (FOLDER / "expression.tsv").read_text().splitlines()[3:])
}
FACTS = dict(line.split(",") for line in (FOLDER / "clinical.csv").read_text().splitlines()[3:])
PROGNOSIS, SUBTYPE, PROSTATE = "breast-prognosis", "breast-subtype", "prostate-metastasis"
OUTSIDE, SCALE = pb.ABSTENTION_REASON_OUTSIDE_POPULATION, pb.ABSTENTION_REASON_WRONG_SCALE


def expression(levels=LEVELS, unit="TPM"):
    return delimited([["gene", unit], *levels.items()])


def clinical(**changes):
    facts = FACTS | {name.replace("_", " "): value for name, value in changes.items()}
    return delimited([["covariate", "value"], *facts.items()])


def load(site, path=REFERENCE, unit="TPM"):
    reference = from_table(path, "Breast Cancer", unit, print, log2=False)
    return References(site.settings()).add(reference)


@pytest.fixture(scope="module")
def ask(board):
    load(board)
    return lambda *documents, **question: {
        one.model.name: one for one in board.connected.ask(*documents, **question).assessments
    }


def test_the_example_gets_a_subtype_and_a_curve_with_its_treatment_era(ask):
    answers = ask(FOLDER)

    assert list(answers) == [PROGNOSIS, SUBTYPE]
    assert answers[SUBTYPE].prediction.classes[0].label == "Luminal B"
    survival, change = answers[PROGNOSIS].prediction.survival, answers[PROGNOSIS].explanation
    (horizon,) = (point for point in survival.curve if point.months == 120)
    assert survival.risk == pytest.approx(1 - horizon.survival)
    # Under proportional hazards, the explained change is the log of the cumulative hazards' ratio.
    ratio = math.log(horizon.survival) / math.log(horizon.baseline)
    assert math.log(ratio) == pytest.approx(change.score_change, abs=1e-4)
    assert "trastuzumab" in survival.treatment_era
    parts = [one.contribution for one in (*change.genes, *change.other_factors)]
    assert (len(change.genes), sum(parts)) == (50, pytest.approx(change.score_change, abs=1e-3))


def test_more_nodes_raise_the_risk(ask):
    none, ten = (
        ask(expression(), clinical(Positive_nodes=count))[PROGNOSIS].prediction.survival.risk
        for count in (0, 10)
    )

    assert ten > none + 0.1


def test_a_model_runs_unasked_only_on_its_own_disease_and_data(ask, board):
    lung, breast, prostate = (
        fhir.condition({"text": f"{organ} cancer"}) for organ in ("Lung", "Breast", "Prostate")
    )

    assert list(ask(record(LUNG, lung), expression())) == ["tumor-origin"]
    assert list(ask(record(LUNG, breast))) == list(ask(record(LUNG, prostate))) == ["tumor-origin"]
    assert list(ask(record(LUNG, breast), expression())) == ["tumor-origin", PROGNOSIS, SUBTYPE]
    assert "No diagnosis names the organ" in board.connected.ask(expression()).warnings[0]
    assert "only for Breast" in ask(expression(), model=SUBTYPE)[SUBTYPE].prediction.cautions[0]
    for documents in (
        [fhir.bundle(lung)],
        [fhir.bundle(lung, breast)],
        [clinical(Diagnosis="DCIS")],
    ):
        refusal = ask(*documents, expression(), model=SUBTYPE)[SUBTYPE].abstention
        assert refusal.reason == pb.ABSTENTION_REASON_OTHER_DISEASE


def secondary(code):
    return fhir.bundle(fhir.condition(fhir.coded(fhir.ICD_10, code)))


@pytest.mark.parametrize(
    ("documents", "cause"),
    [
        ([clinical(HER2="3+")], "HER2 is positive"),
        ([clinical(HER2="2+")], "HER2 is equivocal"),
        ([clinical(), b"covariate,value\nHER2,positive\n"], "HER2 is positive"),
        ([clinical(), b"gene,copy number\nERBB2,12\n"], "ERBB2 is amplified"),
        ([clinical(Stage="IV")], "metastatic disease (stage IV)"),
        ([clinical(Clinical_M="cM1")], "metastatic disease (clinical M M1)"),
        ([clinical(Diagnosis="Metastatic breast cancer")], "metastatic disease"),
        ([clinical(), secondary("C79.51")], "metastatic disease (C79.51)"),
        ([clinical(), fhir.bundle(fhir.specimen("s", {"text": "Liver biopsy"}))], "the specimen"),
        ([clinical(Sample_type="Metastasis"), b"Specimen,Age,ER\nFFPE,58,pos\n"], "the specimen"),
        ([clinical(Metastasis="yes")], "metastatic disease"),
        ([clinical(Diagnosis="Breast cancer with bone mets")], "metastatic disease"),
        ([clinical(HER2="", Diagnosis="HER2-positive breast cancer")], "HER2 is positive"),
        ([clinical(HER2_FISH_ratio="4.2")], "HER2 is positive"),
        ([clinical(Specimen="Recurrence")], "the specimen Recurrence"),
        ([clinical(Stage="IIIC", Positive_nodes="0")], "with no positive node"),
        ([clinical(Sex="Man")], "recorded as male"),
        ([clinical(Stage="0")], "has stage 0"),
        ([clinical(Diagnosis="Recurrent breast cancer")], "first, early, invasive"),
        ([clinical(Diagnosis="Intraductal carcinoma of breast")], "first, early, invasive"),
        ([clinical(Sex="", Diagnosis="Male breast cancer")], "recorded as male"),
        ([clinical(Sex="male")], "recorded as male"),
        ([clinical(Tumor_size="24 cm")], "tumor size is 240"),
    ],
)
def test_the_prognosis_is_withheld_where_it_would_mislead(ask, documents, cause):
    answers = ask(expression(), *documents)

    assert answers[PROGNOSIS].abstention.reason == OUTSIDE
    assert cause in answers[PROGNOSIS].abstention.message


def stated(code, text):
    return fhir.bundle(fhir.observation(code, [], valueString=text))


@pytest.mark.parametrize(
    ("documents", "name"),
    [
        *(([clinical(HER2=text)], "HER2") for text in ("1", "+++", "2+ (FISH amplified)")),
        *(([clinical(Stage=text)], "stage") for text in ("T2N1M1", "IIB (cT2 cN1 cM1)", "Distant")),
        *(([clinical(Positive_nodes=text)], "positive nodes") for text in (">10", "3 Dec", "")),
        ([clinical(), stated("48676-1", "2+ (FISH amplified)")], "HER2"),
        ([clinical(), stated("21908-9", "T2N1M1")], "stage"),
    ],
)
def test_a_value_that_is_not_understood_is_not_taken_as_harmless(ask, documents, name):
    assert f"value of {name}" in ask(expression(), *documents)[PROGNOSIS].abstention.message


def test_a_later_smaller_finding_does_not_lower_the_risk(ask):
    later = stated("21889-1", "3 mm"), stated("92832-5", "3")

    first, both = (
        ask(expression(), *documents)[PROGNOSIS].prediction.survival.risk
        for documents in ([clinical(Grade="III")], [clinical(Positive_nodes="0"), *later])
    )

    assert both == pytest.approx(first)
    assert first > 0


def test_axillary_nodes_are_not_metastatic_disease(ask):
    for documents in (
        [clinical(), secondary("C77.3")],
        [clinical(Diagnosis="Invasive and intraductal HER2-negative breast cancer")],
        [clinical(Diagnosis="Non-metastatic breast cancer")],
    ):
        assert ask(expression(), *documents)[PROGNOSIS].HasField("prediction")


def test_an_unknown_her2_status_is_not_taken_as_negative(ask):
    unknown = clinical(HER2="")

    assert "HER2 is not on record" in ask(expression(), unknown)[PROGNOSIS].prediction.cautions[0]
    raised = expression(LEVELS | {"ERBB2": 20 * LEVELS["ERBB2"]})
    assert "ERBB2 is expressed" in ask(raised, unknown)[PROGNOSIS].abstention.message
    assert ask(raised, clinical())[PROGNOSIS].HasField("prediction")


SHUFFLED = np.random.default_rng(0).permutation([*LEVELS.values()])


@pytest.mark.parametrize(
    ("table", "reason", "remedy"),
    [
        (expression({g: math.log2(v + 1) for g, v in LEVELS.items()}), SCALE, "not as logarithms"),
        (expression({g: 10 * v for g, v in LEVELS.items()}), SCALE, "SD above"),
        (expression(dict(zip(LEVELS, SHUFFLED, strict=True))), SCALE, "same assay"),
        (expression(LEVELS | dict.fromkeys([*LEVELS][::10], 0)), SCALE, "never silent"),
        (expression(unit="reads"), SCALE, "Send it in TPM"),
        (expression(unit="FPKM"), pb.ABSTENTION_REASON_NO_REFERENCE, "--unit FPKM`"),
    ],
    ids=["logarithms", "tenfold", "genes out of order", "zero-filled", "reads", "another unit"],
)
def test_values_that_the_reference_cannot_score_get_an_abstention(ask, table, reason, remedy):
    for answer in ask(table, clinical()).values():
        assert (answer.abstention.reason, remedy in answer.abstention.message) == (reason, True)


def test_what_is_missing_is_named(ask):
    few = ask(expression(dict([*LEVELS.items()][:100])), clinical())
    bare = ask(clinical(Grade="", Positive_nodes=""), model=PROGNOSIS)[PROGNOSIS].abstention

    assert few[SUBTYPE].abstention.reason == pb.ABSTENTION_REASON_INSUFFICIENT_COVERAGE
    assert "100 are known, and the others are taken" in few[PROGNOSIS].prediction.cautions[0]
    assert "Not known: positive nodes, grade." in bare.message


def test_an_opinion_is_replayed_with_the_reference_that_it_used(ask, board, tmp_path):
    first = board.connected.ask(FOLDER)
    again = gateway_pb2.AskRequest(subject={"patient": "reused"}, reuse=True)
    for content in (expression(), clinical()):
        again.documents.add(content=content)
    before = board.connected.call(again).opinion.id
    rows = [line.split("\t") for line in REFERENCE.read_text().splitlines()[1:]]
    rows[1:] = [[gene, *(1.2 * int(level) for level in levels)] for gene, *levels in rows[1:]]
    (tmp_path / "later.tsv").write_bytes(delimited(rows))

    digest = load(board, tmp_path / "later.tsv")
    try:
        later, replays = ask(FOLDER)[PROGNOSIS], board.connected.replay(first.id)
        assert board.connected.call(again).opinion.id != before
    finally:
        load(board)

    assert later.references[0].digest == digest != first.assessments[0].references[0].digest
    assert (
        abs(later.explanation.score_change - first.assessments[0].explanation.score_change) > 0.002
    )
    assert [list(replay.differences) for replay in replays] == [[], []]


def prostate(*changes, copy_number=True):
    """An exome, with copy number for each gene."""
    genes = {one.name for one in Bundle.read(SHIPPED.with_name(PROSTATE)).card.inputs}
    calls = [[gene, 2 * (gene == "AR" and bool(changes))] for gene in sorted(genes)]
    findings = [["gene", "protein change"], ["SPOP", "F133V"], *changes]
    tables = findings, [["covariate", "value"], ["Diagnosis", "Prostate adenocarcinoma"]]
    return [*map(delimited, (*tables, *[[["gene", "GISTIC"], *calls]] * copy_number))]


def test_the_prostate_model_reads_no_untested_gene_as_normal(ask, board):
    def answer(*documents, assay="exome"):
        return ask(*documents, model=PROSTATE, assay=assay)[PROSTATE]

    resistant = prostate(["TP53", "R175H"], ["RB1", "R320*"])

    assert answer(*prostate()).prediction.classes[0].label == "primary"
    assert answer(*resistant).prediction.classes[0].label == "metastatic"
    assert "AR amplification" in answer(*resistant).explanation.summary
    assert "Say what was sequenced" in answer(*resistant, assay=None).abstention.message
    normal, unknown = answer(*prostate()), answer(*prostate(copy_number=False))
    assert unknown.explanation.score_change != pytest.approx(
        normal.explanation.score_change, abs=0.5
    )
    assert [gene.gene for gene in unknown.explanation.genes] == ["SPOP"]
    assert "not as normal" in unknown.prediction.cautions[0]
    assert not unknown.prediction.confident
    assert "does not stage a patient" in normal.prediction.cautions[-1]
    assert "stood out against shuffled labels" in answer(*resistant).explanation.summary
    opinion = board.connected.ask(*resistant, model=PROSTATE, assay="exome")
    without = [n for n, found in enumerate(opinion.case.variants) if found.gene != "SPOP"]
    what_if = board.connected.call(gateway_pb2.AskWhatIfRequest(id=opinion.id, without=without))
    assert what_if.summary.endswith("and primary comes first.")


def test_a_finding_that_one_model_counts_is_not_shown_as_uncounted(ask, board):
    documents = record(COLON), expression(), clinical()

    both, alone = (board.connected.ask(*documents, model=name).id for name in ("", SUBTYPE))

    assert b"not counted" not in board.connected.report(both)
    assert b"not counted: the model reads no alterations" in board.connected.report(alone)


def test_the_pages_show_the_curve_and_put_each_question_to_a_model_that_can_answer(ask, board):
    browser, _ = signed_in(board)
    ask(expression(), clinical(), patient="alike")
    shown = upload(browser, board, *(path.read_bytes() for path in FOLDER.iterdir()))
    page, name = html.fromstring(shown.text), shown.url.rpartition("/")[2]

    assert len(page.xpath("//svg[@class='curve']/polyline")) == 2
    assert "Treatment era" in shown.text
    assert set(page.xpath("//*[@id='questions']//input[@name='model']/@value")) == {SUBTYPE}
    assert "Why Basal-like" in browser.get(f"{shown.url}/contrast?label=Basal-like").text
    assert "% risk of death" in browser.get(f"{shown.url}/similar?model={PROGNOSIS}").text
    with pytest.raises(errors.InputError, match="has no classes"):
        board.connected.call(gateway_pb2.AskDifferentialRequest(id=name, model=PROGNOSIS))
    with pytest.raises(errors.InputError, match="reads no alterations"):
        board.connected.call(gateway_pb2.AskWhatIfRequest(id=name, without=[0]))


def test_fhir_gives_the_risks_with_their_times_and_the_era(ask, board):
    opinion = board.connected.ask(FOLDER, model=PROGNOSIS)
    written = json.loads(board.connected.fhir(opinion.id))

    FhirBundle.model_validate(written)
    resources = {entry["resource"]["resourceType"]: entry["resource"] for entry in written["entry"]}
    risks = {
        one["outcome"]["text"]: one["probabilityDecimal"]
        for one in resources["RiskAssessment"]["prediction"]
    }
    assert risks["death from breast cancer within 10 years"] == pytest.approx(
        100 * opinion.assessments[0].prediction.survival.risk, abs=0.05
    )
    for kind in ("RiskAssessment", "Observation", "DiagnosticReport"):
        assert "Treatment era" in json.dumps(resources[kind])


def test_a_chart_with_expression_and_no_variants_gets_a_card(ask, board):
    levels = [
        {"code": {"text": gene}, "valueQuantity": {"value": level, "code": "{TPM}"}}
        for gene, level in LEVELS.items()
    ]
    stated = {
        "21889-1": {"valueQuantity": {"value": 2.4, "code": "cm"}},
        "21893-3": {"valueInteger": 3},
        "44648-4": {"valueString": "Grade 3"},
        "85337-4": {"valueString": "Positive"},
        "48676-1": {"valueString": "Negative"},
    }
    chart = fhir.bundle(
        fhir.condition({"text": "Breast cancer"}, onsetAge={"value": 58, "code": "a"}),
        fhir.observation("gene-expression", [], component=levels),
        *(fhir.observation(code, [], **value) for code, value in stated.items()),
    )

    (card,) = cards(board, json.dumps(chart))

    risk = ask(FOLDER)[PROGNOSIS].prediction.survival.risk
    assert f"{PROGNOSIS}: {risk:.0%} risk of death from breast cancer" in card["summary"]
    assert all(said in card["detail"] for said in ("Treatment era", "No stage", "Luminal B"))


def test_a_subtype_with_a_caution_about_the_case_is_not_confident(ask):
    primary, spread = (
        ask(FOLDER / "expression.tsv", facts, model=SUBTYPE)[SUBTYPE].prediction
        for facts in (
            (FOLDER / "clinical.csv").read_bytes(),
            (FOLDER / "clinical.csv").read_bytes().replace(b"IIB", b"IV"),
        )
    )

    assert spread.classes[0].label == primary.classes[0].label
    assert any("metastatic" in caution for caution in spread.cautions)
    assert (primary.confident, spread.confident) == (True, False)
