"""The image at work: under the chart against a real API server, and under Compose.

They are in one file so that the image is built once. Those of production follow one release through
its life, in order.
"""

import json
import re
import shlex
from contextlib import ExitStack
from copy import deepcopy
from pathlib import Path

import pytest
import requests
import yaml

from tests.deploy import prometheus
from tests.deploy.chart import (
    DEPLOY,
    EVERYTHING,
    SERVICES,
    container_of,
    flat,
    pods_of,
    render,
    run,
)
from tests.deploy.cluster import control_plane
from tests.deploy.containers import Container, built_image, private_network, scratch
from tests.deploy.node import Node
from tests.deploy.production import Production
from tests.servers import eventually

pytestmark = pytest.mark.external

REPORT, SCAN = "examples/synthetic-unknown-primary.json", "examples/synthetic-breast-ultrasound.dcm"
STRICT_DRY_RUN = "--dry-run=server", "--warnings-as-errors", "--validate=strict"
IMAGE = {"image": {"repository": "oncopinion"}}


@pytest.fixture(scope="module")
def image(tmp_path_factory):
    """From here on, there is no network but a private loopback."""
    with built_image(tmp_path_factory.mktemp("image")) as built, private_network():
        yield built


@pytest.fixture(scope="module")
def cluster(image, tmp_path_factory):
    with control_plane(tmp_path_factory.mktemp("cluster")) as started:
        yield started


@pytest.fixture(scope="module")
def node(cluster, image, tmp_path_factory):
    with Node(cluster, image, tmp_path_factory.mktemp("node")).running() as started:
        yield started


def first_label(printed):
    (assessment,) = json.loads(printed)["assessments"]
    assert assessment["explanation"]
    return assessment["prediction"]["classes"][0]["label"]


@pytest.fixture(scope="module")
def expected(image, tmp_path_factory):
    """The first labels that the image gives alone, as its own user."""
    folder = tmp_path_factory.mktemp("alone")
    mounts = {path: (scratch(folder), False) for path in ("/tmp", "/var/lib/oncopinion")}
    asking = [*image.config["Entrypoint"], "ask", "--json"]
    return {
        case: first_label(Container(image, [*asking, case], {}, mounts).output())
        for case in (REPORT, SCAN)
    }


def test_the_image_gives_opinions_without_root_or_torch(image, expected):
    status = Container(image, ["cat", "/proc/self/status"], {}, {}).output()

    assert expected == {REPORT: "Non Small Cell Lung Cancer", SCAN: "malignant"}
    assert re.search(r"Uid:\s+10001\s", status)
    assert re.search(r"CapEff:\s+0+\n", status)
    packages = {path.name for path in image.root.glob("opt/oncopinion/lib/*/site-packages/*")}
    assert {"psycopg", "boto3"} <= packages
    assert not {"torch", "scipy", "nvidia", "pip", "uv"} & packages
    with pytest.raises(ChildProcessError, match="Read-only file system"):
        Container(image, ["touch", "/var/tmp/file"], {}, {}).output()


@pytest.mark.parametrize(("profile", "values"), [("example", EVERYTHING), ("evaluation", IMAGE)])
def test_every_object_passes_a_dry_run_at_the_restricted_level(cluster, profile, values):
    objects = render(values, profile=profile)
    # A pod, unlike a template, is refused if its account is missing.
    cluster.apply(accounts := flat({"": objects["ServiceAccount"]}))

    printed = cluster.apply(flat(objects), *STRICT_DRY_RUN)

    cluster.kubectl("delete", "serviceaccount", *(one["metadata"]["name"] for one in accounts))
    assert printed.count("(server dry run)") == len(flat(objects))


def test_a_pod_that_may_gain_privileges_fails_that_dry_run(cluster):
    objects = deepcopy(render(EVERYTHING))
    container_of(pods_of(objects)["inference"])["securityContext"]["allowPrivilegeEscalation"] = (
        True
    )

    with pytest.raises(ChildProcessError, match='violate PodSecurity "restricted'):
        cluster.apply(flat({"": objects["Deployment"]}), *STRICT_DRY_RUN)


