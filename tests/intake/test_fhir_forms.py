"""XML, other releases, and documents that have a history."""

import orjson
import pytest
from fhir.resources.R4B.bundle import Bundle as FhirBundle
from hypothesis import given
from hypothesis import strategies as st

from oncopinion.platform import errors
from oncopinion.v1 import case_pb2 as pb
from tests import fhir
from tests.conftest import EXAMPLE
from tests.dicom import messages
from tests.fhir import bundle, read, read_documents, report, variant

XML = FhirBundle.model_validate_json(EXAMPLE.read_bytes()).model_dump_xml()


def changes(case):
    return [f"{v.gene} {v.protein_change}" for v in case.variants]


def test_xml_gives_the_case_of_the_json():
    assert read_documents(XML) == read_documents(EXAMPLE.read_bytes())


def test_xml_with_a_prefix_a_narrative_and_a_primitive_that_has_no_value():
    case = read_documents(
        b"""\xef\xbb\xbf<?xml version="1.0"?><!-- exported -->
        <f:Patient xmlns:f="http://hl7.org/fhir"><f:id value="p"/>
        <f:text><div xmlns="http://www.w3.org/1999/xhtml"><f:gender value="male"/></div></f:text>
        <f:gender value="female"/>
        <f:birthDate><f:extension url="masked"><f:valueCode value="x"/></f:extension></f:birthDate>
        </f:Patient>"""
    )

    assert (case.patient.id, case.patient.sex) == ("p", pb.SEX_FEMALE)


@pytest.mark.parametrize("entity", ['"expanded"', 'SYSTEM "file:{path}"'])
def test_no_entity_is_expanded(entity, tmp_path):
    (tmp_path / "secret").write_text("expanded")
    declared = f"<!DOCTYPE p [<!ENTITY e {entity.format(path=tmp_path / 'secret')}>]>"

    with pytest.raises(errors.MalformedDocumentError, match="DTD"):
        read_documents(f'{declared}<Patient xmlns="http://hl7.org/fhir">&e;</Patient>'.encode())


@pytest.mark.parametrize(
    "content",
    [
        b'<Patient xmlns="http://hl7.org/fhir">' + b"<extension>" * 2000,
        b'{"resourceType": "Patient", "extension": ' + b"[" * 2000 + b"]" * 2000 + b"}",
    ],
)
def test_nesting_past_the_limit_is_refused(content):
    with pytest.raises(errors.TooLargeError, match="nested over 1024"):
        read_documents(content)


@given(st.integers(60, len(XML) - 12))
def test_xml_that_is_cut_short_is_refused(length):
    with pytest.raises(errors.InputError):
        read_documents(XML[:length])


@pytest.mark.parametrize(
    ("resources", "release"),
    [
        ([fhir.patient(name=[{"family": ["Doe"]}])], "DSTU2"),
        ([fhir.resource("DiagnosticOrder"), *fhir.COLORECTAL], "DSTU2"),
        ([variant("KRAS", "G12D", context=fhir.to("Encounter/1"))] * 3, "STU3"),
        ([fhir.resource("GenomicStudy"), *fhir.COLORECTAL], "R5"),
        ([fhir.resource("ServiceRequest", code={"concept": {"text": "ctDNA"}})] * 2, "R5"),
    ],
)
def test_another_release_is_named(resources, release):
    with pytest.raises(errors.UnsupportedDocumentError, match=f"is FHIR {release}"):
        read(*resources)


def test_one_resource_of_an_old_shape_does_not_sink_the_bundle():
    old = fhir.condition(fhir.coded(fhir.ICD_10, "C18.7"), clinicalStatus="active")

    case = read(old, *fhir.COLORECTAL)

    assert len(case.variants) == 4
    assert "not valid FHIR R4" in messages(case)


def test_the_extensions_of_the_core_specification_give_a_variant():
    def extension(name, **value):
        return {
            "url": f"http://hl7.org/fhir/StructureDefinition/observation-genetics{name}"
        } | value

    change = [{"url": "Name", "valueCodeableConcept": {"text": "p.Leu858Arg"}}]
    extensions = [
        extension("Gene", valueCodeableConcept=fhir.coded(fhir.HGNC, "3236")),
        extension("AminoAcidChange", extension=change),
    ]
    positive = {"extension": extensions, "valueCodeableConcept": {"text": "positive"}}

    assert changes(read(fhir.observation("55233-1", [], **positive))) == ["EGFR L858R"]
    assert changes(read(fhir.observation("18474-7", [], **positive))) == []


