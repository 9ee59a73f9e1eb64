"""A request that names its patient, and ids that must agree between FHIR and DICOM."""

from contextlib import nullcontext

import orjson
import pytest

from oncopinion.platform import errors
from tests import fhir
from tests.dicom import ct_slice, files, messages
from tests.fhir import read_documents

MRN, OTHER = "urn:mrn", "urn:other"
RECORD = fhir.bundle(
    *fhir.COLORECTAL,
    identifier=[{"system": MRN, "value": "100"}, {"system": OTHER, "value": "200"}],
)
SYSTEMS = {"General": MRN, "default": MRN, "Clinic": OTHER}


def scan(name, **tags):
    return files(ct_slice(1, (0, 0, 0), PatientID=name, **tags))[0]


@pytest.mark.parametrize("name", ["p1", "Patient/p1", "100", f"{MRN}|100"])
def test_any_of_the_patients_names_will_do(name):
    expected = read_documents(RECORD)
    expected.patient.in_fhir = "|" not in name

    assert read_documents(RECORD, patient=name) == expected


@pytest.mark.parametrize(
    ("document", "name"),
    [
        (RECORD, "p2"),
        (RECORD, f"{MRN}|200"),
        (scan("100"), "101"),
        (scan("100"), f"{OTHER}|100"),
        (b"Patient ID: 100\ngene,variant\nKRAS,G12D\n", "101"),
    ],
)
def test_documents_of_another_patient_are_refused(document, name):
    with pytest.raises(errors.MultiplePatientsError, match="not about the patient that is named"):
        read_documents(document, patient=name, systems=SYSTEMS)


@pytest.mark.parametrize("document", [b"gene,variant\nKRAS,G12D\n", scan("")])
def test_a_file_with_no_identity_takes_the_name_and_is_marked(document):
    case = read_documents(document, patient="100")

    assert case.patient.id == "100"
    assert "by the caller alone" in messages(case)


def test_the_settings_say_which_system_an_issuers_ids_are_of():
    for image in (
        scan("100"),
        scan("100", IssuerOfPatientID="GENERAL"),
        scan("200", IssuerOfPatientID="Clinic"),
    ):
        assert not read_documents(RECORD, image, systems=SYSTEMS).notes
    # The same digits, but of another system: someone else.
    for image in (scan("200"), scan("100", IssuerOfPatientID="Clinic")):
        assert read_documents(RECORD, image).images
        with pytest.raises(errors.MultiplePatientsError):
            read_documents(RECORD, image, systems=SYSTEMS)


def test_an_export_is_narrowed_to_the_named_patient_and_a_stray_report_is_still_refused():
    def lines(*resources):
        return b"\n".join(map(orjson.dumps, resources))

    theirs = fhir.variant("BRAF", "V600E", subject=fhir.to("Patient/p2"))
    nobodys = fhir.variant("NRAS", "Q61R", subject=None)
    export = lines(fhir.patient("p1"), fhir.patient("p2")), lines(theirs, nobodys, *fhir.COLORECTAL)

    assert [v.gene for v in read_documents(*export, patient="p2").variants] == ["BRAF"]
    assert read_documents(*export, patient="p1").variants == read_documents(RECORD).variants
    assert "1 result(s) that name no known patient" in messages(
        read_documents(*export, patient="p1")
    )
    for documents, name in ((export, ""), (export, "p3"), ((*export, RECORD), "p2")):
        with pytest.raises(errors.MultiplePatientsError):
            read_documents(*documents, patient=name)


@pytest.mark.parametrize(
    ("subject", "same"),
    [
        (fhir.to("Patient?identifier=urn:mrn%7C100"), True),
        (fhir.to("http://a.example/fhir/Patient/p1/_history/3"), True),
        (fhir.to("Patient?identifier=urn:mrn|101"), False),
        (fhir.to("https://b.example/fhir/Patient/p1"), False),
        (fhir.to("Patient/p1") | {"identifier": {"system": MRN, "value": "101"}}, False),
    ],
)
def test_a_subject_in_any_form_is_this_patient_or_is_refused(subject, same):
    entries = [
        RECORD["entry"][0] | {"fullUrl": "https://a.example/fhir/Patient/p1"},
        {"resource": fhir.variant("KRAS", "G12D", subject=subject)},
    ]

    with nullcontext() if same else pytest.raises(errors.MultiplePatientsError):
        assert read_documents(RECORD | {"entry": entries}).variants


def test_an_invalid_subject_loses_only_its_own_resource():
    case = fhir.read(*fhir.COLORECTAL, fhir.observation("2857-1", [], subject="Patient/p1"))

    assert (len(case.variants), "not valid" in messages(case)) == (4, True)
