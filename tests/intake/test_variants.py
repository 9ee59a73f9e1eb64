import pytest

from oncopinion.v1 import case_pb2 as pb
from tests import fhir
from tests.fhir import CHANGE_TYPE, CODING, GAIN, GENE, LOSS, NAME, SO, coded, read, variant


def only(*resources):
    (found,) = read(*resources).variants
    return found


@pytest.mark.parametrize(
    "gene",
    [
        coded(fhir.HGNC, "HGNC:3430"),
        coded(fhir.HGNC + "/geneId", "3430"),
        coded(fhir.HGNC, "HGNC:3430", "KRAS"),
        coded("http://www.ncbi.nlm.nih.gov/gene", "2064"),
        coded("urn:lab", "17", "erbb2"),
        "HER2",
    ],
)
def test_a_gene_is_found_by_code_before_display(gene):
    assert only(variant(gene, "p.S310F")).gene == "ERBB2"


@pytest.mark.parametrize(
    ("direction", "copies", "more", "kind", "level"),
    [
        (GAIN, 6, [], "GAIN", "AMPLIFICATION"),
        (GAIN, 5.9, [], "GAIN", "GAIN"),
        (GAIN, None, [], "GAIN", "NOT_STATED"),
        (GAIN, {"value": 20, "comparator": ">"}, [], "GAIN", "AMPLIFICATION"),
        (GAIN, {"low": {"value": 4}, "high": {"value": 8}}, [], "GAIN", "NOT_STATED"),
        (GAIN, None, [(NAME, "MYC amplification")], "GAIN", "AMPLIFICATION"),
        (GAIN, None, [(NAME, "MYC amplification - equivocal")], "GAIN", "GAIN"),
        (GAIN, 1, [], "GAIN", "NOT_STATED"),
        (coded(SO, "SO:0001880"), None, [], "GAIN", "AMPLIFICATION"),
        ("Amplification", 4, [], "GAIN", "GAIN"),
        (LOSS, 0, [], "LOSS", "DEEP_DELETION"),
        (LOSS, 1, [], "LOSS", "SHALLOW_LOSS"),
        (LOSS, None, [], "LOSS", "NOT_STATED"),
        (LOSS, -1.2, [], "LOSS", "NOT_STATED"),
        (LOSS, None, [(fhir.ZYGOSITY, coded(fhir.LOINC, "LA6705-3"))], "LOSS", "DEEP_DELETION"),
        (LOSS, None, [(fhir.ZYGOSITY, "heterozygous")], "LOSS", "SHALLOW_LOSS"),
        ("Homozygous deletion", None, [], "LOSS", "DEEP_DELETION"),
        (coded(SO, "SO:0001019"), 0, [], "LOSS", "DEEP_DELETION"),
        (coded(SO, "SO:0000159"), 0, [], "LOSS", "DEEP_DELETION"),
        (None, 12, [], "GAIN", "AMPLIFICATION"),
    ],
)
def test_copy_number_levels_are_told_apart(direction, copies, more, kind, level):
    found = only(fhir.copy_number("MYC", direction, copies, *more))

    assert pb.VariantKind.Name(found.kind) == f"VARIANT_KIND_COPY_NUMBER_{kind}"
    assert pb.CopyNumberLevel.Name(found.copy_number_level) == f"COPY_NUMBER_LEVEL_{level}"


def test_a_deletion_of_a_few_bases_is_not_a_copy_number_loss():
    found = only(
        variant("BRCA2", None, (CHANGE_TYPE, coded(SO, "SO:0000159")), (CODING, "c.5946del"))
    )

    assert (found.kind, found.consequence) == (
        pb.VARIANT_KIND_SMALL_VARIANT,
        pb.CONSEQUENCE_FRAMESHIFT,
    )


