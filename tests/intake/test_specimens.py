import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from oncopinion.v1 import case_pb2 as pb
from tests import fhir
from tests.fhir import coded, observation, read, report, specimen, to, variant

KRAS = variant("KRAS", "G12D", id="kras")


def of(name):
    return {"specimen": to(f"Specimen/{name}")}


@pytest.mark.parametrize(
    ("resources", "kind"),
    [
        ([specimen("t", "TUMOR"), specimen("n", "BLD"), report(["kras"], ["n", "t"])], "TUMOR"),
        ([specimen("s", "PLAS"), specimen("n", "BLD"), report(["kras"], ["n", "s"])], "PLASMA"),
        ([specimen("s", "PLAS")], "PLASMA"),
        ([specimen("s", "PLAS"), observation("94076-7", [], **of("s"))], "PLASMA"),
        ([specimen("s", "PLAS"), report([], ["s"])], "PLASMA"),
        (
            [
                *(specimen("s", "PLAS"), specimen("t", "TUMOR")),
                observation("1-1", [], hasMember=[to("Observation/kras")], **of("s")),
            ],
            "PLASMA",
        ),
        ([fhir.resource("ServiceRequest", code={"text": "Liquid CDx"})], "PLASMA"),
        ([report(["kras"], code={"text": "Myeloid panel, bone marrow"})], "BONE_MARROW"),
        ([report(["kras"], code={"text": "Gene analysis in Blood or Tissue"})], "TUMOR"),
        ([specimen("s", "TISS", collection={"bodySite": {"text": "Bone marrow"}})], "BONE_MARROW"),
        ([specimen("s", {"text": "Adjacent benign tissue"})], "NORMAL"),
        ([specimen("s", {"text": "Tumor tissue with matched normal blood"})], "TUMOR"),
        (
            [
                specimen("cbc", "BLD"),
                fhir.resource("ServiceRequest", specimen=[to("Specimen/cbc")]),
            ],
            "UNSPECIFIED",
        ),
        ([specimen("s", coded(fhir.SNOMED, "119361006")), report(["kras"], ["s"])], "PLASMA"),
        ([specimen("s", coded(fhir.SPECIMEN_TYPES, "TISS", "Normal tissue"))], "NORMAL"),
        ([specimen("s", {"text": "Tumor-normal FFPE"})], "TUMOR"),
        ([specimen("s", coded(fhir.SPECIMEN_TYPES, "TUMOR", "Tumor with matched blood"))], "TUMOR"),
        ([report(["kras"], code={"text": "Liquid biopsy panel"})], "PLASMA"),
        ([report(["kras"], ["gone"], code={"text": "ctDNA panel"})], "PLASMA"),
        (
            [
                specimen("p", "PLAS"),
                specimen("dna", {"text": "DNA"}, parent=[to("Specimen/p")]),
                report(["kras"], ["dna"]),
            ],
            "PLASMA",
        ),
        (
            [specimen("cbc", "BLD"), fhir.observation("718-7", [], specimen=to("Specimen/cbc"))],
            "UNSPECIFIED",
        ),
    ],
)
def test_the_specimen_behind_the_findings(resources, kind):
    assert pb.SpecimenKind.Name(read(KRAS, *resources).specimen.kind) == f"SPECIMEN_KIND_{kind}"


@given(st.randoms())
@settings(max_examples=20)
def test_of_several_specimens_the_latest_tumor_is_used_whatever_the_order(random):
    resources = [
        specimen("old", "TUMOR", "2020-01-01"),
        specimen("new", "TUMOR", "2024-01-01"),
        specimen("plasma", "PLAS", "2025-01-01"),
        variant("PIK3CA", "H1047R", specimen=to("Specimen/old")),
        variant("KRAS", "G12C", specimen=to("Specimen/new")),
        variant("DNMT3A", "R882H", specimen=to("Specimen/plasma")),
        fhir.region(["PIK3CA", "KRAS"], specimen=to("Specimen/old")),
    ]
    random.shuffle(resources)

    case = read(*resources)

    assert ([v.gene for v in case.variants], case.specimen.id) == (["KRAS"], "new")
    assert not case.studied
    assert {"Specimen/old", "Specimen/plasma"} <= {note.source for note in case.notes}


def fusion(**elements):
    return variant("EML4", None, (fhir.GENE, "ALK"), id="alk", **elements)


def genes(*resources):
    return {found.gene for found in read(*resources).variants}


ACCESSION = {"accessionIdentifier": {"value": "S26-1"}}


@pytest.mark.parametrize(
    "resources",
    [
        [specimen("dna", "TISS"), specimen("rna", "TISS"), report(["kras", "alk"], ["dna", "rna"])],
        [specimen("dna", "TISS", **ACCESSION), specimen("rna", "TISS", **ACCESSION)],
        [specimen("dna", "TISS", "2026-01-05"), specimen("rna", "TISS", "2026-01-05")],
    ],
)
def test_dna_and_rna_of_one_biopsy_are_one_case(resources):
    assert genes(KRAS | of("dna"), fusion(**of("rna")), *resources) == {"KRAS", "EML4"}


@pytest.mark.parametrize(
    ("earlier", "expected"), [("2015", {"EML4"}), ("2024-01-02", {"KRAS", "EML4"})]
)
def test_reports_are_pooled_only_within_one_work_up(earlier, expected):
    later = {"effectiveDateTime": "2024-01-20"}
    reports = report(["kras"], effectiveDateTime=earlier), report(["alk"], **later)

    assert genes(KRAS, fusion(), specimen("s", "TUMOR"), *reports) == expected
    assert genes(KRAS | {"effectiveDateTime": earlier}, fusion(**later)) == expected


def test_a_later_negative_test_does_not_displace_the_findings():
    negative = variant("BRAF", "V600E", valueCodeableConcept=fhir.ABSENT, **of("later"))
    specimens = specimen("first", "TUMOR", "2024-01-01"), specimen("later", "TUMOR", "2024-02-01")

    assert genes(KRAS | of("first"), negative, *specimens) == {"KRAS"}


def test_a_region_keeps_to_the_only_specimen_though_the_variants_name_none():
    kinds = fhir.CHANGE_TYPE, "SNV, indel, CNV and fusion"

    (studied,) = read(KRAS, specimen("s", "TUMOR"), fhir.region(["KRAS"], kinds, **of("s"))).studied

    assert len(studied.change_types) == 3
