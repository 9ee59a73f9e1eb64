import gzip
import random
from datetime import datetime

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from oncopinion.intake.archives import MAX_UNPACKED_BYTES
from oncopinion.intake.lab.cohorts import split_variant_list
from oncopinion.knowledge.naming import name_variant
from oncopinion.platform import errors
from oncopinion.v1 import case_pb2 as pb
from tests import fhir
from tests.conftest import SHARED
from tests.fhir import read_documents
from tests.lab import (
    AS_FHIR,
    FORMS,
    LIST,
    delimited,
    record,
    vcf,
    workbook,
)


@pytest.mark.parametrize("form", FORMS)
def test_one_patient_in_any_form_gets_the_same_opinion(client, form):
    expected = client.ask(fhir.bundle(*AS_FHIR))

    found = client.ask(FORMS[form])

    assert found.case.variants == expected.case.variants
    assert found.assessments == expected.assessments


def names(*documents):
    case = read_documents(*documents)
    return [name_variant(v) for v in case.variants if v.status == pb.VARIANT_STATUS_PRESENT]


def test_a_laboratorys_own_list_of_mixed_findings():
    rows = [
        ["Gene", "Alteration", "Copy number", "Result", "Filter"],
        ["KRAS", "G12D", "", "Detected", "PASS"],
        ["BRAF", "V600E", "", "Not detected", ""],
        ["NRAS", "Q61K", "", "No", ""],
        ["EGFR", "L858R", "", "", "weak_evidence"],
        ["ERBB2", "amplification", "14", "", ""],
        ["MYC", "amplification", "4", "", ""],
        ["EML4-ALK", "fusion", "", "", ""],
        ["TERT", "promoter -124C>T", "", "", ""],
        ["Printed on 2 January"],
    ]

    assert names(delimited(rows)) == [
        "KRAS G12D",
        "ERBB2 amplification",
        "MYC low-level gain",
        "EML4::ALK fusion",
        "TERT promoter variant",
    ]


def test_a_gene_that_became_a_date_is_recovered_or_reported():
    rows = [["Gene", "Variant"], [datetime(2026, 9, 9), "R10H"], ["1-Mar", "R20H"]]  # noqa: DTZ001

    case = read_documents(workbook(rows))

    assert [variant.gene for variant in case.variants] == ["SEPTIN9", ""]
    assert "1-Mar" in case.notes[1].message


def test_columns_can_say_that_the_model_does_not_apply(client):
    def reason(title, value):
        table = delimited([["Gene", "Variant", title], ["KRAS", "G12D", value]])
        return client.ask(table).assessments[0].abstention.message

    assert "plasma" in reason("Specimen type", "cfDNA")
    assert "blood cancer" in reason("Diagnosis", "Acute myeloid leukemia")
    assert "plasma" in reason("Sample", "P1_plasma")
    assert "plasma" in str(client.ask(b"Specimen type,Plasma\n\n" + delimited(LIST, ",")))
    assert "plasma" in str(client.ask(FORMS["VEP"], fhir.bundle(fhir.specimen("s", "PLAS"))))


def test_vcf_filters_genotypes_and_alleles():
    missense = "CSQ=T|missense_variant|{}||p.Arg10His||"
    case = read_documents(
        vcf(
            [
                record(missense.format("KRAS"), verdict="germline_risk"),
                record(missense.format("BRAF"), columns=("0/0:80,0", "0/0:90,0")),
                record(missense.format("BRCA2"), columns=("0/1:40,40", "0/1:50,50")),
                record("CSQ=T|intron_variant|ALK||||"),
                record("CSQ=T|upstream_gene_variant|TERT||||66"),
                record("CSQ=T|upstream_gene_variant|TERT||||4000"),
                record(
                    "CSQ=-|frameshift_variant|APC||p.Thr5fs||,AA|frameshift_variant|APC||p.Asn6fs||",
                    "CA",
                    "C,CAA",
                    ("0/0:80,0,0", "0/2:70,0,30"),
                ),
            ]
        )
    )

    assert [(name_variant(v), v.origin, v.vaf) for v in case.variants] == [
        ("BRCA2 R10H", pb.VARIANT_ORIGIN_GERMLINE, 0.5),
        ("TERT promoter variant", pb.VARIANT_ORIGIN_SOMATIC, 0.4),
        ("APC N6fs", pb.VARIANT_ORIGIN_SOMATIC, 0.3),
    ]
    assert len(case.notes) == 3


def test_a_tumor_only_vcf_does_not_claim_to_be_somatic():
    only = record("SOMATIC;CSQ=T|missense_variant|KRAS||p.Gly12Asp||", columns=["0/1:60,40"])

    (found,) = read_documents(vcf([only], samples=["S1"])).variants

    assert found.origin == pb.VARIANT_ORIGIN_NOT_STATED