@pytest.mark.parametrize(
    "fusion",
    [
        variant("EML4", None, (GENE, "ALK")),
        variant("ALK", None, ("95123-6", coded(fhir.HGNC, "HGNC:1316::HGNC:427"))),
        variant("EML4::ALK", None, (CHANGE_TYPE, coded(SO, "SO:0001565"))),
        variant("EML4-ALK", None, (CHANGE_TYPE, coded(SO, "SO:0001565"))),
        variant("ALK", None, (NAME, "EML4-ALK fusion")),
    ],
)
def test_fusions_in_their_many_shapes(fusion):
    found = only(fusion)

    assert (found.kind, {found.gene, found.partner}) == (pb.VARIANT_KIND_FUSION, {"EML4", "ALK"})


@pytest.mark.parametrize(
    "description",
    [
        (CODING, "NM_198253.2:c.-124C>T"),
        (CODING, "c.1-146C>T"),
        (fhir.GENOMIC, "NC_000005.9:g.1295228G>A"),
        (fhir.GENOMIC, "NC_000005.10:g.1295113G>A"),
        (fhir.PROTEIN, "C228T"),
        (NAME, "TERT promoter mutation"),
        ("molecular-consequence", coded(SO, "SO:0001631")),
    ],
)
def test_the_tert_promoter_is_recognized(description):
    found = only(variant("TERT", None, description))

    assert found.kind == pb.VARIANT_KIND_SMALL_VARIANT
    assert (found.consequence, found.protein_change) == (pb.CONSEQUENCE_PROMOTER, "")


@pytest.mark.parametrize(
    ("gene", "name", "change"),
    [("EGFR", "EGFR L858R", "L858R"), ("B2M", "B2M M1I", "M1I"), (None, "KRAS p.G12D", "G12D")],
)
def test_a_change_given_only_as_a_name(gene, name, change):
    found = only(variant(gene, None, (NAME, name)))

    assert (found.gene, found.protein_change) == (name.split()[0], change)


@pytest.mark.parametrize(
    ("quantity", "fraction"),
    [({"value": 0.8, "code": "%"}, 0.008), ({"value": 0.8}, 0.8), ({"value": 35}, 0.35)],
)
def test_allele_fractions_follow_their_unit(quantity, fraction):
    assert only(variant("KRAS", "G12D", (fhir.VAF, quantity))).vaf == fraction


@pytest.mark.parametrize(
    ("elements", "status"),
    [
        ({"valueCodeableConcept": fhir.ABSENT}, "ABSENT"),
        ({"valueCodeableConcept": {"text": "Not detected"}}, "ABSENT"),
        ({"valueCodeableConcept": fhir.NO_CALL}, "NO_CALL"),
        ({"valueCodeableConcept": None, "dataAbsentReason": {"text": "error"}}, "NO_CALL"),
        ({"valueCodeableConcept": {"text": "see comment"}}, "INDETERMINATE"),
    ],
)
def test_only_present_is_a_finding(elements, status):
    found = only(variant("BRAF", "V600E", **elements))

    assert pb.VariantStatus.Name(found.status) == f"VARIANT_STATUS_{status}"


def test_significance_and_consequence_come_from_derived_observations():
    source = [fhir.to("Observation/v")]
    found = only(
        variant("ATM", None, (CODING, "c.5557G>A"), id="v"),
        fhir.observation("diagnostic-implication", [("53037-8", fhir.BENIGN)], derivedFrom=source),
        fhir.observation(
            "molecular-consequence",
            [("feature-consequence", coded(SO, "SO:0001583"))],
            derivedFrom=source,
        ),
    )

    assert (found.significance, found.consequence) == (
        pb.SIGNIFICANCE_BENIGN,
        pb.CONSEQUENCE_MISSENSE,
    )


@pytest.mark.parametrize("status", ["entered-in-error", "cancelled", "registered"])
def test_withdrawn_results_and_reports_are_left_out_with_a_note(status):
    case = read(
        variant("KRAS", "G12D", id="own", status=status),
        variant("BRAF", "V600E", id="by-report"),
        fhir.report(["by-report"], status=status),
        variant("TP53", "R175H", id="stands", status="amended"),
    )

    assert [found.gene for found in case.variants] == ["TP53"]
    assert {note.source for note in case.notes} == {"Observation/own", "Observation/by-report"}


