"""What the shipped model says, through a running server."""

import pytest

from oncopinion.knowledge.pathways import load_hierarchy
from oncopinion.platform import errors
from oncopinion.v1 import opinion_pb2 as pb
from tests import fhir
from tests.conftest import EXAMPLE
from tests.fhir import COLORECTAL, GENE, ICD_10, bundle, coded, condition, specimen, variant

LEUKEMIA_AND_A_VAGUE_ORDER = (
    condition(coded(ICD_10, "C92.00")),
    fhir.resource("ServiceRequest", reasonCode=[coded(ICD_10, "C80.1")]),
)


def assess(client, *resources, **options):
    (assessment,) = client.ask(bundle(*resources), **options).assessments
    return assessment


@pytest.mark.parametrize(
    ("findings", "label", "gene"),
    [
        (COLORECTAL, "Colorectal Cancer", "APC"),
        ([variant("EGFR", "L858R")], "Non Small Cell Lung Cancer", "EGFR"),
        ([variant("IDH1", "R132H"), variant("ATRX", "R781*")], "Glioma", "IDH1"),
        ([variant("VHL", "S65*"), variant("PBRM1", "R710*")], "Renal Cell Cancer", "VHL"),
        ([variant("KIT", "W557_K558del")], "Gastrointestinal Stromal Tumor", "KIT"),
        ([variant("GNAQ", "Q209L"), variant("BAP1", "Q40*")], "Uveal Melanoma", "GNAQ"),
    ],
)
def test_textbook_tumors_are_named_for_textbook_reasons(client, findings, label, gene):
    assessment = assess(client, *findings)

    assert assessment.prediction.classes[0].label == label
    assert assessment.explanation.genes[0].gene == gene


def test_an_opinion_is_whole_and_adds_up(client):
    opinion = client.ask(EXAMPLE)

    (assessment,) = opinion.assessments
    prediction, explanation = assessment.prediction, assessment.explanation
    assert sum(entry.probability for entry in prediction.classes) == pytest.approx(1)
    assert (
        prediction.plausible_labels[0] == prediction.classes[0].label == explanation.contrast.label
    )
    assert "research" in assessment.notice
    assert "sarcomas" in assessment.unsupported_labels
    parts = [*explanation.genes, *explanation.other_factors]
    change = pytest.approx(explanation.score_change, abs=1e-4)
    assert sum(part.contribution for part in parts) == change
    assert [level.pathways + level.bypass for level in explanation.levels] == [change] * 4
    assert "ontributed" in explanation.summary
    assert "caus" not in explanation.summary
    unused = [opinion.case.variants[f.variant_index].gene for f in assessment.unused_findings]
    assert sorted(unused) == ["BRCA2", "MYC"]


def test_pathways_are_reactomes_and_name_only_alterations_beneath_them(client):
    reactome = load_hierarchy("reactome")

    def genes_of(pathway):
        return set(reactome[pathway]["genes"]).union(*map(genes_of, reactome[pathway]["children"]))

    pathways = assess(client, *COLORECTAL).explanation.pathways

    assert len(pathways) > 3
    for pathway in pathways:
        assert pathway.name == reactome[pathway.id]["name"]
        named = {alteration.split()[0] for alteration in pathway.alterations}
        assert named == genes_of(pathway.id) & {"APC", "KRAS", "TP53"}
        assert 0 < pathway.agreement <= 1


def test_a_gene_in_no_pathway_is_reported_as_a_bypass(client):
    explanation = assess(client, variant("TMPRSS2", None, (GENE, "ERG"))).explanation

    assert [gene.bypasses_pathways for gene in explanation.genes if gene.gene == "ERG"] == [True]
    assert explanation.bypass_share > 0.2


def test_swapping_a_contrast_flips_every_sign(client):
    labels = "colorectal cancer", "Pancreatic Cancer"
    forward, backward = (
        assess(client, *COLORECTAL, label=label, versus=versus).explanation
        for label, versus in (labels, labels[::-1])
    )

    assert forward.score_change > 1
    assert {g.gene: -g.contribution for g in backward.genes} == pytest.approx(
        {g.gene: g.contribution for g in forward.genes}
    )
    with pytest.raises(errors.UnknownLabelError, match="Glioma"):
        assess(client, *COLORECTAL, versus="Sarcoma")


@pytest.mark.parametrize(
    ("code", "agreement"),
    [
        ("C18.7", pb.AGREEMENT_AGREES),
        ("C73", pb.AGREEMENT_DISAGREES),
        ("C18.1", pb.AGREEMENT_OUTSIDE_MODEL),
        ("C80.1", pb.AGREEMENT_NOTHING_TO_COMPARE),
    ],
)
def test_the_recorded_diagnosis_is_compared_and_never_used(client, code, agreement):
    prediction = assess(client, *COLORECTAL, condition(coded(ICD_10, code))).prediction

    assert prediction.recorded_diagnosis.agreement == agreement
    assert prediction.classes == assess(client, *COLORECTAL).prediction.classes


