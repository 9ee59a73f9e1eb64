from datetime import date

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests import fhir
from tests.dicom import messages
from tests.fhir import coded, read

BREAST = coded(fhir.ICD_10, "C50.9", "Breast cancer")


def result(code, value, day="2024-03-01", **elements):
    if isinstance(value, str):
        given = {"valueString": value}
    else:
        given = {"valueCodeableConcept" if "coding" in value else "valueQuantity": value}
    return fhir.observation(code, [], effectiveDateTime=day, **given | elements)


def values(*resources, **about):
    return [
        (c.name, c.value)
        for c in fhir.read_documents(fhir.bundle(*resources, **about)).characteristics
    ]


@pytest.mark.parametrize(
    ("code", "value", "expected"),
    [
        ("94076-7", "12,5 mut/Mb", ("TMB", "12.5 per Mb")),
        ("94076-7", {"value": 1, "comparator": "<"}, ("TMB", "<1 per Mb")),
        ("81695-9", "MSI-High not detected", ("MSI", "not high")),
        ("81695-9", "No evidence of MSI-H", ("MSI", "not high")),
        ("81695-9", "Negative for MSI-High", ("MSI", "not high")),
        ("81695-9", "No instability detected", ("MSI", "stable")),
        ("81695-9", "MSI-H (low tumor purity)", ("MSI", "high")),
        ("85318-4", "No HER2 amplification detected", ("HER2", "negative")),
        ("85318-4", "Unamplified", ("HER2", "negative")),
        ("85337-4", "No nuclear staining present", ("ER", "negative")),
        ("85337-4", "Positive (90%), internal control absent", ("ER", "positive")),
        ("85329-1", coded("urn:local", "2", "Negative"), ("ER", "negative")),
        ("21908-9", coded("urn:local", "4", "Stage IB"), ("clinical stage", "IB")),
        ("81695-9", "Microsatellite unstable", ("MSI", "high")),
        ("81695-9", "mss", ("MSI", "stable")),
        ("85329-1", {"value": 1, "unit": "%"}, ("ER", "positive")),
        ("85329-1", {"value": 1, "comparator": "<"}, ("ER", "negative")),
        ("85325-9", "91-100%", ("PR", "positive")),
        ("85337-4", "Low positive (5%)", ("ER", "positive")),
        ("85337-4", "Negative (internal controls present)", ("ER", "negative")),
        ("85319-2", "1+ staining", ("HER2", "negative")),
        ("85319-2", "HER2 low expression (1+)", ("HER2", "negative")),
        ("85319-2", "2+ (equivocal)", ("HER2", "equivocal")),
        ("85337-4", "Nuclear staining: 0%", ("ER", "negative")),
        ("85337-4", "Staining in <1% of cells", ("ER", "negative")),
        ("85337-4", "Staining in less than 1% of cells", ("ER", "negative")),
        ("85337-4", "Moderately positive", ("ER", "positive")),
        ("85337-4", "Negative - internal control present", ("ER", "negative")),
        ("81695-9", "High microsatellite instability", ("MSI", "high")),
        ("85319-2", "2+", ("HER2", "equivocal")),
        ("85319-2", "Score 3+", ("HER2", "positive")),
        ("85319-2", "0", ("HER2", "negative")),
        ("85318-4", "Not amplified", ("HER2", "negative")),
        ("49683-6", {"value": 2.0}, ("HER2", "positive")),
        ("85318-4", "greater than 2.2", ("HER2", "positive")),
        ("21908-9", "stage iiib", ("clinical stage", "IIIB")),
        ("21902-2", "1A2", ("pathologic stage", "IA2")),
        ("399390009", coded(fhir.SNOMED, "1222838008"), ("stage", "IVA")),
        ("21899-0", "ypT1c", ("pathologic T", "T1c")),
        ("21900-6", "pN1mi", ("pathologic N", "N1mi")),
        ("21907-1", "cM0(i+)", ("clinical M", "M0")),
        ("33728-7", {"value": 1.25, "code": "cm"}, ("tumor size", "12.5 mm")),
        ("C18000", "G3", ("grade", "3")),
        ("21893-3", {"value": 0}, ("positive nodes", "0")),
    ],
)
def test_each_spelling_gives_one_value(code, value, expected):
    assert values(result(code, value)) == [expected]