class TestProduction:
    @pytest.fixture(scope="class")
    @staticmethod
    def installed(cluster, node, tmp_path_factory):
        with Production(cluster, node, tmp_path_factory.mktemp("production")) as site:
            cluster.release("install", site.values, "--wait")
            yield site
            site.uninstall()

    @pytest.fixture(scope="class")
    @staticmethod
    def opinion(installed):
        """The first, after the shipped models are approved and promoted."""
        for version in json.loads(installed.cli("model", "list", "--json"))["versions"]:
            name, number, digest = (version["model"][k] for k in ("name", "version", "digest"))
            if name in ("tumor-origin", "breast-ultrasound"):
                installed.cli("model", "approve", name, number, "--digest", digest)
                installed.cli("model", "promote", name, number)
        eventually(lambda: installed.node.pod("inference").container.log.count("runs on cpu") == 2)
        # For the metrics, which should have an abstention too.
        assert "abstention" in installed.cli("ask", REPORT, "--model=breast-ultrasound", "--json")
        return installed.cli("ask", REPORT, "--json")

    def test_it_becomes_ready_after_the_migration_and_before_any_approval(self, installed, node):
        started = [pod.component for pod in node.started]

        assert started[-6] == "migrate"
        assert sorted(started[-5:]) == sorted(SERVICES)
        with pytest.raises(ChildProcessError, match="no model in service"):
            installed.cli("ask", REPORT)

    def test_it_gives_opinions_and_tells_mlflow(self, installed, opinion, expected):
        alias = f"{installed.mlflow}/api/2.0/mlflow/registered-models/alias"
        champion = requests.get(alias, {"name": "tumor-origin", "alias": "champion"}, timeout=30)

        assert first_label(opinion) == expected[REPORT]
        assert first_label(installed.cli("ask", SCAN, "--json")) == expected[SCAN]
        assert champion.json()["model_version"]["version"] == "1"
        assert installed.page("/cds-services").json()["services"]

    def test_every_line_of_the_services_logs_is_json(self, opinion, node):
        for name in SERVICES:
            lines = node.pod(name).container.log.splitlines()
            assert lines
            assert all(isinstance(json.loads(line), dict) for line in lines)

    def test_prometheus_has_what_the_dashboard_and_the_rules_ask_for(
        self, installed, opinion, cluster, tmp_path
    ):
        monitor, rules = (
            json.loads(cluster.kubectl("get", kind, "oncopinion", "-o=json"))
            for kind in ("podmonitor", "prometheusrule")
        )
        (tmp_path / "rules.yaml").write_text(yaml.safe_dump(rules["spec"]))
        scrape = prometheus.scrape_of(monitor, cluster.call("GET", "pods")["items"])
        config = {"scrape_configs": [scrape], "rule_files": ["rules.yaml"]}
        with prometheus.prometheus(tmp_path, config):
            eventually(lambda: len(prometheus.series("up == 1")) == 5)
            eventually(lambda: prometheus.series("oncopinion_model_drift"))
            alerts = [r for group in prometheus.ask("rules")["groups"] for r in group["rules"]]
            panels = [
                one["expr"].replace("$job", "site/oncopinion").replace("$__rate_interval", "1m")
                for one in prometheus.PANELS
            ]

            assert {one["component"] for one in prometheus.series("up")} == {*SERVICES}
            assert len(alerts) == len(prometheus.RULES)
            for query in [*panels, *(alert["query"] for alert in alerts)]:
                prometheus.check_names(query, "site/oncopinion")
            # The test's certificates last for days, not months.
            firing = [alert["name"] for alert in alerts if prometheus.series(alert["query"])]
            assert firing == ["OncopinionCertificateExpiring"]

    def test_an_upgrade_rolls_out_settings_and_panels_and_keeps_the_records(
        self, installed, opinion, cluster, node
    ):
        before = [node.pod(name) for name in (*SERVICES, "migrate")]
        values = deepcopy(installed.values)
        values["panels"] = json.dumps({"format": 1, "panels": {"site-panel": ["KRAS", "TP53"]}})
        values["settings"]["assays"] = {"$(ONCOPINION_HOME) $$": {"panel": "site-panel"}}
        values["tls"]["services"] = {"caConfigMap": "authorities"}
        installed.trust(installed.old, installed.new)

        cluster.release("upgrade", values, "--wait")

        assert [pod.container.process.poll() for pod in before] == [0] * 6
        assert node.pod("migrate") is not before[-1]
        assert "reproduced" in installed.cli("audit", "replay", json.loads(opinion)["id"])
        case = installed.cli(
            "inspect", installed.variants, "--assay", "$(ONCOPINION_HOME) $$", "--json"
        )
        assert "TP53" in case

    def test_the_ca_is_changed_without_a_restart_and_helm_test_sees_a_wrong_one(
        self, installed, opinion, cluster, node
    ):
        before = [node.pod(name) for name in SERVICES]

        installed.issue_certificates(installed.new, "public", "gateway", "registry")
        assert first_label(installed.cli("ask", REPORT, "--json")) == first_label(opinion)
        assert installed.page("/cds-services").ok

        installed.issue_certificates(installed.new, "intake", "inference")
        installed.trust(installed.new)
        with pytest.raises(ChildProcessError, match="failed"):
            cluster.helm("test", "oncopinion")
        assert "explanation: UNAVAILABLE" in node.pod("test").container.log
        assert "intake: SERVING" in node.pod("test").container.log

        installed.issue_certificates(installed.new, "explanation")
        cluster.helm("test", "oncopinion")
        assert all(pod.runs() for pod in before)

    def test_a_new_release_restores_the_scheduled_backup(self, installed, opinion, cluster, node):
        cluster.kubectl("create", "job", "now", "--from=cronjob/oncopinion-backup")
        cluster.kubectl("wait", "job/now", "--for=condition=complete", "--timeout=2m")
        (folder,) = node.claims["backups"].iterdir()
        installed.uninstall()
        cluster.set_secrets({"oncopinion-database": {"url": installed.postgres.new_database()}})
        values = deepcopy(installed.values)
        values["backup"]["restore"] = folder.name
        values["settings"]["blob_url"] = "s3://site/restored"
        values["defaults"] |= {"replicas": 0, "autoscaling": {"enabled": False}}

        cluster.release("install", values)

        assert re.fullmatch(r"\d{4}-\d\d-\d\dT\d{6}Z", folder.name)
        job = node.pod("migrate")
        assert "Restored" in job.container.log
        found = job.start("oncopinion", "audit", "search", "--action=opinion.give", "--json")
        assert json.loads(opinion)["id"] in found.output()