@pytest.mark.parametrize(
    ("resources", "reason"),
    [
        ([*COLORECTAL, specimen("s", "PLAS")], "UNSUPPORTED_SPECIMEN"),
        ([*COLORECTAL, specimen("s", {"text": "Normal colon"})], "UNSUPPORTED_SPECIMEN"),
        ([*COLORECTAL, condition(coded(ICD_10, "C92.0"))], "BLOOD_CANCER"),
        ([*COLORECTAL, *LEUKEMIA_AND_A_VAGUE_ORDER], "BLOOD_CANCER"),
        ([variant("BRCA1", "Q1756fs", origin=fhir.GERMLINE)], "NO_SOMATIC_FINDING"),
        ([fhir.copy_number("MYC", fhir.GAIN, 3)], "NO_SOMATIC_FINDING"),
        ([*COLORECTAL, fhir.region(["APC", "KRAS", "TP53"])], "INSUFFICIENT_COVERAGE"),
        (
            [
                fhir.copy_number("ERBB2", fhir.GAIN, 20),
                fhir.region(["ERBB2"], (fhir.CHANGE_TYPE, "copy number")),
            ],
            "INSUFFICIENT_COVERAGE",
        ),
        ([variant("EWSR1", None, (GENE, "WT1"))], "UNFAMILIAR_TUMOR"),
    ],
)
def test_an_abstention_gives_its_reason_and_still_lists_the_findings(client, resources, reason):
    opinion = client.ask(bundle(*resources))

    (assessment,) = opinion.assessments
    assert pb.AbstentionReason.Name(assessment.abstention.reason) == f"ABSTENTION_REASON_{reason}"
    assert not assessment.HasField("explanation")
    assert opinion.case.variants
    assert opinion.audit.hash
    assert assessment.notice
    assert assessment.unsupported_labels


def test_a_gene_that_was_not_tested_is_not_read_as_normal(client, shipped):
    def chance_of_colorectal(genes):
        prediction = assess(client, *COLORECTAL[2:], assay=genes).prediction
        return next(c.probability for c in prediction.classes if c.label == "Colorectal Cancer")

    genes = shipped.card.encode.genes

    # Most colorectal cancers have an APC variant, so its absence counts only if it was looked for.
    assert chance_of_colorectal(set(genes) - {"APC"}) > 1.2 * chance_of_colorectal(genes)


def test_an_answer_says_whether_coverage_was_known(client):
    unstated = assess(client, *COLORECTAL).prediction.basis
    exome = assess(client, *COLORECTAL, assay="exome").prediction.basis

    assert (unstated.reported_findings_only, unstated.small_variant_genes) == (True, 0)
    assert (exome.reported_findings_only, exome.small_variant_genes) == (False, 409)  # Not TERT.
    assert exome.copy_number_genes == 0
    assert unstated.calibration_group != exome.calibration_group


def test_cases_that_share_batches_get_their_own_answers(client, shipped):
    genes = list(shipped.card.encode.genes)[::4]
    cases = [bundle(variant(gene, "R100*"), variant("TP53", "R175H")) for gene in genes]
    cases[7] = b"{"

    together = list(client.ask_each(cases))

    assert isinstance(together.pop(7), errors.MalformedDocumentError)
    for case, opinion in zip(cases[:7] + cases[8:], together, strict=True):
        alone = client.ask(case)
        assert opinion.case == alone.case
        assert opinion.assessments[0].explanation.score_change == pytest.approx(
            alone.assessments[0].explanation.score_change, abs=1e-4
        )


def test_a_lymphoma_that_is_long_resolved_does_not_block_an_answer(client):
    past = condition(coded(ICD_10, "C81.9"), clinicalStatus=coded("urn:status", "resolved"))

    assert assess(client, *COLORECTAL, past).HasField("prediction")


def test_findings_that_contradict_the_recorded_sex_get_no_answer(client):
    findings = variant("SPOP", "F133V"), variant("TMPRSS2", None, (GENE, "ERG"))
    male, female = (
        client.ask(bundle(*findings, gender=g)).assessments[0] for g in ("male", "female")
    )

    assert male.prediction.classes[0].label == "Prostate Cancer"
    assert female.abstention.reason == pb.ABSTENTION_REASON_SEX_CONFLICT


def test_against_the_top_class_the_runner_up_is_explained(client):
    assessment = assess(client, *COLORECTAL, versus="Colorectal Cancer")

    assert assessment.explanation.contrast.label == assessment.prediction.classes[1].label
    assert assessment.explanation.score_change < -1
