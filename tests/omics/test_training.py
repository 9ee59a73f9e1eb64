"""`oncopinion train` on a site's own tables, with a kill on the way."""

import signal
import subprocess
import sys

from typer.testing import CliRunner

from oncopinion.bundle.files import Bundle
from oncopinion.cli.main import app
from oncopinion_models.omics.export import build_bundle, describe
from oncopinion_models.omics.model import fit
from oncopinion_models.omics.recipe import load_recipe
from oncopinion_models.omics.study import load_study
from tests.omics.synthetic import write_study

KILLED_AT_EPOCH_3 = """
import os, signal, sys
from pathlib import Path
from oncopinion_models.projects import load_project

def log(line):
    if line.startswith("epoch 3"):
        os.kill(os.getpid(), signal.SIGKILL)

load_project(sys.argv[1], Path(sys.argv[2]), Path(sys.argv[3])).train(float, log)
"""


def test_training_resumes_after_a_kill_and_ends_as_if_unbroken(tmp_path):
    path, cache, out = write_study(tmp_path), tmp_path / "cache", tmp_path / "bundle"
    killed = subprocess.run([sys.executable, "-c", KILLED_AT_EPOCH_3, path, tmp_path, cache])
    assert killed.returncode == -signal.SIGKILL

    arguments = ["train", path, "--data", tmp_path, "--out", out, "--cache", cache]
    home = {"ONCOPINION_HOME": str(tmp_path / "home")}
    done = CliRunner().invoke(app, [*map(str, arguments)], env=home, catch_exceptions=False)

    assert "epoch 4 of 30" in done.output
    assert "epoch 3 of 30" not in done.output
    assert not list(cache.glob("*.checkpoint"))
    study = load_study(load_recipe(str(path)), tmp_path)
    fitted = fit(study.recipe, study.knowledge, study.development)
    unbroken = build_bundle(fitted, describe(study.recipe, fitted, study.development, {}))
    bundle = Bundle.read(out)
    assert bundle.files["checks.json"] == unbroken.files["checks.json"]
    assert bundle.card.attribution.knowledge == "Synthetic sets 1"
    assert bundle.card.validation["other"]["AUC"].low > 0.5
