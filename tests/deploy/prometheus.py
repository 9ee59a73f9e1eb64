"""A real Prometheus, and the queries that we ship for it."""

import json
import re
from contextlib import contextmanager

import requests
import yaml

from tests.deploy.chart import DEPLOY, container_of, selects
from tests.servers import eventually, running

RULES_FILE = DEPLOY / "prometheus" / "alerts.yaml"
RULES = [
    rule for group in yaml.safe_load(RULES_FILE.read_text())["groups"] for rule in group["rules"]
]
DASHBOARD = json.loads((DEPLOY / "grafana" / "dashboard.json").read_text())
PANELS = [target for panel in DASHBOARD["panels"] for target in panel.get("targets", ())]


def ask(path, **parameters):
    answer = requests.get(f"http://127.0.0.1:9090/api/v1/{path}", parameters, timeout=30).json()
    assert answer["status"] == "success", answer
    return answer["data"]


def series(query):
    return [one["metric"] for one in ask("query", query=query)["result"]]


@contextmanager
def prometheus(folder, config):
    (folder / "config.yaml").write_text(yaml.safe_dump(config))
    command = ["prometheus", "--config.file=config.yaml", "--storage.tsdb.path=data"]
    with running([*command, "--web.listen-address=127.0.0.1:9090"], folder):
        eventually(lambda: ask("rules"), ignoring=OSError)
        yield


def scrape_of(monitor, pods):
    """What the operator and its discovery make of a PodMonitor, but every second."""
    (endpoint,) = monitor["spec"]["podMetricsEndpoints"]
    spelling = {"targetLabel": "target_label", "sourceLabels": "source_labels"}
    targets = [
        {
            "targets": [f"{pod['status']['podIP']}:{port['containerPort']}"],
            "labels": {
                re.sub(r"\W", "_", f"__meta_kubernetes_pod_label_{name}"): value
                for name, value in pod["metadata"]["labels"].items()
            },
        }
        for pod in pods
        for port in container_of(pod).get("ports", ())
        if selects(monitor["spec"]["selector"]["matchLabels"], pod)
        and port["name"] == endpoint["port"]
    ]
    relabelings = [{spelling.get(k, k): v for k, v in r.items()} for r in endpoint["relabelings"]]
    return {
        "job_name": "pods",
        "scrape_interval": "1s",
        "static_configs": targets,
        "relabel_configs": relabelings,
    }


def check_names(query, job):
    """It runs, and asks only for metrics and labels that the scraped services have."""
    series(query)
    grouped = {name for names in re.findall(r"by \((.*?)\)", query) for name in names.split(", ")}
    selectors = re.findall(r"\b(oncopinion_\w+|process_\w+|up)\b(?:{(.*?)})?", query)
    assert selectors, query
    for name, matchers in selectors:
        assert f'job="{job}"' in matchers, query
        labels = {label for one in series(name) for label in one}
        assert grouped | set(re.findall(r'(\w+)[!=]~?=?"', matchers)) <= labels, (name, query)
