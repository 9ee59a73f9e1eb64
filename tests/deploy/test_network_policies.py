"""Who may connect to whom, worked out by Kubernetes' rules from the rendered policies."""

import pytest

from tests.deploy.chart import EVERYTHING, SERVICES, pods_of, render, selects

pytestmark = pytest.mark.external

OUTSIDE = {
    "192.0.2.1/32": "prometheus",
    "192.0.2.10/32": "database",
    "192.0.2.20/32": "s3",
    "192.0.2.30/32": "mlflow",
    "192.0.2.40/32": "oidc",
    "192.0.2.50/32": "hospital",
    "192.0.2.60/32": "tracing",
    "198.51.100.0/24": "clients",
}


def allowed(objects, direction):
    """The source, destination and port of each connection that one side's policies allow."""
    pods, found = pods_of(objects), set()

    def chosen(selector):
        return [name for name, pod in pods.items() if selects(selector["matchLabels"], pod)]

    def names(peer):
        if "ipBlock" in peer:
            return [OUTSIDE[peer["ipBlock"]["cidr"]]]
        return ["dns"] if "namespaceSelector" in peer else chosen(peer["podSelector"])

    for policy in (one["spec"] for one in objects["NetworkPolicy"].values()):
        assert policy["policyTypes"] == ["Ingress", "Egress"]
        for rule in policy.get(direction) or ():
            stated = rule.get("from") or rule.get("to")
            others = [name for peer in stated for name in names(peer)] if stated else ["anyone"]
            ports = [one["port"] for one in rule.get("ports", ())] or ["any"]
            found |= {
                (own, other, port) if direction == "egress" else (other, own, port)
                for own in chosen(policy["podSelector"])
                for other in others
                for port in ports
            }
    denying = objects["NetworkPolicy"]["oncopinion-deny"]["spec"]
    assert chosen(denying["podSelector"]) == list(pods)
    return found


def test_each_pod_reaches_what_it_needs_and_nothing_else():
    objects, grpc = render(EVERYTHING), dict(zip(SERVICES, range(50051, 50056), strict=True))
    within = {
        *((caller, name, grpc[name]) for caller in ("gateway", "test") for name in SERVICES[1:]),
        ("inference", "registry", 50055),
        ("test", "gateway", 8051),
    }

    assert allowed(objects, "ingress") == within | {
        ("clients", "gateway", 50051),
        ("clients", "gateway", 8443),
        *(("prometheus", name, port) for port, name in enumerate(SERVICES, 9051)),
    }
    assert allowed(objects, "egress") == within | {
        *((name, "dns", 53) for name in pods_of(objects)),
        *((name, "tracing", 4317) for name in SERVICES),
        *((name, "s3", 443) for name in (*SERVICES[1:], "migrate", "backup")),
        *((name, "database", 5432) for name in ("registry", "migrate", "backup")),
        ("registry", "mlflow", 443),
        ("gateway", "oidc", 443),
        ("intake", "hospital", "any"),
    }


def test_an_empty_list_of_peers_opens_nothing():
    objects = render({"image": {"repository": "oncopinion"}}, profile="evaluation")
    probing = {("test", "evaluation", 8051)}

    assert allowed(objects, "ingress") == probing
    assert allowed(objects, "egress") == probing | {("test", "dns", 53), ("evaluation", "dns", 53)}


def test_the_migration_brings_its_own_policy_and_account():
    objects = render()
    job, policy, account = (
        objects[kind]["oncopinion-migrate"]["metadata"]["annotations"]
        for kind in ("Job", "NetworkPolicy", "ServiceAccount")
    )

    for earlier in (policy, account):
        assert earlier["helm.sh/hook"] == job["helm.sh/hook"]
        assert int(earlier["helm.sh/hook-weight"]) < int(job.get("helm.sh/hook-weight", 0))
