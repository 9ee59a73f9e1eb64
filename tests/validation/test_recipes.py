"""Omics recipes, examined on synthetic cohorts whose truth is known."""

import json
from dataclasses import replace

import numpy as np
import pytest
from lifelines.utils import concordance_index
from typer.testing import CliRunner

from oncopinion.bundle.omics.card import Input
from oncopinion.cli.main import app
from oncopinion.platform.errors import InputError
from oncopinion_models.omics.cohort import Cohort, Outcome
from oncopinion_models.omics.knowledge import Knowledge
from oncopinion_models.omics.study import Study
from oncopinion_models.validation import fits
from oncopinion_models.validation.labels import read_labels
from oncopinion_models.validation.omics import examine_study
from oncopinion_models.validation.report import write_report
from oncopinion_models.validation.scoring import CONTROLS, MODEL, REWIRED
from tests.omics import patients, synthetic

SETS = {f"set {n}": [f"G{n}-{k}" for k in range(3 + n % 5)] for n in range(50)}
KNOWLEDGE = Knowledge("Sets", {n: {"name": n, "children": [], "genes": g} for n, g in SETS.items()})
CAUSE = "set 10"  # Among the smallest.


def cohort(rows, seed):
    genes, draw = [gene for its in SETS.values() for gene in its], np.random.default_rng(seed)
    values = draw.normal(size=(rows, len(genes))).astype(np.float32)
    high = values[:, np.isin(genes, SETS[CAUSE])].sum(1) + draw.normal(0, 0.5, rows) > 0
    outcome = Outcome("classes", ["low", "high"], high.astype(int), np.ones(rows, bool))
    inputs = [Input(layer="expression", name=gene) for gene in genes]
    return Cohort(np.array([f"{seed}-{n}" for n in range(rows)]), inputs, values, outcome)


def test_planted_pathways_are_found_and_shuffled_labels_give_nothing(tmp_path):
    (tmp_path / "drivers.csv").write_text("".join(f"{g},x\n" for g in ["Gene", *SETS[CAUSE]]))
    plan = {"folds": 2, "seeds": 3, "shuffles": 9, "plantings": 2, "drivers": "drivers.csv"}
    training = {"members": 1, "epochs": 3, "batch_size": 100, "learning_rate": 0.05, "dropout": 0}
    recipe = synthetic.tiny_recipe("breast-subtype", validation=plan, training=training)
    study = Study(recipe, KNOWLEDGE, cohort(500, 0), {"elsewhere": cohort(100, 1)}, tmp_path)

    findings = examine_study(study, None, None, print)

    checks = findings.pathways
    assert checks.standing.stable == [CAUSE]
    assert len(checks.recovered) == 10
    assert np.mean(checks.recovered) >= 0.8
    assert checks.planted_over_bar > 0
    assert checks.stable_when_shuffled == 0
    assert checks.score_when_shuffled.low < 0.5 < checks.score_when_shuffled.high
    assert (checks.drivers.found, checks.drivers.p < 0.01) == (3, True)
    assert len(findings.cross_checks) == 4
    assert all(check.by_patient > 0.8 for check in findings.cross_checks)
    assert findings.validation["elsewhere"]["AUC"].low > 0.5
    assert findings.development.leads[REWIRED].value != 0
    write_report(tmp_path / "report.html", recipe.card, findings, {})
    assert "1 of 50 are stable" in (tmp_path / "report.html").read_text()


def test_a_folds_outcomes_cannot_reach_its_predictions_and_a_run_resumes(tmp_path, monkeypatch):
    recipe, known, _ = synthetic.tiny_model("breast-prognosis")
    train, test = known.take(np.arange(100)), known.take(np.arange(100, 150))
    study = Study(recipe, synthetic.KNOWLEDGE, known, {}, tmp_path)
    others = test.values.copy()
    others[1:] += 3
    altered = replace(test, values=others, outcome=test.outcome.take(np.arange(50)[::-1]))

    first, second = (
        fits.Fits(study, tmp_path, print).beside_controls(train, [its], 0)
        for its in (test, altered)
    )
    monkeypatch.delattr(fits, "fit")
    again = fits.Fits(study, tmp_path, print).beside_controls(train, [test], 0)

    for name in (MODEL, *CONTROLS):
        assert first[name][0] == pytest.approx(second[name][0])
        assert first[name][1:] != pytest.approx(second[name][1:])
        assert (first[name] == again[name]).all()


def test_a_survival_bundle_is_scored_at_a_site_against_its_own_reference(tmp_path):
    recipe, _, fitted = synthetic.tiny_model("cox-nnet")
    synthetic.tiny_bundle("cox-nnet").write(tmp_path / "bundle")
    site, _ = synthetic.planted(
        "survival", recipe.data.layers, recipe.data.clinical, rows=36, seed=1
    )
    months, events = site.outcome.values, site.outcome.events
    lines = ["patient id\tmonths\tevent"]
    for row, name in enumerate(site.patients):
        (folder := tmp_path / "cases" / name).mkdir(parents=True)
        for n, content in enumerate(patients.files(site, row, "renal cell carcinoma")):
            (folder / f"{n}.csv").write_bytes(content)
        lines.append(f"{name}\t{months[row]}\t{events[row]}")
    (tmp_path / "labels.tsv").write_text("\n".join(lines))

    def run(*arguments):
        done = CliRunner().invoke(
            app, [*map(str, arguments)], env={"ONCOPINION_HOME": str(tmp_path)}
        )
        assert done.exit_code == 0, done.exception
        return done.stdout

    run("knowledge", "reference", tmp_path / "cases", "--disease", "Renal Cell Cancer")
    files = {"cases": "cases", "labels": "labels.tsv", "report": "report.html"}
    printed = run(
        "validate",
        tmp_path / "bundle",
        "--json",
        *(f"--{k}={tmp_path / v}" for k, v in files.items()),
    )

    expected = concordance_index(months, -fitted.predict(replace(site, site="own"))[:, 0], events)
    assert json.loads(printed)["site"]["C-index"]["value"] == pytest.approx(expected, abs=1e-3)
    assert "Log-rank" in (tmp_path / "report.html").read_text()


@pytest.mark.parametrize(
    ("row", "message"),
    [("a,-1,1", "from 0"), ("a,1826,1", "not days"), ("a,3,2", "`event` must be 1")],
)
def test_impossible_follow_up_is_refused(tmp_path, row, message):
    (tmp_path / "labels.csv").write_text(f"name,months,event\n{row}\n")

    with pytest.raises(InputError, match=f"line 2 .*{message}"):
        read_labels(tmp_path / "labels.csv", synthetic.tiny_bundle("cox-nnet").card)
