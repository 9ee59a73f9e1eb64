import pyarrow.parquet as parquet
import pytest

from oncopinion.knowledge.cancer_types import classify_diagnosis
from oncopinion.v1 import case_pb2 as pb
from tests.conftest import SHARED
from tests.fhir import ICD_10, ICD_O, ONCOTREE, SNOMED

NSCLC, SCLC = "Non Small Cell Lung Cancer", "Small Cell Lung Cancer"


def classify(*given):
    codings = tuple((*item, "")[:3] for item in given if isinstance(item, tuple))
    return classify_diagnosis(codings, tuple(item for item in given if isinstance(item, str)))


@pytest.mark.parametrize(
    ("given", "types"),
    [
        ([(ICD_10, "C34.9")], (NSCLC, SCLC)),
        ([(ICD_10, "c3490"), (ICD_O, "8140/3")], (NSCLC,)),
        ([(ICD_O, "C34.1"), (ICD_O, "8041/3")], (SCLC,)),
        ([(ICD_10, "C16.0")], ("Esophagogastric Cancer",)),
        ([(ICD_10, "C16.0"), (ICD_O, "8936/3")], ("Gastrointestinal Stromal Tumor",)),
        ([(ICD_10, "C18.7")], ("Colorectal Cancer",)),
        ([(ICD_10, "C18.1")], ("Appendiceal Cancer",)),
        ([(ICD_10, "C69.3"), (ICD_O, "8720/3")], ("Uveal Melanoma",)),
        ([(ICD_10, "C25.0"), (ICD_O, "8240/3")], ("Pancreatic Neuroendocrine Tumor",)),
        ([(ICD_10, "C55"), (ICD_O, "8890/3")], ("Sarcoma",)),
        ([(ICD_10, "C50.9"), (ICD_10, "C78.7")], ("Breast Cancer",)),
        ([(SNOMED, "254837009")], ("Breast Cancer",)),
        ([(SNOMED, "1", "Adenocarcinoma of sigmoid colon")], ("Colorectal Cancer",)),
        ([(ONCOTREE, "LUAD")], (NSCLC,)),
        (["Non-small cell lung cancer"], (NSCLC,)),
        (["Breast cancer metastatic to lung"], ("Breast Cancer",)),
        (["Colon cancer with metastases to liver and lung"], ("Colorectal Cancer",)),
        (["Non-melanoma skin cancer"], ("Non-Melanoma Skin Cancer",)),
        ([(ICD_O, "C44.9"), "Malignant melanoma"], ("Melanoma",)),
        ([(ICD_10, "C34.9"), (ICD_O, "8140/6")], (NSCLC,)),
        (["Small cell carcinoma of prostate"], ("Prostate Cancer",)),
    ],
)
def test_solid_tumors(given, types):
    assert classify(*given) == (pb.DIAGNOSIS_CATEGORY_SOLID_TUMOR, types)


@pytest.mark.parametrize(
    "given",
    [
        [(ICD_10, "C92.00")],
        [(ICD_10, "D46.9")],
        [(ICD_10, "D47.Z9")],
        [(ICD_10, "C16.9"), (ICD_O, "9680/3")],
        [(SNOMED, "91861009")],
        [(SNOMED, "1", "Diffuse large B-cell lymphoma of testis")],
        [(ONCOTREE, "DLBCLNOS")],
        [(ONCOTREE, "AMLNPM1")],
        ["Multiple myeloma"],
        ["Myeloid sarcoma"],
        ["Therapy-related AML due to chemotherapy"],
        [(ICD_O, "C16.9"), "Gastric MALT lymphoma"],
        ["High-risk myelodysplastic syndrome"],
    ],
)
def test_blood_cancers(given):
    assert classify(*given).category == pb.DIAGNOSIS_CATEGORY_BLOOD_CANCER


@pytest.mark.parametrize(
    "given",
    [
        [(ICD_10, "C80.1")],
        [(ICD_10, "C78.00")],
        [(ICD_O, "C80.9"), (ICD_O, "8140/3")],
        [(ONCOTREE, "CUP")],
        [(ICD_O, "C34.9"), (ICD_O, "8140/6")],
        ["Adenocarcinoma metastatic to ovary"],
        ["Metastatic adenocarcinoma involving lung"],
        ["Cancer of unknown primary, suspect lung"],
        [(SNOMED, "1", "Secondary malignant neoplasm of ovary")],
    ],
)
def test_the_site_of_a_metastasis_is_not_its_origin(given):
    assert classify(*given) == (pb.DIAGNOSIS_CATEGORY_UNKNOWN_PRIMARY, ())


@pytest.mark.parametrize(
    "given",
    [
        [(ICD_10, "E11.9", "Type 2 diabetes")],
        [(ICD_10, "Z80.3", "Family history of malignant neoplasm of breast")],
        [(SNOMED, "162573006", "Suspected lung cancer")],
        [("http://ncimeta.nci.nih.gov", "C3411")],
        ["Malignant hypertension"],
        ["Acute bronchitis"],
    ],
)
def test_other_conditions_are_not_cancers(given):
    assert classify(*given) is None


@pytest.mark.shared
def test_oncotree_codes_agree_with_the_cohorts_own_types():
    rows = parquet.read_table(SHARED / "omics/msk_impact_2017/samples.parquet").to_pylist()
    pairs = {(row["oncotree_code"], row["tumor_type"]) for row in rows}

    wrong = {
        (code, label)
        for code, label in pairs
        if label != "other" and classify((ONCOTREE, code)).types != (label,)
    }

    assert wrong == set()