def test_a_repeated_result_counts_once_and_a_contradicted_one_not_at_all():
    case = read(
        variant("KRAS", "p.G12D"),
        variant("KRAS", "p.Gly12Asp", (fhir.VAF, 0.3)),
        variant("BRAF", "V600E"),
        variant("BRAF", "V600E", valueCodeableConcept=fhir.ABSENT),
    )

    assert [(v.gene, v.status, v.vaf) for v in case.variants] == [
        ("KRAS", pb.VARIANT_STATUS_PRESENT, 0.3),
        ("BRAF", pb.VARIANT_STATUS_INDETERMINATE, 0),
    ]
    assert [note.kind for note in case.notes] == [pb.NOTE_KIND_CONFLICT]


def test_a_variant_also_found_in_the_germline_is_germline():
    found = only(
        variant("BRCA2", "S1982fs", origin=None), variant("BRCA2", "S1982fs", origin=fhir.GERMLINE)
    )

    assert found.origin == pb.VARIANT_ORIGIN_GERMLINE


def described(found):
    kind = pb.VariantKind.Name(found.kind).removeprefix("VARIANT_KIND_")
    level = pb.CopyNumberLevel.Name(found.copy_number_level).removeprefix("COPY_NUMBER_LEVEL_")
    effect = pb.Consequence.Name(found.consequence).removeprefix("CONSEQUENCE_")
    parts = kind, level, effect, found.protein_change, found.partner
    return " ".join(part for part in parts if part and part != "UNSPECIFIED")


DELETION = CHANGE_TYPE, coded(SO, "SO:0000159")
PATHOGENIC = fhir.SIGNIFICANCE, "Pathogenic"


@pytest.mark.parametrize(
    ("gene", "protein", "more", "expected"),
    [
        ("KRAS", "c.35G>A (p.G12D)", [], "SMALL_VARIANT MISSENSE G12D"),
        ("KRAS", "p.G12D (c.35G>A)", [], "SMALL_VARIANT MISSENSE G12D"),
        ("KRAS", "KRAS G12D", [], "SMALL_VARIANT MISSENSE G12D"),
        ("TP53", "p.Arg213Stop", [], "SMALL_VARIANT STOP_GAINED R213*"),
        ("TP53", None, [(GENE, "WRAP53"), (CODING, "c.524G>A")], "SMALL_VARIANT MISSENSE R175H"),
        ("TP53", None, [(NAME, "TP53 LOH")], "ANY"),
        ("EGFR", "exon 19 deletion", [], "SMALL_VARIANT"),
        (
            "EGFR",
            "E746del",
            [("48006-1", "nonframeshift deletion")],
            "SMALL_VARIANT INFRAME_INDEL E746del",
        ),
        ("MET", None, [(CODING, "c.2888-35_2888-17del")], "SMALL_VARIANT SPLICE_SITE"),
        ("MET", None, [(NAME, "MET exon 14 skipping")], "SMALL_VARIANT SPLICE_SITE"),
        ("APC", None, [(CODING, "c.835-8A>G")], "SMALL_VARIANT NON_CODING"),
        ("APC", None, [(CODING, "c.835-8A>G"), PATHOGENIC], "SMALL_VARIANT SPLICE_SITE"),
        ("TERT", None, [(CODING, "-124C>T")], "SMALL_VARIANT PROMOTER"),
        ("ALK", None, [(NAME, "EML4::ALK")], "FUSION EML4"),
        ("ALK", None, [(NAME, "EML4-ALK")], "FUSION EML4"),
        ("ALK", "EML4-ALK fusion", [], "FUSION EML4"),
        ("KMT2D", None, [(NAME, "MLL2-intragenic")], "FUSION"),
        ("PTEN", None, [(NAME, "PTEN loss")], "COPY_NUMBER_LOSS NOT_STATED"),
        ("PTEN", "R130*", [(NAME, "loss of function")], "SMALL_VARIANT STOP_GAINED R130*"),
        ("PTEN", None, [(CHANGE_TYPE, "HOMDEL")], "COPY_NUMBER_LOSS DEEP_DELETION"),
        ("PTEN", None, [DELETION, (NAME, "12345"), (fhir.ZYGOSITY, "homozygous")], "SMALL_VARIANT"),
        ("PTEN", None, [DELETION, (CODING, "c.-19_*21del")], "COPY_NUMBER_LOSS NOT_STATED"),
        (
            "PTEN",
            None,
            [DELETION, (fhir.COPIES, 0), (fhir.GENOMIC, "g.(?_21967751)_(21995300_?)del")],
            "COPY_NUMBER_LOSS DEEP_DELETION",
        ),
        ("ERBB2", "amplification", [], "COPY_NUMBER_GAIN AMPLIFICATION"),
        (
            "ERBB2",
            None,
            [(CHANGE_TYPE, "CNV"), (fhir.COPIES, {"value": 0.4, "unit": "log2"})],
            "NOT_STATED",
        ),
    ],
)
def test_changes_as_laboratories_word_them(gene, protein, more, expected):
    assert described(only(variant(gene, protein, *more))) == expected


