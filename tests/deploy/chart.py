"""The chart, as Helm renders it."""

import json
import subprocess
from functools import cache

import yaml

from tests.conftest import ROOT

CHART, DEPLOY = ROOT / "helm" / "oncopinion", ROOT / "deploy"
SERVICES = ("gateway", "intake", "inference", "explanation", "registry")
COMPONENT = "app.kubernetes.io/component"


def peers(number):
    return [{"ipBlock": {"cidr": f"192.0.2.{number}/32"}}]


# With values-example.yaml, every template and nearly every branch.
EVERYTHING = {
    "image": {"pullSecrets": ["pull"]},
    "settings": {
        "fhir": {"url": "https://ehr.example.org/fhir"},
        "tracing": {"endpoint": "https://traces.example.org:4317"},
    },
    "panels": '{"format": 1, "panels": {"small": ["KRAS"]}}',
    "secrets": {"oidcClient": "oidc-client", "mlflow": "mlflow"},
    "trustConfigMap": "trust",
    "service": {"type": "LoadBalancer", "loadBalancerSourceRanges": ["198.51.100.0/24"]},
    "gpu": {"enabled": True, "runtimeClassName": "nvidia", "nodeSelector": {"gpu": "yes"}},
    "defaults": {"nodeSelector": {"pool": "clinical"}, "podLabels": {"team": "ml"}},
    "services": {"intake": {"secretFiles": ["smart.key"]}},
    "networkPolicy": {
        "prometheus": peers(1),
        "egress": {"hospital": {"to": peers(50)}, "tracing": {"to": peers(60), "ports": [4317]}},
    },
    "monitoring": {"prometheusOperator": True, "dashboard": True, "labels": {"release": "p"}},
    "backup": {"claim": "backups"},
}


def run(*command, given=None, **options):
    """Its output. If it fails, the error has what it said."""
    done = subprocess.run(
        list(map(str, command)), input=given, capture_output=True, text=True, **options
    )
    if done.returncode:
        raise ChildProcessError(done.stdout + done.stderr)
    return done.stdout


def chart_arguments(profile, release="oncopinion"):
    """Further values come on standard input."""
    return [release, CHART, "-f", CHART / f"values-{profile}.yaml", "-f", "-"]


@cache
def _template(values, profile, release, options):
    arguments = chart_arguments(profile, release)
    return run("helm", "template", *arguments, "-n", "site", *options, given=values)


def render(values=None, *options, profile="example", release="oncopinion"):
    """Objects by kind, then by name."""
    text, objects = _template(json.dumps(values or {}), profile, release, options), {}
    for one in filter(None, yaml.load_all(text, yaml.CSafeLoader)):
        assert one["metadata"]["name"] not in objects.setdefault(one["kind"], {})
        objects[one["kind"]][one["metadata"]["name"]] = one
    return objects


def flat(objects):
    return [one for named in objects.values() for one in named.values()]


def pods_of(objects):
    """Every pod and template of one, by component."""
    specs = (one["spec"].get("jobTemplate", one)["spec"] for one in flat(objects) if "spec" in one)
    found = [*objects["Pod"].values(), *(spec["template"] for spec in specs if "template" in spec)]
    return {pod["metadata"]["labels"][COMPONENT]: pod for pod in found}


def container_of(pod):
    (container,) = pod["spec"]["containers"]
    return container


def selects(labels, pod):
    return labels.items() <= pod["metadata"]["labels"].items()
