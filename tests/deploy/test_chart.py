"""What the chart renders, and what it refuses."""

import json
import re
import runpy
import sys
import tomllib

import pytest
import yaml

from oncopinion.platform.settings import Settings
from tests.conftest import ROOT
from tests.deploy.chart import (
    CHART,
    EVERYTHING,
    SERVICES,
    container_of,
    flat,
    pods_of,
    render,
    run,
    selects,
)

external = pytest.mark.external
IMAGE = {"image": {"repository": "oncopinion"}}


def variables_of(pod):
    return {one["name"]: one.get("value") for one in container_of(pod)["env"]}


def secrets_of(part):
    if isinstance(part, dict):
        named = (part.get(key, {}) for key in ("secret", "secretRef", "secretKeyRef"))
        own = {one.get("name") or one["secretName"] for one in named if one}
        return own | secrets_of([*part.values()])
    return set().union(*map(secrets_of, part)) if isinstance(part, list) else set()


def test_the_schema_is_that_of_todays_values_and_settings():
    script = runpy.run_path(ROOT / "helm" / "values_schema.py")

    stale = json.loads(script["SCHEMA_FILE"].read_text()) != script["schema"]()
    assert not stale, "run `python helm/values_schema.py`"


def test_the_chart_names_this_version():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]

    assert yaml.safe_load((CHART / "Chart.yaml").read_text())["appVersion"] == project["version"]


@external
@pytest.mark.parametrize("profile", ["example", "evaluation"])
def test_helm_lint_passes(profile):
    values = "-f", CHART / f"values-{profile}.yaml", "--set=image.repository=oncopinion"

    assert "0 chart(s) failed" in run("helm", "lint", "--strict", CHART, *values)


@external
def test_the_manuals_examples_of_values_render():
    examples = re.findall(r"```yaml\n(.*?)```", (ROOT / "docs" / "kubernetes.md").read_text(), re.S)

    assert examples
    for example in examples:
        assert render(yaml.safe_load(example)) != render()


@external
@pytest.mark.parametrize(
    ("option", "named"),
    [
        ("gpu.enable=true", "enable"),
        ("services.inferance.replicas=3", "inferance"),
        ("services.intake.resources.limits.memroy=1Gi", "memroy"),
        ("settings.oidc.isuer=x", "isuer"),
        ("services.intake.settings.load.max_calls=0", "max_calls"),
        ("networkPolicy.egress.s3.to[0].ipblock.cidr=10.0.0.0/8", "ipblock"),
        ("settings.mode=local", "mode"),
        ("settings.database_url=postgresql://u:password@h/d", "database_url"),
        ("defaults.env.ONCOPINION_MODE=local", "ONCOPINION_MODE"),
        ("user.runAsUser=0", "runAsUser"),
        ("evaluation.enabled=true", "settings.oidc is for production"),
        ("services.intake.replicas=9", "replicas of intake"),
        ("settings.dicomweb.url=https://pacs", "networkPolicy.egress.hospital.to is missing"),
        ("monitoring.prometheusOperator=true", "networkPolicy.prometheus is missing"),
        ("backup.restore=monday", "backup.claim is missing"),
        ("panels=panels.json", "--set-file"),
        (f"gpu.enabled=true,image.digest=sha256:{'0' * 64}", "gpu.digest is missing"),
    ],
)
def test_a_mistake_in_the_values_is_named(option, named):
    with pytest.raises(ChildProcessError, match=named):
        render(None, f"--set={option}")


@external
def test_without_values_all_that_is_missing_is_named_at_once():
    with pytest.raises(
        ChildProcessError, match=r"(?s)image.repository.*blob_url.*values-evaluation"
    ):
        run("helm", "template", "oncopinion", CHART)


