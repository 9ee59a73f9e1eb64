"""Patient, diagnosis and coverage."""

import orjson
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from oncopinion.platform import errors
from oncopinion.platform.sections import AssaySettings
from oncopinion.v1 import case_pb2 as pb
from tests import fhir
from tests.conftest import EXAMPLE
from tests.fhir import bundle, coded, patient, read, read_documents, report, specimen, to, variant

KRAS = variant("KRAS", "G12D", id="kras")


def mrn(value):
    return [{"system": "urn:mrn", "value": value}]


@pytest.mark.parametrize(
    ("documents", "error"),
    [
        ([], errors.EmptyDocumentError),
        ([b" \n"], errors.EmptyDocumentError),
        ([b'{"resourceType": "Bund'], errors.MalformedDocumentError),
        ([b"[" * 100_000], errors.TooLargeError),
        ([{"resourceType": "Bundle", "entry": "none"}], errors.MalformedDocumentError),
        ([b"[1, 2]"], errors.UnsupportedDocumentError),
        ([b"<Bundle/>"], errors.UnsupportedDocumentError),
        ([{"resourceType": "Bundle"}], errors.NoPatientDataError),
        ([{"resourceType": "Organization"}], errors.NoPatientDataError),
    ],
)
def test_unusable_documents_get_a_typed_error(documents, error):
    with pytest.raises(error):
        read_documents(*documents)


@pytest.mark.parametrize(
    "documents",
    [
        [bundle(patient("a"), patient("b"))],
        [bundle(KRAS, variant("TP53", "R175H", subject=to("Patient/p2")))],
        [KRAS, variant("TP53", "R175H", subject=to("Patient/p2"))],
        [bundle(KRAS, identifier=mrn("1")), bundle(KRAS, identifier=mrn("2"))],
        [bundle(KRAS, birthDate="1960-01-01"), bundle(KRAS, birthDate="1960-05-01")],
        [bundle(KRAS, gender="male"), bundle(KRAS, gender="female")],
        [{"resourceType": "Patient"}, {"resourceType": "Patient"}],
        [bundle(KRAS, name=[{"family": "Smith", "given": [given]}]) for given in ("Ann", "Beth")],
        [
            bundle() | {"entry": [{"fullUrl": f"https://{host}/Patient/p1", "resource": patient()}]}
            for host in ("a.example", "b.example")
        ],
    ],
)
def test_two_patients_are_never_one_case(documents):
    with pytest.raises(errors.MultiplePatientsError):
        read_documents(*documents)


def test_one_patient_under_two_ids_is_joined_by_identifier():
    case = read_documents(
        bundle(KRAS, identifier=mrn("7")),
        bundle(
            patient("lab-9", identifier=mrn("7"), gender="female"),
            variant("TP53", "R175H", subject=to("https://lab.example/Patient/lab-9/_history/2")),
        ),
    )

    assert (len(case.variants), case.patient.sex) == (2, pb.SEX_FEMALE)


def test_sex_at_birth_comes_before_gender():
    birth_sex = {
        "url": "http://hl7.org/fhir/us/core/StructureDefinition/us-core-birthsex",
        "valueCode": "M",
    }

    assert read(patient(gender="female", extension=[birth_sex])).patient.sex == pb.SEX_MALE


def test_a_byte_order_mark_changes_nothing():
    content = EXAMPLE.read_bytes()

    assert read_documents(b"\xef\xbb\xbf" + content) == read_documents(content)


def test_diagnoses_come_from_the_order_the_specimen_and_conditions():
    refuted = coded("http://terminology.hl7.org/CodeSystem/condition-ver-status", "refuted")
    reasons = [coded(fhir.ICD_10, "C34.9"), coded(fhir.ICD_O, "8041/3")]
    case = read(
        KRAS,
        report(["kras"], ["s"], basedOn=[to("ServiceRequest/o")]),
        fhir.resource("ServiceRequest", id="o", reasonCode=reasons),
        specimen("s", "TUMOR", collection={"bodySite": coded(fhir.ICD_10, "C16.0")}),
        fhir.condition(coded(fhir.ONCOTREE, "PRAD")),
        fhir.condition(coded(fhir.ICD_10, "C91.1"), verificationStatus=refuted),
    )

    assert [(d.source, *d.cancer_types) for d in case.diagnoses] == [
        (pb.DIAGNOSIS_SOURCE_ORDER, "Small Cell Lung Cancer"),
        (pb.DIAGNOSIS_SOURCE_SPECIMEN, "Esophagogastric Cancer"),
        (pb.DIAGNOSIS_SOURCE_CONDITION, "Prostate Cancer"),
    ]