GENES = ["ERBB2", "MYC", "KRAS", "PTEN", "CDKN2A"]


@pytest.mark.parametrize(
    ("titles", "values"),
    [
        (["Hugo_Symbol", "GISTIC"], [2, 1, 0, -1, -2]),
        (["gene", "Copy Number"], [19, 3.1, 2.1, 1, 0.1]),
    ],
)
def test_gene_level_copy_number_as_calls_or_counts(titles, values):
    table = delimited([titles, *zip(GENES, values, strict=True)])

    assert names(table) == [
        "ERBB2 amplification",
        "MYC low-level gain",
        "PTEN shallow loss",
        "CDKN2A deep deletion",
    ]
    assert read_documents(table).studied[0].genes == GENES


def of_sample(name):
    return delimited([["Gene", "Variant", "Sample"], ["KRAS", "G12D", name]])


@pytest.mark.parametrize(
    ("documents", "error", "cause"),
    [
        ([of_sample("A"), of_sample("B")], errors.MultiplePatientsError, "different samples"),
        ([of_sample("A") + b"TP53\tR175H\tB"], errors.MultiplePatientsError, "batch"),
        ([vcf([], samples=["A", "B"])], errors.MultiplePatientsError, "tumor_sample"),
        ([vcf([], key="OTHER")], errors.UnsupportedDocumentError, "run VEP"),
        ([vcf([["1", 100, "."]])], errors.MalformedDocumentError, "line 4"),
        ([b"gene,variant,vaf\nKRAS,G12D,0,35"], errors.MalformedDocumentError, "line 2"),
        ([b'gene,variant\nKRAS,"G12D\nTP53,R175H'], errors.MalformedDocumentError, "quote"),
        ([b"gene,cn\nMYC,0.1\nKRAS,-0.2"], errors.UnsupportedDocumentError, "ratios"),
        ([b"gene,comment\nMYC,fine"], errors.UnsupportedDocumentError, "no column"),
        ([gzip.compress(b"gene" * 99)[:-12]], errors.MalformedDocumentError, "gzip"),
        ([FORMS["xlsx"][:-30]], errors.MalformedDocumentError, "xlsx"),
        ([b"Hugo_Symbol,Mutated\nKRAS,1\nTP53,2"], errors.UnsupportedDocumentError, "no column"),
        ([b"Gene,CN\nERBB2,2\nMET,0\nPTEN,0"], errors.UnsupportedDocumentError, "GISTIC"),
        ([b"gene,variant,vaf\nKRAS,G12D,0.3\nBRAF,V6"], errors.MalformedDocumentError, "middle"),
        ([b"Case,Gene,Variant\nA,KRAS,G12D\nB,APC,R876*"], errors.MultiplePatientsError, "batch"),
        ([workbook(P1=LIST, P2=LIST)], errors.MultiplePatientsError, "sheets"),
        (
            [b"Patient ID: p2\n" + FORMS["TSV"], fhir.bundle()],
            errors.MultiplePatientsError,
            "different",
        ),
        ([b"Dear colleague"], errors.UnsupportedDocumentError, "not FHIR, DICOM"),
    ],
)
def test_a_refusal_names_its_cause(documents, error, cause):
    with pytest.raises(error, match=cause):
        read_documents(*documents)


def test_a_file_that_unpacks_past_the_limit_is_refused():
    with pytest.raises(errors.TooLargeError):
        read_documents(gzip.compress(bytes(1 << 20)) * ((MAX_UNPACKED_BYTES >> 20) + 1))


@given(st.sampled_from(sorted(FORMS)), st.integers(0, 1 << 30))
@settings(max_examples=1500)
def test_a_damaged_file_gives_a_case_or_a_typed_error(form, seed):
    draw, content = random.Random(seed), bytearray(FORMS[form])
    for _ in range(draw.randint(1, 4)):
        start = draw.randrange(len(content))
        junk = draw.choice([b"", b"\t", b"\n", b'"', b",", b"|", b"\0", b"-1", b"1e999", b"\xff"])
        content[start : start + draw.randint(0, 6)] = junk

    try:
        case = read_documents(bytes(content))
    except errors.InputError:
        return
    assert all(0 <= variant.vaf <= 1 for variant in case.variants)


REFUSED = {
    "vcf/tcga_": "run VEP",
    "vcf/mutect": "run VEP",
    "vcf/strelka": "run VEP",
    "maf/tcga_laml": "batch",
    "cna/TCGA": "segment",
    "cna/allele": "segment",
    "cna/laml": "segment",
}