@pytest.mark.parametrize(
    "metas",
    [
        ({"versionId": "9"}, {"versionId": "10"}),
        ({"versionId": "1", "source": "#abc"}, {"versionId": "2", "source": "#def"}),
        ({"lastUpdated": "2024-01-01T12:00:00+02:00"}, {"lastUpdated": "2024-01-01T11:00:00Z"}),
    ],
)
@pytest.mark.parametrize("order", [1, -1])
def test_only_the_latest_version_of_a_result_counts(metas, order):
    old = variant("KRAS", "G12D", id="v", meta=metas[0])
    new = variant("KRAS", "G12V", id="v", meta=metas[1], status="corrected")

    case = read(*[old, new][::order], report(["v"]))

    assert changes(case) == ["KRAS G12V"]
    assert "superseded" in messages(case)


def test_two_documents_that_use_one_id_for_different_genes_are_not_versions():
    first, second = (
        bundle(variant(gene, change, id="1", meta={"versionId": version}))
        for gene, change, version in (("KRAS", "G12D", "1"), ("TP53", "R175H", "2"))
    )
    corrected = bundle(variant("KRAS", "G12V", id="1", meta={"versionId": "2"}))

    assert changes(read_documents(first, second)) == ["KRAS G12D", "TP53 R175H"]
    assert changes(read_documents(first, corrected)) == ["KRAS G12V"]


def test_two_servers_results_with_one_id_both_count():
    first = variant("KRAS", "G12D", id="1", meta={"versionId": "1", "source": "urn:a"})
    second = variant("TP53", "R175H", id="1", meta={"versionId": "2", "source": "urn:b"})

    assert len(read(first, second).variants) == 2


NUMBER = {"identifier": [{"system": "urn:lab", "value": "R-1"}]}
REPLACES = {
    "url": "http://hl7.org/fhir/StructureDefinition/diagnosticReport-replaces",
    "valueReference": fhir.to("DiagnosticReport/old"),
}


@pytest.mark.parametrize(
    ("old", "new", "superseded"),
    [
        (NUMBER, NUMBER | {"status": "corrected"}, True),
        (NUMBER | {"status": "preliminary"}, NUMBER, True),
        ({}, {"extension": [REPLACES]}, True),
        ({"meta": {"versionId": "1"}}, {"id": "old", "meta": {"versionId": "2"}}, True),
        (NUMBER, NUMBER | {"status": "appended"}, False),
        ({}, {"status": "corrected"}, False),
        (
            NUMBER | {"status": "appended", "issued": "2024-03-01"},
            NUMBER | {"status": "corrected", "issued": "2024-01-01"},
            False,
        ),
    ],
)
def test_a_finding_that_a_later_issue_of_its_report_dropped_does_not_count(old, new, superseded):
    findings = variant("KRAS", "G12D", id="kept"), variant("BRAF", "V600E", id="dropped")
    reports = report(["kept", "dropped"], id="old", **old), report(["kept"], **{"id": "new"} | new)

    assert changes(read(*findings, *reports)) == ["KRAS G12D", "BRAF V600E"][: 2 - superseded]


def test_a_result_with_a_modifier_extension_is_not_used():
    case = read(variant("KRAS", "G12D", modifierExtension=[{"url": "urn:ruled-out"}]))

    assert (changes(case), "modifier" in messages(case)) == ([], True)


def test_no_gene_is_normal_if_a_result_of_the_report_was_not_sent():
    sent = variant("KRAS", "G12D", id="a"), fhir.region(["KRAS", "BRAF"])

    assert read(*sent, report(["a"])).studied
    case = read(*sent, report(["a", "b"]))
    assert not case.studied
    assert "1 of its results are not among" in messages(case)


def expression(unit="{TPM}", **levels):
    components = [
        {"code": fhir.coded(fhir.HGNC, gene), "valueQuantity": {"value": level, "code": unit}}
        for gene, level in levels.items()
    ]
    code = fhir.coded("urn:oncopinion:codes", "gene-expression")
    return fhir.resource("Observation", status="final", code=code, component=components)