@pytest.mark.parametrize(
    ("code", "value"),
    [
        ("85337-4", "Not performed"),
        ("85319-2", "Pending, see addendum 2"),
        ("85319-2", coded(fhir.LOINC, "LA9999-3")),
        ("49683-6", {"value": 2.2, "comparator": "<"}),
        ("85329-1", {"value": 10, "comparator": "<"}),
        ("21908-9", coded(fhir.SNOMED, "1234567001")),
        ("33728-7", {"value": 2}),
        ("94076-7", {"value": 350, "unit": "mutations/exome"}),
        ("94076-7", "Cannot be determined (low tumor purity)"),
        ("94076-7", "TMB-High not detected"),
        ("85318-4", coded("urn:local", "20", "Normal")),
        ("21906-3", "NA"),
        ("85337-4", "Positive in under 1% of cells"),
        ("85319-2", "1+/3+"),
        ("85318-4", "Amplification, not detected"),
        ("85318-4", "Amplified (negative)"),
        ("85329-1", "<1% positive cells"),
        ("85337-4", "0% positive"),
        ("85337-4", "Weak staining in <10% of tumor cells"),
        ("85319-2", "Positive (2+), FISH negative"),
        ("81695-9", "MSI-High (not detected)"),
        ("21908-9", "Stage I-II"),
        ("94076-7", {"value": -1}),
    ],
)
def test_a_value_that_does_not_decide_is_left_out_with_a_note(code, value):
    case = read(result(code, value))

    assert (list(case.characteristics), "not understood" in messages(case)) == ([], True)


def test_a_withdrawn_result_and_serum_her2_are_not_used():
    assert (
        values(
            result("85337-4", "positive", status="entered-in-error"), result("32996-1", "positive")
        )
        == []
    )


@pytest.mark.parametrize("order", [1, -1])
def test_results_of_one_day_conflict_unless_one_is_only_vaguer(order):
    results = [
        *(result("85337-4", word) for word in ("positive", "negative")),
        *(result("21908-9", stage) for stage in ("2", "2B")),
        result("85319-2", "2+"),
        result("85318-4", "amplified"),
        result("85339-0", "positive", "2019-01-01"),
        result("85339-0", "negative"),
    ]

    case = read(*results[::order])

    assert [(c.name, c.value, c.disputed) for c in case.characteristics] == [
        ("clinical stage", "IIB", False),
        ("ER", "positive", True),
        ("ER", "negative", True),
        ("HER2", "positive", False),
        ("PR", "negative", False),
        ("PR", "positive", False),
    ]
    assert messages(case) == "results of one date give ER as negative and positive"


def test_two_cancers_stages_are_kept_apart():
    cancers = (
        fhir.condition(BREAST, id="a"),
        fhir.condition(coded(fhir.ICD_10, "C34.1", "Lung"), id="b"),
    )
    stages = (result("21908-9", s, focus=[fhir.to(f"Condition/{c}")]) for s, c in ("1a", "4b"))

    found = read(*cancers, *stages).characteristics

    assert {(c.diagnosis, c.value, c.disputed) for c in found} == {
        ("Breast cancer", "I", False),
        ("Lung", "IV", False),
    }


def test_the_burden_of_another_specimen_is_not_laid_to_this_one():
    specimens = (
        fhir.specimen("now", "TUMOR", "2024-01-01"),
        fhir.specimen("then", "TUMOR", "2019-01-01"),
    )
    finding = fhir.variant("KRAS", "G12D", specimen=fhir.to("Specimen/now"))
    burdens = (
        result("94076-7", {"value": value}, specimen=fhir.to(f"Specimen/{name}"))
        for name, value in (("now", 4), ("then", 40))
    )

    assert values(*specimens, finding, *burdens) == [("TMB", "4 per Mb")]


@given(st.dates(date(1920, 1, 1), date(1999, 12, 31)), st.dates(date(2000, 1, 1), date(2030, 1, 1)))
def test_age_is_at_onset_and_a_partial_birth_date_never_gives_a_wrong_one(born, onset):
    age = onset.year - born.year - ((onset.month, onset.day) < (born.month, born.day))
    condition = fhir.condition(BREAST, onsetDateTime=f"{onset}T23:00:00-05:00")

    exact, *partial = (values(condition, birthDate=str(born)[:n])[0][1] for n in (10, 7, 4))

    assert exact == f"{age} years"
    assert all(str(age) in text.split() for text in partial)


def test_a_metastasis_gives_no_age_at_diagnosis():
    spread = fhir.condition(coded(fhir.ICD_10, "C78.7"), onsetDateTime="2020-01-01")

    assert values(spread, birthDate="1960-01-01") == []


def test_a_marker_in_a_panels_component_or_under_a_local_code_is_read():
    panel = fhir.observation("10480-2", [("85337-4", "positive")])
    local = fhir.resource(
        "Observation", code=coded("urn:local", "7", "TMB"), valueQuantity={"value": 3}
    )

    assert values(panel, local) == [("ER", "positive"), ("TMB", "3 per Mb")]
