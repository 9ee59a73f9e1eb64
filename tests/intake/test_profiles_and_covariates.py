"""MicroRNA, methylation and clinical facts from tables."""

import pytest

from oncopinion.platform import errors
from oncopinion.v1 import case_pb2 as pb
from tests import fhir
from tests.fhir import read_documents
from tests.lab import delimited, workbook

FACTS = [
    ["MRN", "Diagnosis age", "Size (cm)", "Positive nodes", "Grade", "ER", "HER2", "Diagnosis"],
    ["p1", "58", "2.5", "2/14", "3.0", "Positive", "3+", "Breast cancer"],
]
UNDERSTOOD = {
    "age at diagnosis": "58 years",
    "tumor size": "25 mm",
    "positive nodes": "2",
    "grade": "3",
    "ER": "positive",
    "HER2": "positive",
}
EXPRESSION = [["gene", "TPM"], ["ESR1", 210.5]]


def facts(case):
    return {one.name: one.value for one in case.characteristics}


@pytest.mark.parametrize(
    "document",
    [
        delimited(FACTS, ","),
        delimited([["covariate", "value"], *zip(*FACTS, strict=True)]),
        delimited([*([f"{k}: {v}"] for k, v in zip(*FACTS, strict=True)), *EXPRESSION]),
        workbook(Clinical=FACTS, Expression=EXPRESSION),
    ],
    ids=["one row", "a row for each", "above results", "a sheet of its own"],
)
def test_clinical_facts_are_the_same_in_every_form(document):
    case = read_documents(document)

    assert facts(case) == UNDERSTOOD
    assert (case.patient.id, case.diagnoses[0].cancer_types) == ("p1", ["Breast Cancer"])


def test_a_sites_own_covariates_are_kept_but_not_what_identifies_the_patient():
    rows = [["Ki-67", "20"], ["Drug", "Palbociclib"], ["Patient name", "Roe"], ["DOB", "1960"]]
    rows += [["NHS number", "123"], ["Geburtsdatum", "01.02.1960"]]

    assert facts(read_documents(delimited([["Covariate", "Value"], *rows]))) == {
        "Ki-67": "20",
        "drug": "Palbociclib",
    }
    assert facts(read_documents(b"Age,Grade,Surgeon\n58,2,Roe\n")).keys() == {
        "age at diagnosis",
        "grade",
    }


def test_the_age_on_a_laboratorys_report_is_not_the_age_at_diagnosis():
    assert facts(read_documents(b"Age: 70\nStage: IV\ngene,TPM\nESR1,5\n")) == {"stage": "IV"}


def test_a_size_without_a_unit_is_not_guessed():
    case = read_documents(b"Tumor size,Grade\n2.5,2\n")

    assert facts(case) == {"grade": "2"}
    assert "give it in mm or cm" in case.notes[0].message


def test_a_table_that_contradicts_the_record_is_a_conflict():
    her2 = fhir.observation("48676-1", [], valueCodeableConcept={"text": "Negative"})

    case = read_documents(fhir.bundle(her2), b"covariate,value\nHER2,positive\n")

    assert [one.disputed for one in case.characteristics] == [True, True]


def test_microrna_is_read_as_the_genomic_data_commons_writes_it():
    header = "miRNA_ID", "read_count", "reads_per_million_miRNA_mapped", "cross-mapped"
    rows = [("hsa-mir-21", 900, 250.5, "N"), ("let-7A-1", 9, 2.5, "N"), ("total", 909, 253, "")]

    mirna = read_documents(delimited([header, *rows])).mirna

    assert mirna == pb.Expression(
        unit=pb.EXPRESSION_UNIT_RPM, genes=["hsa-let-7a-1", "hsa-mir-21"], values=[2.5, 250.5]
    )


def test_probes_are_averaged_and_m_values_become_beta_values():
    probes = b"probe,gene,beta\ncg1,MGMT,0.7\ncg2,MGMT,0.9\ncg3,MLH1;MLH1,0.2\ncg4,TP53,NA\n"

    for document in (probes, b"gene,M-value\nMLH1,-2\nMGMT,2\n"):
        methylation = read_documents(document).methylation
        assert methylation.genes == ["MGMT", "MLH1"]
        assert list(methylation.beta_values) == pytest.approx([0.8, 0.2])


@pytest.mark.parametrize(
    ("documents", "cause"),
    [
        ([b"gene,beta\nMGMT,-2.1\n"], "title the column `M-value`"),
        ([b"gene,beta\nMGMT,0.1\nMGMT,0.9\n"], "send one sample"),
        ([b"gene,beta,beta\nMGMT,0.1,0.9\n"], "more than one"),
        ([b"probe,beta\ncg1,0.1\n"], "no column is titled `gene`"),
        ([b"gene,beta\nMGMT,0.1\n"] * 2, "several documents give methylation"),
        ([b"miRNA,reads\nmiR-21,5\n"], "no column is titled `RPM`"),
        ([b"miRNA,RPM\nmiR-21,-1.5\n"], "logarithms are not read"),
        ([b"Age,Grade\n58,2\n61,3\n"], "send one patient's"),
        ([b"Age,Grade\n58,2\nGene,log2\nMYC,1.5\n"], "copy-number ratios"),
    ],
)
def test_what_could_be_misread_is_refused_with_its_cause(documents, cause):
    with pytest.raises(errors.InputError, match=cause):
        read_documents(*documents)
