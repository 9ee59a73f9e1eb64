"""`oncopinion validate` on a site's own files, with the shipped models behind a real gateway."""

import json
import random
import re
from contextlib import nullcontext

import pytest
from typer.testing import CliRunner

from oncopinion.bundle.files import Bundle
from oncopinion.cli.main import app
from oncopinion.platform.errors import ConfigurationError, InputError
from oncopinion_models.lesions.phantoms import phantom
from oncopinion_models.lesions.screens import as_bytes, ultrasound_dataset
from oncopinion_models.runs import with_card
from oncopinion_models.validation.commands import validate_at_site
from tests import fhir

DRIVERS = {"Colorectal Cancer": ("APC", "R1450*"), "Renal Cell Cancer": ("VHL", "R167Q")}
TYPES = list(DRIVERS)


@pytest.fixture(scope="module")
def cohort(tmp_path_factory):
    """50 labeled patients, of whom the first five have the wrong label; then four oddities."""
    folder, draw = tmp_path_factory.mktemp("site"), random.Random(0)
    (cases := folder / "cases").mkdir()
    lines = ["Sample ID;Label;Age;<i>Ward</i>"]
    for n in range(52):
        record = fhir.bundle(fhir.variant(*DRIVERS[TYPES[n % 2]]))
        text = json.dumps(record).replace("p1", f"mrn{n}x")
        (cases / f"case{n}x.json").write_text(text)
        label = TYPES[(n + (n < 5)) % 2].upper()
        lines += [f"case{n}x;{label};{draw.randint(40, 80)};<b>{n // 25}"] * (n < 50)
    (cases / "broken.json").write_text("{")
    lines += ["case50x;other;;", f"broken;{TYPES[0]};;", f"lost;{TYPES[0]};;"]
    (folder / "labels.csv").write_text("\r\n".join(lines), encoding="utf-8-sig")
    return folder


def test_a_site_gets_figures_controls_and_a_report_that_names_nobody(cohort, server):
    options = {"cases": cohort / "cases", "labels": cohort / "labels.csv", "covariate": "age"}
    options |= {"report": cohort / "report.html", "server": server.address}
    arguments = [f"--{name}={value}" for name, value in options.items()]

    done = CliRunner().invoke(
        app,
        ["validate", "tumor-origin", "--json", *arguments],
        env={"ONCOPINION_HOME": str(server.home)},
    )

    assert done.exit_code == 0, done.exception
    figures = json.loads(done.stdout)
    assert (figures["site"]["accuracy"]["value"], figures["site"]["accuracy"]["patients"]) == (
        0.9,
        50,
    )
    assert figures["site"]["accuracy of linear model"]["value"] == 0.9
    assert figures["site"]["lead over clinical covariates"]["low"] > 0
    assert figures["site: <i>Ward</i> <b>0"]["accuracy"]["value"] == 0.8
    page = (cohort / "report.html").read_text()
    sections = [title.split(":")[0].split(",")[0] for title in re.findall("<h2>(.*)</h2>", page)]
    assert [*dict.fromkeys(sections)] == [
        "Abstract",
        "Introduction",
        "Methods",
        "Open science",
        "Results",
        "Discussion",
    ]
    assert "leave out 4 of 54 cases" in page
    assert "Decision curve: Renal Cell Cancer" in page
    assert "&lt;i&gt;Ward" in page
    assert not re.search(r"<[ib]>|case\d+x|mrn\d+x", page)


def test_figures_of_another_version_are_not_passed_off_as_the_bundles(
    cohort, client, shipped, tmp_path
):
    with_card(shipped, shipped.card.model_copy(update={"limits": []})).write(tmp_path)
    assert Bundle.read(tmp_path).digest != shipped.digest
    cases = {name: cohort / "cases" / name for name in ("case10x.json", "case11x.json")}

    with pytest.raises(ConfigurationError, match="serves another version"):
        validate(client, str(tmp_path), cases, cohort / "labels.csv")


def validate(client, model, cases, labels):
    report = labels.with_suffix(".html")
    return validate_at_site(
        model, cases, labels, [], None, lambda _: nullcontext(client), report, print
    )


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ("name,diagnosis\na,x\n", "columns for `name` and `label`"),
        ("name,label\na,Colon\n", "line 2 of labels.csv: `label` must be one of"),
        ("name,label\na,other\na,other\n", "lines 2 and 3 of labels.csv name one case"),
        ("name,label\nz,Glioma\n", "no label names a case"),
        ("name,label\n", "no label names a case"),
        ("name,label\na,Glioma\nb,Glioma\n", "one class only"),
        ("name,label\na,Glioma\nb,Breast Cancer\n", "answered no case. The first cause: "),
    ],
)
def test_bad_labels_get_a_clear_error(client, tmp_path, table, message):
    (tmp_path / "labels.csv").write_text(table)

    with pytest.raises(InputError, match=message):
        validate(client, "tumor-origin", {"a": b"{", "b": b"{"}, tmp_path / "labels.csv")


def test_images_are_scored_by_patient_and_absent_controls_are_explained(client, tmp_path):
    scans = {str(n): phantom(n, lobed=n % 2 == 1)[0] for n in range(3)}
    cases = {f"{n}.dcm": as_bytes(ultrasound_dataset(scan, n, 0.1)) for n, scan in scans.items()}
    table = "name,patient_id,label\n0,a,benign\n1,b,malignant\n2,a,benign\n"
    (tmp_path / "labels.csv").write_text(table)

    figures = validate(client, "breast-ultrasound", cases, tmp_path / "labels.csv")

    assert (figures["site"]["macro-AUC"].value, figures["site"]["macro-AUC"].patients) == (1, 2)
    assert (tmp_path / "labels.html").read_text().count("Not run: ") == 4
