"""Alterations matched to CIViC."""

import gzip
from datetime import date
from functools import cache

import pytest
from hypothesis import given
from hypothesis import strategies as st

from oncopinion.knowledge.civic.matching import Release
from oncopinion.knowledge.civic.releases import address_of, download, read_export
from oncopinion.platform import errors
from oncopinion.presentation.words import MATCHES, RELATIONS
from tests import fhir
from tests.board.cases import LUNG, export, record
from tests.conftest import SHARED
from tests.servers import eventually, http_server

EXACT, CODON, CATEGORY, GENE = MATCHES.values()
UNCERTAIN, PATHOGENIC = (
    (fhir.SIGNIFICANCE, fhir.coded(fhir.LOINC, c)) for c in ("LA26333-7", "LA6668-3")
)
AMPLIFIED, GAINED = (fhir.copy_number("MET", fhir.GAIN, copies) for copies in (12, 3))
V = fhir.variant


def fusion(*genes):
    return V(
        None,
        None,
        (fhir.NAME, f"{'::'.join(genes)} fusion"),
        *((fhir.GENE, gene) for gene in genes),
    )


@pytest.mark.parametrize(
    ("profile", "resources", "match"),
    [
        ("BRAF V600E", [V("BRAF", "p.Val600Glu")], EXACT),
        ("BRAF V600E", [V("BRAF", "V600K")], None),
        ("BRAF V600E", [V("BRAF", "V600E", valueCodeableConcept=fhir.ABSENT)], None),
        ("BRAF V600E", [V("BRAF", "V600E", origin=fhir.GERMLINE)], None),
        ("BRAF V600E", [V("BRAF", "V600E", UNCERTAIN)], EXACT),
        ("BRAF V600", [V("BRAF", "V600K")], CODON),
        ("BRAF V600", [V("BRAF", "V600K", UNCERTAIN)], None),
        ("BRAF V600", [V("BRAF", "V600*"), V("BRAF", "V600V"), V("BRAF", "V60E")], None),
        ("KRAS G12/G13", [V("KRAS", "G13D")], CODON),
        ("FLT3 D835H/Y", [V("FLT3", "D835Y")], EXACT),
        ("EGFR E746_A750DEL", [V("EGFR", "E746_A750delELREA")], EXACT),
        ("EGFR Exon 19 Deletion", [V("EGFR", "L747_P753delinsS")], CATEGORY),
        ("EGFR Exon 19 Deletion", [V("EGFR", "K745_E746insIPVAIK"), V("EGFR", "L747fs")], None),
        ("EGFR Exon 20 Insertion", [V("EGFR", "A767_V769dup")], CATEGORY),
        ("EGFR Exon 20 Insertion", [V("EGFR", "T790M")], None),
        ("KIT Exon 11 Mutation", [V("KIT", "W557_K558del")], CATEGORY),
        ("MET Exon 14 Skipping Mutation", [V("MET", None, (fhir.CODING, "c.3028+1G>T"))], CATEGORY),
        ("MET Exon 14 Skipping Mutation", [V("MET", None, (fhir.CODING, "c.3028+100G>T"))], None),
        ("VHL R167Q (c.500G>A)", [V("VHL", None, (fhir.CODING, "c.500G>A"))], EXACT),
        ("VHL P61fs (c.183insC)", [V("VHL", "P61Rfs*6")], CODON),
        ("BRCA2 Mutation", [V("BRCA2", "K944R")], None),
        ("BRCA2 Mutation", [V("BRCA2", "K944R", PATHOGENIC)], GENE),
        ("EGFR Mutation", [V("EGFR", "Q40*")], None),
        ("BRCA2 Loss-of-function", [V("BRCA2", "S1982fs")], CATEGORY),
        ("BRCA2 Loss-of-function", [V("BRCA2", "K3326*", (fhir.SIGNIFICANCE, fhir.BENIGN))], None),
        ("PTEN Loss", [V("PTEN", "R130*"), fhir.copy_number("PTEN", fhir.LOSS, 1)], None),
        ("PTEN Loss", [fhir.copy_number("PTEN", fhir.LOSS, 0)], CATEGORY),
        ("MET Amplification", [AMPLIFIED], EXACT),
        ("MET Amplification", [GAINED, V("MET", "Y1230C")], None),
        ("MET Mutation OR MET Overexpression", [AMPLIFIED], None),
        ("EML4::ALK Fusion", [fusion("EML4", "ALK")], EXACT),
        ("EML4::ALK Fusion OR EML4::ALK e6::e20", [fusion("KIF5B", "ALK")], None),
        ("v::ALK Fusion", [fusion("KIF5B", "ALK")], CATEGORY),
        (
            "MET Amplification AND ( BRAF V600 OR BRAF K601E )",
            [AMPLIFIED, V("BRAF", "V600K")],
            CODON,
        ),
        ("MET Amplification AND ( BRAF V600 OR BRAF K601E )", [V("BRAF", "V600K")], None),
        ("MET Amplification AND MET Expression", [AMPLIFIED], None),
        ("MET Amplification AND NOT KRAS Mutation", [AMPLIFIED, fhir.region(["KRAS"])], EXACT),
        ("MET Amplification AND NOT KRAS Mutation", [AMPLIFIED, fhir.region(["MET"])], None),
        (
            "MET Amplification AND KRAS Wildtype",
            [AMPLIFIED, fhir.region(["KRAS"]), V("KRAS", "A18T", UNCERTAIN)],
            None,
        ),
        ("EGFR Exon 19 Deletion", [V("EGFR", "E746_T751>A")], CATEGORY),
        ("EGFR Exon 20 Insertion", [V("EGFR", "D761_E762insEAFQ")], CATEGORY),
        ("MET Exon 14 Skipping Mutation", [V("MET", "D1010H")], CATEGORY),
        (
            "MET Exon 14 Skipping Mutation",
            [V("MET", None, (fhir.CODING, "c.3020_3028+12del"))],
            CATEGORY,
        ),
        ("MET Exon 14 Skipping Mutation", [V("MET", "T992I", (fhir.CODING, "c.2975C>T"))], None),
        ("H3-3A K28M", [V("H3F3A", "K27M")], EXACT),
        ("TERT C228T", [V("TERT", None, (fhir.CODING, "c.-124C>T"))], EXACT),
        ("TERT Promoter Mutation", [V("TERT", None, (fhir.CODING, "c.-245T>C"))], None),
        ("ATM Mutation", [V("ATM", "R35*")], GENE),
        ("BRCA2 Loss-of-function", [V("BRCA2", "K3326*")], None),
        ("BCR::ABL1 Fusion AND ABL1 T315I", [V("ABL1", "T315I")], EXACT),
        ("BCR::ABL1 Fusion AND KRAS G12D", [V("KRAS", "G12D")], None),
        ("NOT KIT D816V", [fhir.region(["KIT"]), V("KIT", "V559D")], None),
        ("MET Amplification AND (", [AMPLIFIED], None),
    ],
)
def test_what_meets_a_profile(profile, resources, match):
    items = Release("", "", read_export(export(profile))).match(fhir.read(*resources)).items

    assert [MATCHES[item.match] for item in items] == [match] * bool(match)