@pytest.mark.parametrize(
    "table",
    [
        b"gene,TPM\nESR1,210.5\nERBB2,33\n",
        b"Expression\n\nSymbol;Reads;tpm\nerbb2;7;33\nesr1;900;210,5\n",
        b"Name\tLength\tTPM\tNumReads\nENSG00000091831.24\t1\t210.5\t9\nENSG00000141736\t1\t33\t7\n",
    ],
)
def test_expression_is_the_same_from_fhir_and_from_a_table(table):
    expected = pb.Expression(
        unit="EXPRESSION_UNIT_TPM", genes=["ERBB2", "ESR1"], values=[33, 210.5]
    )

    assert read_documents(table).expression == expected
    assert read(expression(ESR1=210.5), expression(**{"HGNC:3430": 33})).expression == expected


def test_expression_that_is_not_linear_or_has_no_unit_is_not_taken():
    for table in (
        b"gene,TPM\nESR1,-1.2\n",
        b"gene,log2 TPM\nESR1,4\n",
        b"gene,expression\nESR1,4\n",
    ):
        with pytest.raises(errors.UnsupportedDocumentError, match="logarithms"):
            read_documents(table)
    for observations in ([expression("1", ESR1=3)], [expression(ESR1=3), expression(ESR1=4)]):
        case = read(*observations)
        assert (case.HasField("expression"), "gene expression" in messages(case)) == (False, True)


def test_ndjson_gives_the_bundles_case():
    lines = [orjson.dumps(entry["resource"]) for entry in bundle(*fhir.COLORECTAL)["entry"]]

    assert read_documents(b"\r\n".join(lines)) == read(*fhir.COLORECTAL)


KRAS = variant("KRAS", "G12D", id="a", issued="2024-01-01", **NUMBER)
RETRACTED = {"status": "entered-in-error", "issued": "2024-02-01"}
DELETION = {"request": {"method": "DELETE", "url": "Observation/a/_history/2"}}


@pytest.mark.parametrize(
    "document",
    [
        bundle(KRAS, fhir.observation("x", [], hasMember=[fhir.to("Observation/a")], **RETRACTED)),
        bundle(
            KRAS,
            report(["a"], id="1", issued="2024-01-01", **NUMBER),
            report([], id="2", **NUMBER | RETRACTED),
        ),
        bundle(KRAS, variant("KRAS", "G12V", id="b", status="corrected", **NUMBER)),
        bundle(KRAS | {"focus": [fhir.to("RelatedPerson/mother")]}),
        {"resourceType": "Bundle", "type": "history", "entry": [DELETION, {"resource": KRAS}]},
    ],
)
def test_other_ways_in_which_a_result_is_not_the_patients_finding(document):
    case = read_documents(document)

    assert "KRAS G12D" not in changes(case)
    assert [note.source for note in case.notes] == ["Observation/a"]


@pytest.mark.parametrize("other", [("TP53", "R175H"), ("KRAS", "Q61H")])
def test_a_corrected_result_does_not_replace_others_with_its_accession_number(other):
    assert len(read(KRAS, variant(*other, status="corrected", **NUMBER)).variants) == 2


def test_a_retracted_report_leaves_its_replacement_of_the_same_day():
    issues = [
        report(["a"], id=s, status=s, issued="2024-01-01", **NUMBER)
        for s in ("entered-in-error", "final")
    ]

    assert changes(read(KRAS, *issues)) == ["KRAS G12D"]


def test_a_focus_on_the_patient_under_another_name_is_no_other_person():
    finding = KRAS | {"subject": fhir.to("urn:uuid:1"), "focus": [fhir.to("Patient/p1")]}
    entries = [{"fullUrl": "urn:uuid:1", "resource": fhir.patient()}, {"resource": finding}]

    assert changes(read_documents({"resourceType": "Bundle", "entry": entries})) == ["KRAS G12D"]


def test_a_member_that_was_not_sent_leaves_no_gene_normal():
    panel = fhir.observation(
        "x", [], hasMember=[fhir.to("Observation/a"), fhir.to("Observation/b")]
    )

    assert not read(KRAS, panel, fhir.region(["KRAS", "BRAF"])).studied


@pytest.mark.parametrize(
    "table",
    [
        b"Gene,AA,Read count,VAF\nKRAS,G12D,300,0.3\n",
        b"gene\treads\nESR1\t1,234\n",
        b"gene,tissue,TPM\nESR1,tumor,100\nESR1,normal,5\n",
        b"gene,TPM,TPM\nESR1,100,5\n",
        b"# values are log2(TPM+1)\ngene,TPM\nESR1,7\n",
    ],
)
def test_a_table_that_may_not_be_one_samples_expression_is_refused(table):
    with pytest.raises(errors.UnsupportedDocumentError):
        read_documents(table)
