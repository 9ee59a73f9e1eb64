"""`oncopinion train` on a synthetic cohort in which each type has its own driver."""

import csv
import gzip
import random

import pyarrow
import pyarrow.parquet as parquet
import pytest

from oncopinion.bundle.files import Bundle
from oncopinion.client import Client
from oncopinion.platform.settings import Settings
from oncopinion.platform.tracking import mlflow_client
from oncopinion_models.genomic.recipe import load_recipe
from oncopinion_models.genomic.study import load_study
from oncopinion_models.recipe import SHIPPED_RECIPES
from tests import fhir
from tests.conftest import run_cli

DRIVERS = {"Colon": "APC", "Kidney": "VHL", "Skin": "BRAF", "other": "ATRX"}
GENES = [*DRIVERS.values(), "KRAS", "TP53", "PTEN", "EGFR", "MYC", "RB1", "CTNNB1", "FAT1"]
SMALLER = {
    "min_genes = 8": "min_genes = 3",
    "min_genes_tested = 15": "min_genes_tested = 2",
    "members = 5": "members = 2",
    "folds = 5": "folds = 2",
    "shifted_copies = 24": "shifted_copies = 3",
    "batch_size = 128": "batch_size = 32",
    'external_cohort = "omics/tcga_panel_mutations"': "",
}


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    folder = tmp_path_factory.mktemp("data")
    draw = random.Random(0)
    samples, variants = [], []
    for number in range(440):
        patient = number % 400
        kind = list(DRIVERS)[patient % 4]
        samples.append(
            {"sample_id": f"s{number}", "patient_id": f"p{patient}", "tumor_type": kind}
            | {"first_sample": number < 400, "sex": draw.choice(["Male", "Female"])}
        )
        variants += [
            {"sample_id": f"s{number}", "gene": gene, "hgvsp_short": f"p.R{draw.randint(2, 900)}H"}
            | {"variant_classification": "Missense_Mutation"}
            for gene in (DRIVERS[kind], *draw.sample(GENES[4:], 2))
        ]
    cohort = folder / "omics" / "msk_impact_2017"
    cohort.mkdir(parents=True)
    header = [dict.fromkeys(["sample_id", *GENES], 0)]
    for name, rows in {"samples": samples, "variants": variants, "mutations": header}.items():
        parquet.write_table(pyarrow.Table.from_pylist(rows), cohort / f"{name}.parquet")
    (folder / "knowledge" / "gene_panels").mkdir(parents=True)
    with gzip.open(folder / "knowledge" / "gene_panels" / "panels.tsv.gz", "wt") as table:
        rows = [("panel", "symbol"), *(("small", gene) for gene in GENES[:8])]
        csv.writer(table, delimiter="\t").writerows(rows)
    recipe = (SHIPPED_RECIPES / "tumor-origin.toml").read_text()
    for shipped, smaller in SMALLER.items():
        assert shipped in recipe
        recipe = recipe.replace(shipped, smaller)
    (folder / "recipe.toml").write_text(recipe)
    return folder


def test_no_patient_is_on_both_sides_of_the_split(data):
    study = load_study(load_recipe(str(data / "recipe.toml")), data)

    assert len(study.test) == 80
    assert not {s.patient for s in study.test} & {s.patient for s in study.development}


def test_a_trained_bundle_is_tracked_and_served_with_no_new_code(data, tmp_path):
    home, out = tmp_path / "home", tmp_path / "bundle"

    done = run_cli(home, "train", data / "recipe.toml", "--data", data, "--out", out)

    assert done.returncode == 0, done.stderr
    bundle = Bundle.read(out)
    assert bundle.card.validation["full panel"]["accuracy"].value > 0.95
    assert bundle.card.validation["test patients"]["accuracy of random wiring"].value > 0.9
    assert bundle.digest in (out / "validation.html").read_text()
    # The 320 development patients, each once, and none of the 80 test patients.
    assert sum(bundle.card.reference.signals["sex"].patients.values()) == 320
    assert not any(b"site-packages" in content for content in bundle.files.values())
    tracking = mlflow_client(Settings(home=home))
    (run,) = tracking.search_runs([tracking.get_experiment_by_name("tumor-origin").experiment_id])
    assert (run.data.tags["digest"], run.data.params["network.members"]) == (bundle.digest, "2")
    assert run.data.metrics["full panel/accuracy"] > 0.95
    with Client(in_process=True, settings=Settings(home=home, bundles=[out])) as client:
        findings = fhir.variant("VHL", "R167Q"), fhir.variant("TP53", "R175H")
        (assessment,) = client.ask(fhir.bundle(*findings)).assessments
    assert assessment.model.digest == bundle.digest
    assert assessment.prediction.classes[0].label == "Kidney"
    assert assessment.explanation.genes[0].gene == "VHL"