@given(
    st.recursive(
        st.sampled_from("ABC"),
        lambda inner: st.builds(
            "( {} {} {} )".format, inner, st.sampled_from(["AND", "OR", "AND NOT"]), inner
        ),
        max_leaves=5,
    ),
    st.sets(st.sampled_from("ABC")),
)
def test_on_tested_genes_a_profile_means_what_pythons_operators_do(formula, present):
    changes = {"A": "KRAS G12C", "B": "BRAF V600E", "C": "EGFR L858R"}
    profile = " ".join(changes.get(token, token) for token in formula.split())
    case = fhir.read(
        fhir.region(["KRAS", "BRAF", "EGFR"]), *(V(*changes[name].split()) for name in present)
    )

    found = Release("", "", read_export(export(profile))).match(case).items

    assert bool(found) == eval(formula.lower(), {name.lower(): name in present for name in changes})


@pytest.mark.parametrize(
    ("recorded", "studied", "relation"),
    [
        ("Malignant melanoma of skin", "Melanoma", "same cancer type"),
        ("Adenocarcinoma of lung", "Lung Cancer", "same cancer type"),
        ("Lung cancer", "Lung Small Cell Carcinoma", "not compared with the record"),
        ("Colon cancer", "Melanoma", "other disease"),
        ("Colon cancer", "Solid Tumor", "any cancer type"),
        ("Osteosarcoma", "Ewing Sarcoma", "not compared with the record"),
        ("Multiple myeloma", "Acute Myeloid Leukemia", "not compared with the record"),
        ("Cancer of unknown primary", "Melanoma", "not compared with the record"),
    ],
)
def test_a_disease_is_set_beside_the_recorded_one(recorded, studied, relation):
    release = Release(
        "", "", read_export(export({"molecular_profile": "BRAF V600E", "disease": studied}))
    )

    (item,) = release.match(fhir.read(V("BRAF", "V600E"), fhir.condition({"text": recorded}))).items

    assert RELATIONS[item.relation] == relation