@pytest.mark.shared
def test_real_laboratory_files_are_read_or_refused_with_the_true_cause():
    read = {}
    for path in (SHARED / "omics" / "lab_files").glob("???/*"):
        name = f"{path.parent.name}/{path.name}"
        if cause := next(
            (cause for start, cause in REFUSED.items() if name.startswith(start)), None
        ):
            with pytest.raises(errors.InputError, match=cause):
                read_documents(path.read_bytes())
        else:
            read[name] = names(path.read_bytes())

    assert len(read) == 6
    for name in ("brca_tpm.tsv.gz", "salmon.quant.genes.sf.gz"):
        levels = read_documents(
            (SHARED / "omics" / "lab_files" / "rna" / name).read_bytes()
        ).expression
        assert (levels.unit, len(levels.genes) > 15_000) == (pb.EXPRESSION_UNIT_TPM, True)
        assert 800_000 < sum(levels.values) < 1_000_100
    assert {"TP53 R175H", "BRCA2 E1593*"} <= set(read["vcf/hcc1395.vep.grch38.vcf.gz"])
    assert read["maf/vcf2maf_output.grch38.maf"][0] == "RUNX1 L429R"


@pytest.mark.parametrize(
    "row",
    [
        *(f"BRAF,V600E,,{result}," for result in ("ND", "WT", "0", "-", "Pending", "Below LOD")),
        "BRAF,V600E,,,0",
        "BRAF,V600E negative,,,",
        "ALK,Negative,Fusion,,",
        "MET,None,Amplification,,",
        "MET,Not tested,Amplification,,",
    ],
)
def test_a_row_that_is_not_plainly_positive_is_no_finding(row):
    table = f"Gene,Variant,Type,Result,VAF\nKRAS,G12D,,Yes,0.3\n{row}\n"

    assert names(table.encode()) == ["KRAS G12D"]


def test_headings_and_sheet_names_say_what_their_rows_are():
    header = ["Gene", "Variant", "VAF"]
    parts = {
        "Somatic": [header, ["KRAS", "G12D", 0.3]],
        "Germline findings": [header, ["BRCA2", "S1982fs", 0.5]],
        "Not detected": [header, ["BRAF", "V600E", ""]],
        "Copy number": [["Gene", "Type", "Copies"], ["ERBB2", "gain", 14]],
    }
    as_text = delimited([row for title, rows in parts.items() for row in ([title], *rows)])

    for document in (as_text, workbook(**parts, Genes=[["Gene", "Transcript"], ["KRAS", "x"]])):
        assert names(document) == ["KRAS G12D", "BRCA2 S1982fs", "ERBB2 amplification"]
        assert read_documents(document).variants[1].origin == pb.VARIANT_ORIGIN_GERMLINE


def test_a_cohorts_unit_of_allele_fraction_holds_for_each_sample(tmp_path):
    (tmp_path / "all.csv").write_text("Sample,Gene,Variant,VAF\nA,KRAS,G12D,35\nB,BRAF,V600E,0.8")

    documents = split_variant_list(tmp_path / "all.csv")["B"]

    assert read_documents(*documents).variants[0].vaf == 0.008


@pytest.mark.parametrize(
    ("documents", "cause"),
    [
        ([b"# Specimen type: plasma\n" + FORMS["TSV"]], "plasma"),
        ([b"Liquid biopsy ctDNA report\n" + FORMS["TSV"]], "plasma"),
        (
            [FORMS["TSV"], fhir.bundle(fhir.resource("ServiceRequest", code={"text": "ctDNA"}))],
            "plasma",
        ),
        (
            [
                FORMS["TSV"],
                fhir.bundle(fhir.report([], conclusionCode=[{"text": "Myeloid leukemia"}])),
            ],
            "blood cancer",
        ),
    ],
)
def test_a_title_or_an_accompanying_order_can_rule_the_model_out(client, documents, cause):
    assert cause in client.ask(*documents).assessments[0].abstention.message


def test_findings_in_fhir_and_in_a_file_are_pooled_only_for_one_named_specimen():
    reported = fhir.bundle(fhir.variant("EGFR", "L858R"), fhir.specimen("S1", "TUMOR"))

    assert names(reported, of_sample("S1")) == ["EGFR L858R", "KRAS G12D"]
    for other in (of_sample("S2"), FORMS["TSV"]):
        with pytest.raises(errors.InputError, match="one specimen"):
            read_documents(reported, other)


def test_no_gene_is_normal_beside_a_record_that_was_not_annotated():
    annotated, exome = record("CSQ=T|missense_variant|KRAS||p.Gly12Asp||"), pb.Assay(name="exome")

    assert read_documents(vcf([annotated]), assay=exome).studied
    assert not read_documents(vcf([annotated, record("DP=30")]), assay=exome).studied
