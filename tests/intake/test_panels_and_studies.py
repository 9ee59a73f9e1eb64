import json

import pytest

from oncopinion.intake.lab.cbioportal import split_study
from oncopinion.knowledge.panels import Panels
from oncopinion.platform import errors
from oncopinion.v1 import case_pb2 as pb
from tests.conftest import SHARED, run_cli
from tests.fhir import read_documents

FINDING = b"gene,variant\nKRAS,G12D\n"


def test_a_loaded_panel_is_known_by_name_to_a_server_that_is_already_running(
    server, client, tmp_path
):
    (tmp_path / "ours.csv").write_text(
        "Our panels\nPanel;Gene\nLung 3;KRAS\nLung 3;her2\nLung 3;NOTAGENE\n"
    )
    (tmp_path / "theirs.txt").write_text("stable_id: TWO\ngene_list:\tKRAS\tTP53\n")
    with pytest.raises(errors.UnknownAssayError):
        client.inspect(FINDING, assay="lung-3")

    done = run_cli(
        server.home, "knowledge", "panels", tmp_path / "ours.csv", tmp_path / "theirs.txt"
    )

    assert "NOTAGENE" in done.stderr
    assert client.inspect(FINDING, assay="lung-3").studied[0].genes == ["KRAS", "ERBB2"]
    (tmp_path / "list.csv").write_bytes(FINDING)
    assays = json.dumps({"site": {"panel": "two", "change_types": ["fusion", "small_variant"]}})
    done = run_cli(server.home, "inspect", tmp_path / "list.csv", "--assay", "site", assays=assays)
    assert "KRAS, TP53 for fusion" in done.stdout


@pytest.mark.shared
def test_the_public_panels_load(tmp_path):
    run_cli(tmp_path, "knowledge", "panels", SHARED / "knowledge" / "gene_panels" / "panels.tsv.gz")

    panels = Panels(tmp_path).current()
    assert (len(panels), len(panels["IMPACT341"])) == (10, 341)


def test_a_study_with_long_copy_number_rearrangements_and_a_tumor_only_sample(tmp_path):
    tables = {
        "MUTATION_EXTENDED MAF": "Hugo_Symbol,HGVSp_Short,Tumor_Sample_Barcode KRAS,p.G12D,A "
        "TP53,p.R175H,B",
        "COPY_NUMBER_ALTERATION DISCRETE_LONG": "Hugo_Symbol,Sample_Id,Value MYC,A,2 RB1,A,0",
        "STRUCTURAL_VARIANT SV": "Sample_Id,Site1_Hugo_Symbol,Site2_Hugo_Symbol,SV_Status "
        "A,EML4,ALK,SOMATIC",
        "CLINICAL SAMPLE_ATTRIBUTES": "SAMPLE_ID,PATIENT_ID,SOMATIC_STATUS A,P1,Matched "
        "B,P2,Unmatched",
        "GENE_PANEL_MATRIX GENE_PANEL_MATRIX": "SAMPLE_ID,mutations A,SMALL B,OTHER",
    }
    (tmp_path / "meta_study.txt").write_text("type_of_cancer: luad")
    for number, (name, text) in enumerate(tables.items()):
        kind, form = name.split()
        meta = f"genetic_alteration_type: {kind}\ndatatype: {form}\ndata_filename: {number}.txt"
        (tmp_path / f"meta_{number}.txt").write_text(meta)
        (tmp_path / f"{number}.txt").write_text(text.replace(" ", "\n").replace(",", "\t") + "\n")
    Panels(tmp_path).add({"Small": ["KRAS", "TP53"]})

    first, second = (
        read_documents(*own) for own in split_study(tmp_path, Panels(tmp_path)).values()
    )

    assert [(v.gene, v.partner, v.origin) for v in first.variants] == [
        (*genes, pb.VARIANT_ORIGIN_SOMATIC)
        for genes in (("KRAS", ""), ("MYC", ""), ("EML4", "ALK"))
    ]
    assert [list(region.genes) for region in first.studied] == [["KRAS", "TP53"], ["MYC", "RB1"]]
    assert (first.patient.id, list(first.notes)) == ("P1", [])
    assert (second.variants[0].origin, list(second.studied)) == (pb.VARIANT_ORIGIN_NOT_STATED, [])