def test_an_export_is_read_as_people_save_it_or_refused_with_its_cause():
    clean = export("KRAS G12C", {"molecular_profile": "KRAS G12D", "evidence_status": "submitted"})
    saved = b"\xef\xbb\xbfExport\r\n\r\n" + clean.replace(b"\t", b";").replace(b"\n", b"\r\n;;\r\n")

    assert read_export(saved) == read_export(gzip.compress(clean)) == read_export(clean)
    assert len(read_export(clean)) == 1
    for damaged, cause in (
        (clean[:-40], "row 2"),
        (gzip.compress(clean)[:-9], "damaged"),
        (b"gene\tvariant\n", "2023"),
        (clean.replace(b"evidence_direction", b"x"), "evidence_direction"),
    ):
        with pytest.raises(errors.InputError, match=cause):
            read_export(damaged)


def test_a_release_is_downloaded_by_its_date():
    assert address_of(date(2026, 5, 1)).endswith(
        "/01-May-2026/01-May-2026-ClinicalEvidenceSummaries.tsv"
    )
    with http_server(lambda asked: (200 if asked.path == "/a" else 404, {}, b"table")) as server:
        assert download(f"{server.url}/a") == b"table"
        with pytest.raises(errors.NotFoundError):
            download(f"{server.url}/b")


def test_each_opinion_names_its_release_and_keeps_it(site, tmp_path):
    def load(name, statement):
        (tmp_path / name).write_bytes(
            export({"molecular_profile": "KRAS G12C", "evidence_statement": statement})
        )
        site.cli("knowledge", "civic", tmp_path / name).check_returncode()

    load("01-May-2026-ClinicalEvidenceSummaries.tsv", "The first.")
    with site.client() as client:
        first = client.ask(record(LUNG))
        load("nightly.tsv", "The second.")

        newer = "CIViC as reviewed up to 2026-01-02"
        assert eventually(lambda: client.ask(record(LUNG)).evidence.release == newer)
        assert client.get_opinion(first.id).evidence.release == "CIViC 2026-05-01"
        assert b"The first." in client.report(first.id)


@cache
def civic():
    path = SHARED / "knowledge" / "civic" / "clinical_evidence.tsv.gz"
    return Release("", "", read_export(path.read_bytes()))


def in_civic(diagnosis, *resources):
    return civic().match(fhir.read(fhir.condition({"text": diagnosis}), *resources)).items


@pytest.mark.shared
@pytest.mark.parametrize(
    ("diagnosis", "finding", "profile", "reading"),
    [
        ("Melanoma", V("BRAF", "V600E"), "BRAF V600E", "Evidence for response to Vemurafenib"),
        (
            "Lung adenocarcinoma",
            V("EGFR", "T790M"),
            "EGFR T790M",
            "Evidence for response to Osimertinib",
        ),
        (
            "Lung adenocarcinoma",
            V("EGFR", "T790M"),
            "EGFR T790M",
            "Evidence for resistance to Erlotinib",
        ),
        (
            "Breast cancer",
            fhir.copy_number("ERBB2", fhir.GAIN, 20),
            "ERBB2 Amplification",
            "Evidence for response to Trastuzumab",
        ),
        (
            "Lung adenocarcinoma",
            fusion("EML4", "ALK"),
            "v::ALK Fusion",
            "Evidence for response to Alectinib",
        ),
        (
            "Colorectal cancer",
            V("BRAF", "V600E"),
            "BRAF V600E",
            "Evidence against response to Vemurafenib",
        ),
    ],
)
def test_known_pairs_come_out_right(diagnosis, finding, profile, reading):
    found = [
        item
        for item in in_civic(diagnosis, finding)
        if (item.profile, item.reading) == (profile, reading)
    ]

    assert RELATIONS[found[0].relation] == "same cancer type"
    assert (1405 in [item.id for item in found]) == ("against" in reading)


@pytest.mark.shared
def test_evidence_does_not_spill_onto_other_changes():
    v600k = in_civic("Melanoma", V("BRAF", "V600K"))

    assert {item.profile for item in v600k} >= {"BRAF V600K", "BRAF V600"}
    assert all("V600K" in item.profile for item in v600k if MATCHES[item.match] == EXACT)
    assert "BRAF V600E" not in {item.profile for item in v600k}
    assert in_civic("Breast cancer", V("FGFR1", "S125L")) == []
    assert not any(
        "Amplification" in i.profile
        for i in in_civic("Breast cancer", V("FGFR1", "S125L", PATHOGENIC))
    )


@pytest.mark.shared
def test_a_resistance_mutation_is_not_read_as_a_sensitizing_one():
    alk, egfr = (
        in_civic("Lung adenocarcinoma", V(*one)) for one in (("ALK", "G1202R"), ("EGFR", "C797S"))
    )

    assert any("for resistance" in item.reading for item in alk)
    assert all("not among the findings" in item.reading for item in alk if " AND " in item.profile)
    by_gene = [
        i.reading for i in (*alk, *egfr) if MATCHES[i.match] == GENE and "for response" in i.reading
    ]
    assert by_gene
    assert all("evidence of resistance" in reading for reading in by_gene)