@external
def test_each_pod_has_only_the_secrets_that_it_needs():
    records = {"oncopinion-database", "oncopinion-audit-key", "oncopinion-s3"}
    objects = render(EVERYTHING)

    assert {name: secrets_of(pod) for name, pod in pods_of(objects).items()} == {
        "gateway": {
            *("oncopinion-gateway-tls", "oncopinion-public-tls"),
            *("oncopinion-session-key", "oidc-client"),
        },
        "intake": {"oncopinion-intake-tls", "oncopinion-s3", "smart.key"},
        "inference": {"oncopinion-inference-tls", "oncopinion-s3"},
        "explanation": {"oncopinion-explanation-tls", "oncopinion-s3"},
        "registry": {"oncopinion-registry-tls", "mlflow", *records},
        "migrate": records,
        "backup": records,
        "test": {"oncopinion-gateway-tls"},
    }
    assert "Secret" not in objects


@external
def test_the_product_takes_every_pods_settings(monkeypatch):
    for pod in pods_of(render(EVERYTHING)).values():
        with monkeypatch.context() as patch:
            for name, value in variables_of(pod).items():
                patch.setenv(name, value or "postgresql://db")
            assert Settings().mode == "production"


@external
def test_one_value_puts_inference_alone_on_gpu_nodes():
    on_cpu, on_gpu = pods_of(render()), pods_of(render({"gpu": {"enabled": True}}))
    placed = pods_of(render(EVERYTHING))["inference"]["spec"]

    assert [name for name in on_cpu if on_cpu[name] != on_gpu[name]] == ["inference"]
    assert variables_of(on_cpu["inference"])["ONCOPINION_DEVICE"] == "cpu"
    assert variables_of(on_gpu["inference"])["ONCOPINION_DEVICE"] == "cuda"
    container = container_of(on_gpu["inference"])
    assert container["image"] == container_of(on_cpu["inference"])["image"] + "-cuda"
    assert container["resources"]["limits"]["nvidia.com/gpu"] == 1
    assert [one["key"] for one in placed["tolerations"]] == ["nvidia.com/gpu"]
    assert placed["nodeSelector"] == {"gpu": "yes", "pool": "clinical"}
    assert placed["runtimeClassName"] == "nvidia"


@external
def test_a_services_own_values_win_even_if_they_are_false_or_zero():
    own = {
        "autoscaling": {"enabled": False},
        "replicas": 0,
        "settings": {"drain_seconds": 0, "int8": False, "load": {"max_calls": 2_000_000}},
    }
    common = {"int8": True, "grace_seconds": 100.5, "load": {"max_mebibytes": 64}}
    objects = render({"services": {"inference": own}, "settings": common})
    deployment = objects["Deployment"]["oncopinion-inference"]["spec"]
    stated = variables_of(deployment["template"])

    assert deployment["replicas"] == 0
    assert deployment["template"]["spec"]["terminationGracePeriodSeconds"] == 111
    assert (stated["ONCOPINION_DRAIN_SECONDS"], stated["ONCOPINION_INT8"]) == ("0", "false")
    assert stated["ONCOPINION_LOAD"] == '{"max_calls":2000000,"max_mebibytes":64}'
    assert variables_of(pods_of(objects)["intake"])["ONCOPINION_DRAIN_SECONDS"] == "15"


@external
def test_an_upgrade_leaves_the_replicas_to_the_autoscalers():
    objects = render()
    scaled = [one["spec"] for one in objects["HorizontalPodAutoscaler"].values()]
    fixed = {name for name, one in objects["Deployment"].items() if "replicas" in one["spec"]}

    assert fixed == {"oncopinion-registry"}
    assert {one["scaleTargetRef"]["name"] for one in scaled} == objects["Deployment"].keys() - fixed
    assert {one["minReplicas"] for one in scaled} == {2}


