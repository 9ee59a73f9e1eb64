"""The package as users install it, in a new environment outside the checkout."""

import json
import subprocess
import sys
import venv

import pytest

from oncopinion.cli.terminal import as_json
from tests.conftest import EXAMPLE, ROOT, environment

pytestmark = pytest.mark.external


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_an_installed_package_gives_the_checkouts_opinion_without_torch(source, client, tmp_path):
    requirement = f"git+{ROOT.as_uri()}"
    if source == "wheel":
        subprocess.run([sys.executable, "-m", "build", "--outdir", tmp_path, ROOT], check=True)
        (requirement,) = tmp_path.glob("*.whl")
    venv.create(tmp_path / "env", with_pip=True)
    commands = tmp_path / "env" / "bin"
    subprocess.run([commands / "pip", "install", "--quiet", requirement], check=True)

    printed = subprocess.check_output(
        [commands / "oncopinion", "ask", EXAMPLE, "--json"],
        cwd=tmp_path,
        env=environment(tmp_path / "home"),
    )

    assert json.loads(printed)["assessments"] == as_json(client.ask(EXAMPLE))["assessments"]
    scan = EXAMPLE.with_name("synthetic-breast-ultrasound.dcm")
    asking = [commands / "oncopinion", "ask", scan, "--dicom", "results"]
    subprocess.run(asking, cwd=tmp_path, env=environment(tmp_path / "home"), check=True)
    assert len(list((tmp_path / "results").iterdir())) == 3
    assert not list((tmp_path / "env").glob("lib/*/site-packages/torch"))
