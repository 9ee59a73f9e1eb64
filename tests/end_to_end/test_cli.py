import json
import shutil
import subprocess
import sys

import pytest

from oncopinion.cli.options import read_assay
from tests import fhir
from tests.conftest import EXAMPLE, SHARED, environment, run_cli


def test_ask_prints_the_answer_its_reasons_and_its_limits(server):
    printed = " ".join(run_cli(server.home, "ask", EXAMPLE).stdout.split())

    for expected in (
        "For research use only",
        "most likely Non Small Cell Lung Cancer",
        "R-HSA-",
        "KEAP1 G333C",
        "not counted: germline",
        "Reported findings only",
        "cannot give: sarcomas",
        "audit record",
    ):
        assert expected in printed


def test_json_is_the_same_in_process_and_from_a_server_whose_token_is_found(server):
    local, remote = (
        json.loads(run_cli(server.home, "ask", EXAMPLE, "--json", *more).stdout)
        for more in ([], ["--server", server.address])
    )

    assert local["assessments"] == remote["assessments"]
    assert set(local["assessments"][0]["model"]) == {"name", "version", "digest"}
    assert local["assessments"][0]["prediction"]["plausible_labels"]
    assert json.loads(run_cli(server.home, "show", local["id"], "--json").stdout) == local


def test_serving_imports_neither_torch_nor_mlflow(server):
    command = [sys.executable, "-X", "importtime", "-m", "oncopinion", "ask", EXAMPLE]

    done = subprocess.run(command, env=environment(server.home), capture_output=True, text=True)

    imported = {line.split("|")[-1].strip() for line in done.stderr.splitlines()}
    assert "onnxruntime" in imported
    assert not imported & {"torch", "mlflow", "scipy"}


def test_batch_writes_a_line_for_each_child_whatever_became_of_it(server, tmp_path):
    shutil.copy(EXAMPLE, tmp_path / "a.json")
    (tmp_path / "b\udcfc.json").write_text("{")
    (tmp_path / "c").mkdir()
    for number, resource in enumerate(fhir.COLORECTAL):
        (tmp_path / "c" / f"{number}.json").write_text(json.dumps(resource))
    (tmp_path / ".DS_Store").write_text("junk")
    out = tmp_path / "out.jsonl"
    out.write_text("an earlier run")

    done = run_cli(server.home, "batch", tmp_path, "--out", out)

    a, b, c = map(json.loads, out.read_text().splitlines())
    assert [line["name"] for line in (a, b, c)] == ["a.json", "b\\xfc.json", "c"]
    assert b["error"]["reason"] == "MALFORMED_DOCUMENT"
    assert len(c["opinion"]["case"]["variants"]) == 4
    assert "2 answered, 0 abstained, 1 failed" in done.stderr

    before = out.read_text()
    assert run_cli(server.home, "batch", tmp_path, "--out", out, "--model", "none").returncode == 1
    assert out.read_text() == before


def test_inspect_keeps_no_state_and_shows_documents_text_as_text(tmp_path):
    display = "[bold]cancer[/nonsense] \x1b[2J :smile:"
    document = fhir.bundle(
        *fhir.COLORECTAL, fhir.condition(fhir.coded(fhir.ICD_10, "C18", display))
    )
    (tmp_path / "case.json").write_text(json.dumps(document))

    printed = run_cli(tmp_path / "home", "inspect", tmp_path / "case.json").stdout

    assert display.replace("\x1b", " ") in printed
    assert "KRAS G13D" in printed
    assert not (tmp_path / "home").exists()


@pytest.mark.parametrize(
    ("arguments", "status", "cause"),
    [
        (["inspect", "missing.json"], 2, "cannot read missing.json"),
        (["inspect", EXAMPLE, "--assay", "missing.txt"], 2, "no such assay"),
        (["ask", EXAMPLE, "--server", "127.0.0.1:1"], 1, "there is no token"),
        (["audit", "verify"], 1, "there is no audit log"),
    ],
)
def test_a_mistake_is_one_line_and_no_traceback(tmp_path, arguments, status, cause):
    done = run_cli(tmp_path, *arguments)

    assert (done.returncode, len(done.stderr.splitlines())) == (status, 1)
    assert cause in done.stderr


@pytest.mark.parametrize(
    "text",
    [
        "KRAS\nTP53\n",
        "\ufeffKRAS\r\n\r\nTP53",
        "KRAS, TP53",
        '"KRAS";"TP53"',
        "KRAS TP53",
        "kras tp53",
        "# Our kit\nKRAS\tTP53",
        "Genes that met the kit's criteria\nKRAS\nTP53",
    ],
)
def test_a_gene_list_as_people_save_it(tmp_path, text):
    (tmp_path / "panel.txt").write_text(text, newline="")

    case = fhir.read(assay=read_assay(str(tmp_path / "panel.txt")))

    assert case.studied[0].genes == ["KRAS", "TP53"]


def batch_lines(server, cohort, out):
    run_cli(server.home, "batch", cohort, "--out", out).check_returncode()
    return {line["name"]: line["opinion"] for line in map(json.loads, out.read_text().splitlines())}


def test_batch_splits_a_cohorts_list_by_sample(server, tmp_path):
    (tmp_path / "all.csv").write_text("Sample,Gene,Variant\nA,KRAS,G12D\nB,IDH1,R132H\nA,APC,R876*")

    opinions = batch_lines(server, tmp_path / "all.csv", tmp_path / "out.jsonl")

    genes = {name: [v["gene"] for v in o["case"]["variants"]] for name, o in opinions.items()}
    assert genes == {"A": ["KRAS", "APC"], "B": ["IDH1"]}


@pytest.mark.shared
def test_batch_reads_a_cbioportal_study(server, tmp_path):
    study = SHARED / "omics" / "lab_files" / "cbioportal" / "urcc_mskcc_2016"

    opinions = batch_lines(server, study, tmp_path / "out.jsonl")

    first = opinions["T01"]["case"]
    assert len(opinions) == 62
    assert (first["patient"]["sex"], first["variants"][0]["protein_change"]) == (
        "SEX_FEMALE",
        "Q343*",
    )
    assert first["diagnoses"][0]["cancer_types"] == ["Renal Cell Cancer"]
    assert len(first["studied"]) == 2
    answers = [one["assessments"][0].get("prediction") for one in opinions.values()]
    renal = ["Renal Cell Cancer" in answer["plausible_labels"] for answer in answers if answer]
    print(f"renal in {sum(renal)} of {len(renal)} sets")
    assert sum(renal) >= 0.75 * len(renal)
    for opinion in opinions.values():
        unused = {
            finding["variant_index"] for finding in opinion["assessments"][0]["unused_findings"]
        }
        levels = [variant["copy_number_level"] for variant in opinion["case"]["variants"]]
        assert {n for n, level in enumerate(levels) if level.endswith(("_GAIN", "_LOSS"))} <= unused