def test_the_evaluation_profile_needs_nothing_else_and_its_notes_are_true(cluster, node, expected):
    notes = cluster.release("install", IMAGE, "--wait", profile="evaluation")
    try:
        asking, reading = re.findall(r"exec deploy/oncopinion-evaluation -- (.*)", notes)
        pod = node.pod("evaluation")

        assert first_label(pod.start(*shlex.split(asking), "--json").output()) == expected[REPORT]
        assert len(pod.start(*shlex.split(reading)).output()) >= 32
        assert requests.get(re.search(r"http://[\d.:]+", notes)[0], timeout=30).ok
        cluster.helm("test", "oncopinion")
    finally:
        cluster.helm("uninstall", "oncopinion")
        eventually(lambda: not any(pod.runs() for pod in node.started))


def test_compose_gives_an_opinion_and_its_prometheus_finds_the_services(image, expected, tmp_path):
    stated = run("docker-compose", "-f", DEPLOY / "compose.yaml", "config", "--format=json")
    services, home = json.loads(stated)["services"], tmp_path / "home"
    # A new volume begins as a copy of the image's folder.
    run("cp", "-a", image.root / "var/lib/oncopinion", home)

    def start(service, *command):
        mounts = {path: (scratch(tmp_path), False) for path in service["tmpfs"]} | {
            one["target"]: (Path(tmp_path, one["source"]), one.get("read_only", False))
            for one in service["volumes"]
        }
        return Container(image, command, service["environment"], mounts)

    config = yaml.safe_load((DEPLOY / "prometheus" / "prometheus.yaml").read_text())
    config |= {"global": {"scrape_interval": "1s"}, "rule_files": []}
    with ExitStack() as stack:
        stack.enter_context(prometheus.prometheus(tmp_path, config))
        for service in services.values():
            stack.callback(start(service, *image.config["Entrypoint"], *service["command"]).kill)
        eventually(lambda: len(prometheus.series("up == 1")) == 5)
        for service in services.values():
            check = service["healthcheck"]["test"][1].replace("$$", "$")
            eventually(
                lambda s=service, c=check: start(s, "sh", "-c", c).output(), ignoring=OSError
            )

        asking = "oncopinion", "ask", SCAN, "--json", "--server", "127.0.0.1:50051"
        assert first_label(start(services["gateway"], *asking).output()) == expected[SCAN]
        for one in prometheus.series("oncopinion_calls_in_flight"):
            assert one["component"] == one["service"]
