"""The files of deploy/, each read by its own tool."""

import json
import sys
from pathlib import Path

import pytest
import yaml

from tests.deploy.chart import DEPLOY, SERVICES, run
from tests.deploy.prometheus import RULES

pytestmark = pytest.mark.external

RULE_TESTS = Path(__file__).with_name("alerts.test.yaml")


def test_hadolint_finds_nothing():
    assert run(Path(sys.executable).with_name("hadolint"), DEPLOY / "Dockerfile") == ""


def test_compose_gives_the_gpu_to_inference_alone_and_mounts_files_that_exist():
    files = "-f", DEPLOY / "compose.yaml", "-f", DEPLOY / "compose.cuda.yaml"
    stated = run("docker-compose", *files, "--profile=monitoring", "config", "--format=json")
    services = json.loads(stated)["services"]

    assert services.keys() == {*SERVICES, "prometheus", "grafana"}
    assert [name for name, one in services.items() if "deploy" in one] == ["inference"]
    assert services["inference"]["environment"]["ONCOPINION_DEVICE"] == "cuda"
    for service in services.values():
        assert all(Path(v["source"]).exists() for v in service["volumes"] if v["type"] == "bind")


def test_promtool_accepts_the_configuration_with_its_rules():
    checked = run("promtool", "check", "config", DEPLOY / "prometheus" / "prometheus.yaml")

    assert f"{len(RULES)} rules found" in checked


def test_each_alert_has_a_remedy_and_fires_when_it_should():
    cases = yaml.safe_load(RULE_TESTS.read_text())["tests"]
    firing = [s["labels"] for c in cases for t in c["promql_expr_test"] for s in t["exp_samples"]]

    assert "SUCCESS" in run("promtool", "test", "rules", RULE_TESTS)
    for rule in RULES:
        assert any(f'alertname="{rule["alert"]}"' in labels for labels in firing), rule["alert"]
        assert len(rule["annotations"]["remedy"].splitlines()) == 1