def test_the_site_of_a_biopsy_is_not_a_diagnosis():
    liver = {"bodySite": coded(fhir.ICD_O, "C22.0")}

    assert not read(KRAS, specimen("s", "TUMOR", collection=liver)).diagnoses


ASSAYS = {
    "Solid": AssaySettings(
        genes=["KRAS", "HER2"], change_types=["copy_number"], order_codes=["urn:lab|X1"]
    )
}
ORDER = fhir.resource("ServiceRequest", code=coded("urn:lab", "X1"))


def test_an_order_code_gives_the_sites_assay():
    (studied,) = read(KRAS, ORDER, assays=ASSAYS).studied

    assert studied == pb.StudiedRegion(
        genes=["KRAS", "ERBB2"], change_types=[pb.CHANGE_TYPE_COPY_NUMBER], assay="Solid"
    )


def test_the_documents_win_over_the_request_and_the_request_over_the_order():
    exome = pb.Assay(name="Exome")

    assert read(KRAS, ORDER, assay=exome, assays=ASSAYS).studied[0].exome
    assert [r.genes for r in read(KRAS, fhir.region(["KRAS"]), assay=exome).studied] == [["KRAS"]]


def test_an_unknown_assay_is_refused_with_the_known_ones():
    with pytest.raises(errors.UnknownAssayError, match="exome, solid"):
        read(KRAS, assay=pb.Assay(name="other"), assays=ASSAYS)


@pytest.mark.parametrize(
    "lost",
    [
        variant("NO-SUCH-GENE", "V600E"),
        variant("BRAF", "V600E") | {"component": [7]},
        variant("BRAF", "V600E") | {"code": "69548-6"},
    ],
)
def test_no_gene_is_taken_as_normal_when_a_variant_was_lost(lost):
    case = read(KRAS, lost, fhir.region(["KRAS", "BRAF"]))

    assert case.variants[0].gene == "KRAS"
    assert not case.studied


def _places(node, path=()):
    children = enumerate(node) if isinstance(node, list) else getattr(node, "items", tuple)()
    for key, child in children:
        yield (*path, key)
        yield from _places(child, (*path, key))


RICH = orjson.loads(EXAMPLE.read_bytes())
RICH["entry"] += [
    {"resource": entry | {"subject": to("Patient/synthetic-1")}}
    for entry in (ORDER, fhir.region(["KRAS"], effectiveDateTime="2020"))
]
JUNK = [None, True, -1, 1e300, "", "x", "#", [], [[]], [None], {}, {"a": 1}, [{"a": {}}]]


@given(st.sampled_from(list(_places(RICH))), st.sampled_from(JUNK))
@settings(max_examples=1500)
def test_any_element_of_the_wrong_shape_gives_a_case_or_a_typed_error(path, junk):
    document = node = orjson.loads(orjson.dumps(RICH))
    for key in path[:-1]:
        node = node[key]
    node[path[-1]] = junk

    try:
        case = read_documents(document)
    except errors.InputError:
        return
    assert len(case.variants) <= 8


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b'{"resourceType":"Basic"}\n' * 500_001 + b"not JSON", "500,000 resources"),
        (b"gene,variant\n" + b"a,b,c\n" * 1_100_000, "1,048,576 rows"),
    ],
    ids=["FHIR", "table"],
)
def test_too_many_entries_are_refused_before_any_is_read(content, cause):
    with pytest.raises(errors.TooLargeError, match=cause):
        fhir.read_documents(content)