@external
def test_each_service_and_budget_selects_its_own_pods_and_ports():
    objects = render(EVERYTHING)
    pods = pods_of(objects)

    for name in SERVICES:
        service, budget = (
            objects[kind][f"oncopinion-{name}"]["spec"]
            for kind in ("Service", "PodDisruptionBudget")
        )
        assert service["clusterIP"] == "None"
        for labels in (service["selector"], budget["selector"]["matchLabels"]):
            assert [one for one in pods if selects(labels, pods[one])] == [name]
    public = objects["Service"]["oncopinion"]["spec"]
    named = {one["name"]: one["containerPort"] for one in container_of(pods["gateway"])["ports"]}
    assert [one for one in pods if selects(public["selector"], pods[one])] == ["gateway"]
    assert {p["port"]: named[p["targetPort"]] for p in public["ports"]} == {50051: 50051, 443: 8443}


@external
def test_given_secrets_need_no_cert_manager_and_grpc_alone_no_session_key():
    tls = {"services": {"certManager": False, "caConfigMap": "both"}, "public": {"secret": "ours"}}
    options = "--set=tls.public.issuerRef=null,settings.web=null,user.runAsUser=null"
    objects = render({"tls": tls}, options)
    gateway = pods_of(objects)["gateway"]

    assert not {"Certificate", "Issuer"} & objects.keys()
    assert secrets_of(gateway) == {"oncopinion-gateway-tls", "ours"}
    assert '"configMap": {"items": [{"key": "ca.crt", "path": "ca.crt"}], "name": "both"}' in (
        json.dumps(gateway)
    )
    assert "ONCOPINION_WEB" not in variables_of(gateway)
    assert "runAsUser" not in gateway["spec"]["securityContext"]


@external
def test_only_a_new_release_restores():
    values = {"backup": {"claim": "backups", "restore": "monday"}}
    new, upgraded = (pods_of(render(values, *more))["migrate"] for more in ([], ["--is-upgrade"]))

    assert container_of(new)["command"] == ["oncopinion", "restore", "/backups/monday"]
    assert container_of(upgraded)["command"] == ["oncopinion", "migrate"]


@external
@pytest.mark.parametrize("release", ["1e5", "a.b", "x" * 53])
def test_any_name_of_a_release_gives_valid_names(release):
    for one in flat(render(EVERYTHING, release=release)):
        assert re.fullmatch("[a-z][-a-z0-9]{1,51}", one["metadata"]["name"])
        assert one["metadata"]["labels"]["app.kubernetes.io/instance"] == release


@external
def test_the_evaluation_profile_names_no_secret_and_keeps_records_on_a_claim():
    objects = render(IMAGE | {"evaluation": {"claim": "records"}}, profile="evaluation")
    pods = pods_of(objects)

    assert objects.keys() == {"Deployment", "Service", "ServiceAccount", "NetworkPolicy", "Pod"}
    assert not any(map(secrets_of, pods.values()))
    claimed = {"name": "home", "persistentVolumeClaim": {"claimName": "records"}}
    assert claimed in pods["evaluation"]["spec"]["volumes"]


_READ_BACK = """
import json, sys
from cloudcoil.models.cert_manager import v1 as certificates
from cloudcoil.models.prometheus_operator import v1 as monitoring
kinds = vars(certificates) | vars(monitoring)
read = [kinds[one["kind"]].model_validate(one) for one in json.load(sys.stdin)]
print(json.dumps([one.model_dump(mode="json", by_alias=True, exclude_unset=True) for one in read]))
"""


@external
def test_custom_resources_fit_their_makers_schemas(tmp_path):
    """These models are generated from the CRDs, and drop a field that they do not know."""
    custom = [one for one in flat(render(EVERYTHING)) if re.match("cert|moni", one["apiVersion"])]
    models = "cloudcoil-models-cert-manager", "cloudcoil-models-prometheus-operator"
    run(sys.executable, "-m", "uv", "pip", "install", "--target", tmp_path, *models)

    read = run(sys.executable, "-c", _READ_BACK, given=json.dumps(custom), cwd=tmp_path)

    assert len(custom) == 11
    assert json.loads(read) == custom