@pytest.mark.parametrize(
    "both",
    [
        fhir.copy_number("CDKN2A/B", LOSS, 0),
        variant("CDKN2A", None, (GENE, "CDKN2B"), (NAME, "CDKN2A/B loss")),
    ],
)
def test_one_loss_of_two_genes_is_no_fusion(both):
    assert [(found.gene, found.kind) for found in read(both).variants] == [
        (gene, pb.VARIANT_KIND_COPY_NUMBER_LOSS) for gene in ("CDKN2A", "CDKN2B")
    ]


@pytest.mark.parametrize("words", ["Not amplified", "ERBB2 wild type", "no amplification"])
def test_a_result_whose_words_deny_it_is_no_finding(words):
    assert only(variant("ERBB2", None, (NAME, words))).status == pb.VARIANT_STATUS_INDETERMINATE


def test_absence_from_the_germline_does_not_cancel_a_somatic_finding():
    absent = variant("KRAS", "G12D", origin=fhir.GERMLINE, valueCodeableConcept=fhir.ABSENT)

    assert read(variant("KRAS", "G12D"), absent).variants[0].status == pb.VARIANT_STATUS_PRESENT


def test_a_withdrawn_copy_withdraws_a_result_and_a_namesake_does_not():
    kras = variant("KRAS", "G12D", id="1")
    namesake = fhir.observation("718-7", [], id="1", status="cancelled")

    assert not fhir.read_documents(kras, kras | {"status": "entered-in-error"}).variants
    assert fhir.read_documents(kras, namesake).variants


def test_an_unreadable_allele_fraction_costs_only_the_fraction():
    case = read(variant("KRAS", "G12D", (fhir.VAF, {"value": "n/a"})))

    assert (case.variants[0].protein_change, case.variants[0].HasField("vaf")) == ("G12D", False)
    assert "allele fraction" in case.notes[0].message


def test_a_definite_result_stands_for_a_longer_one_that_says_less():
    longer = (fhir.SIGNIFICANCE, "Pathogenic"), (fhir.VAF, 0.3)
    failed = variant("KRAS", "G12D", *longer, valueCodeableConcept=fhir.NO_CALL)
    levels = fhir.copy_number("MYC", GAIN, None, *longer), fhir.copy_number("MYC", "Amplification")

    assert only(variant("KRAS", "G12D"), failed).status == pb.VARIANT_STATUS_PRESENT
    assert only(*levels).copy_number_level == pb.COPY_NUMBER_LEVEL_AMPLIFICATION
