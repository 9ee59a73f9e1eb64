"""HL7's and others' example files, against the model-labelled answers that lie beside them."""

import json
import re

import pytest
from fhir.resources.R4B.bundle import Bundle as FhirBundle

from oncopinion.knowledge.hgvs import parse_protein_change
from oncopinion.platform import errors
from oncopinion.v1 import case_pb2 as pb
from tests.conftest import SHARED
from tests.fhir import read_documents

pytestmark = pytest.mark.shared
FOLDER = SHARED / "interop" / "fhir"
FOLDERS = ("converters", "core-r4", "genomics-reporting", "mcode", "mcode-stu1", "mii", "synthea")
NAMES = {
    "TMB_per_Mb": "TMB",
    "oncotype_dx": "recurrence score",
    "age_at_diagnosis": "age at diagnosis",
    "clinical_stage": "clinical stage",
    "pathologic_stage": "pathologic stage",
    "nottingham_grade": "Nottingham grade",
    "isup_grade_group": "ISUP grade group",
    "gleason": "Gleason score",
    **{f"c{letter}": f"clinical {letter}" for letter in "TNM"},
}


def examples(folder):
    answers = json.loads((FOLDER / folder / "expected.json").read_text())["files"]
    assert answers
    for name, answer in answers.items():
        yield name, answer, read_documents((FOLDER / folder / name).read_bytes())


def word(enum, number):
    return (
        re.sub("^(VARIANT_[A-Z]+|SIGNIFICANCE)_", "", enum.Name(number)).lower().replace("_", " ")
    )


def matches(variant, answer):
    found = {
        "gene": variant.gene or None,
        "kind": word(pb.VariantKind, variant.kind).replace(" ", "_"),
        "status": word(pb.VariantStatus, variant.status),
        "origin": word(pb.VariantOrigin, variant.origin),
        "significance": word(pb.Significance, variant.significance),
        "partner": variant.partner or None,
        "vaf": variant.vaf,
        "copy_number": variant.copy_number,
    }
    changes = [c for c in answer.get("change", "").split() if re.search(r"[cgp]\.|NC_", c)]
    return all(found[key] == value for key, value in answer.items() if key != "change") and all(
        parse_protein_change(change).short == variant.protein_change
        if change.startswith("p.")
        else change.rpartition(":c")[2] in variant.coding_change + variant.genomic_change
        for change in changes
    )


@pytest.mark.parametrize("folder", FOLDERS)
def test_variants_and_what_was_studied(folder):
    for name, answer, case in examples(folder):
        assert len(case.variants) == len(answer.get("variants", [])), name
        for expected in answer.get("variants", []):
            assert any(matches(variant, expected) for variant in case.variants), (name, expected)
        studied = [gene for region in case.studied for gene in region.genes]
        assert studied == answer.get("genes_studied", []), name
        if "change_types_studied" in answer:
            kinds = [pb.CHANGE_TYPE_SMALL_VARIANT, pb.CHANGE_TYPE_COPY_NUMBER]
            assert case.studied[0].change_types == kinds


@pytest.mark.parametrize("folder", FOLDERS)
def test_markers_stage_grade_and_age(folder):
    for name, answer, case in examples(folder):
        found = {one.name: one for one in reversed(case.characteristics)}
        for key, value in (answer.get("biomarkers", {}) | answer.get("clinical", {})).items():
            if key == "onset":
                assert found["age at diagnosis"].date == value, name
            elif key == "tumour_size_cm":
                assert (found["tumor size"].number, found["tumor size"].unit) == (10 * value, "mm")
            elif key == "birth_date":
                assert value.encode() not in case.SerializeToString()
            else:
                one = found[NAMES.get(key, key)]
                assert (one.value if isinstance(value, str) else one.number) == value, (name, key)
                assert not one.disputed


def test_a_summary_that_contradicts_its_observation_is_reported():
    case = read_documents(
        (FOLDER / "mcode" / "Bundle-mcode-patient-bundle-jenny-m.json").read_bytes()
    )

    (conflict,) = (note.message for note in case.notes if note.kind == pb.NOTE_KIND_CONFLICT)
    assert re.search("IIIC.*IIB", conflict)


@pytest.mark.parametrize(
    ("name", "release"),
    [
        ("core-r5/GenomicStudy-example-lungMass.json", "R5"),
        ("core-r5/ImagingStudy-example.json", "R5"),
        ("ehr/cerner-dstu2-sandbox.json", "DSTU2"),
        ("ehr/epic-dstu2-sandbox.json", "DSTU2"),
    ],
)
def test_another_release_is_named(name, release):
    with pytest.raises(errors.UnsupportedDocumentError, match=f"is FHIR {release},"):
        read_documents((FOLDER / name).read_bytes())


@pytest.mark.parametrize(
    "name",
    [
        "mcode/Bundle-gx-genomic-bundle-adam-anyperson.json",
        "mcode/Bundle-mcode-patient-bundle-jenny-m.json",
        "genomics-reporting/Bundle-bundle-oncology-report-example.json",
        "mii/bundle-fgfr2-fusion.json",
        "synthea/breast-pr-positive.json",
    ],
)
def test_another_librarys_xml_gives_the_case_of_the_json(name):
    content = (FOLDER / name).read_bytes()

    assert read_documents(
        FhirBundle.model_validate_json(content).model_dump_xml()
    ) == read_documents(content)


def test_a_bulk_export_is_refused_whole_and_gives_each_patient_by_name():
    files = [path.read_bytes() for path in sorted((FOLDER / "bulk-ndjson").iterdir())]
    ids = [json.loads(line)["id"] for line in files[1].splitlines()]

    with pytest.raises(errors.MultiplePatientsError):
        read_documents(*files)
    cases = [read_documents(*files, patient=name) for name in ids]

    assert [case.patient.id for case in cases] == ids
    assert sorted(bool(case.diagnoses) for case in cases) == [False, False, False, True]
