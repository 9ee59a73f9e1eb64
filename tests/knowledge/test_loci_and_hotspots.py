from collections import Counter

import pyarrow.parquet as parquet
import pytest

from oncopinion.knowledge.genes import gene_names
from oncopinion.knowledge.hotspots import known_codons, translate
from oncopinion.knowledge.loci import gene_at, gene_of_accession
from oncopinion.v1 import case_pb2 as pb
from tests import fhir
from tests.conftest import SHARED
from tests.dicom import messages

OPPOSITE = str.maketrans("ACGT", "TGCA")


def coding(gene, change):
    return fhir.read(fhir.variant(gene, None, (fhir.CODING, change)))


@pytest.mark.parametrize(
    ("gene", "change", "protein"),
    [
        ("KRAS", "c.35G>A", "G12D"),
        ("KRAS", "c.34_35delinsTT", "G12F"),
        ("BRAF", "c.1798_1799GT>AA", "V600K"),
        ("TP53", "NM_000546.6:c.637C>T", "R213*"),
        ("EGFR", "c.2573t>g", "L858R"),
        ("KRAS", "c.36T>C", "G12="),
        (None, "NM_004333.4:c.1799T>A", "V600E"),
    ],
)
def test_a_hotspots_coding_change_gives_its_protein_change(gene, change, protein):
    assert [v.protein_change for v in coding(gene, change).variants] == [protein]


@pytest.mark.parametrize(
    ("gene", "change", "codon"),
    [("KRAS", "c.35C>A", 12), ("KRAS", "c.101C>T", 34), ("TP53", "NM_001126115.1:c.524G>A", 0)],
)
def test_a_wrong_base_another_codon_or_another_transcript_is_not_matched(gene, change, codon):
    case = coding(gene, change)

    assert [(v.protein_change, v.codon) for v in case.variants] == [("", codon)]
    assert "not matched" in messages(case)


def test_a_variant_given_by_position_alone_has_its_gene_and_is_not_counted(client):
    places = "NC_000007.13:g.140453136A>T", "NC_000007.14:g.140753336A>T"
    findings = [fhir.variant(None, None, (fhir.GENOMIC, place)) for place in places]

    opinion = client.ask(fhir.bundle(*findings))

    assert {(v.gene, v.kind) for v in opinion.case.variants} == {
        ("BRAF", pb.VARIANT_KIND_SMALL_VARIANT)
    }
    assert "only its position" in opinion.assessments[0].unused_findings[0].reason
    assert [gene_at(name, 140453136) for name in ("NC_000007.12", "chr7")] == [None, None]


def test_each_hotspots_transcripts_are_its_genes_in_refseq():
    for gene, (transcripts, _) in known_codons().items():
        assert {gene_of_accession(name) for name in transcripts} == {gene}


@pytest.fixture(scope="module")
def cohort():
    return parquet.read_table(SHARED / "omics" / "msk_impact_2017" / "variants.parquet").to_pylist()


@pytest.mark.shared
def test_each_codon_explains_the_substitutions_seen_at_it(cohort):
    seen = {}
    for row in cohort:
        protein = (row["hgvsp_short"] or "")[2:]
        if (
            protein[1:-1].isdigit()
            and len(row["ref"] + row["alt"]) == 2
            and "-" not in row["ref"] + row["alt"]
        ):
            seen.setdefault((row["gene"], int(protein[1:-1])), set()).add(
                (row["ref"], row["alt"], protein)
            )
    unchecked, wrong = [], []
    for gene, (_, codons) in known_codons().items():
        for number in codons:
            unchecked += [] if (gene, number) in seen else [(gene, number)]
            for old, new, protein in seen.get((gene, number), ()):
                either = f"{old}>{new}", f"{old}>{new}".translate(OPPOSITE)
                places = range(3 * number - 2, 3 * number + 1)
                if protein not in {
                    translate(gene, f"c.{at}{bases}") for at in places for bases in either
                }:
                    wrong.append((gene, protein, old, new))

    assert (wrong, unchecked) == ([], [])


@pytest.mark.shared
def test_positions_give_the_gene_that_a_cohort_names(cohort):
    sequences = {
        "1": "NC_000001.10",
        "7": "NC_000007.13",
        "17": "NC_000017.10",
        "X": "NC_000023.10",
    }
    outcomes = Counter(
        gene == gene_names().by_name(row["gene"]) if gene else None
        for row in cohort
        if row["chrom"] in sequences
        for gene in [gene_at(sequences[row["chrom"]], row["start"])]
    )

    assert outcomes[True] > 0.9 * outcomes.total()
    assert outcomes[False] < 0.002 * outcomes.total()
