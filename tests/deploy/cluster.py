"""A real API server with its controllers. It has no node."""

import json
import secrets
from contextlib import ExitStack, contextmanager

import requests

from tests.deploy.chart import chart_arguments, run
from tests.servers import eventually, running

ADDRESS = "https://127.0.0.1:6443"
_CONTROLLERS = "deployment,replicaset,job,serviceaccount,garbagecollector"
_CUSTOM_KINDS = {
    "cert-manager.io": ("Certificate", "Issuer"),
    "monitoring.coreos.com": ("PodMonitor", "PrometheusRule"),
}


class Cluster:
    """Its namespace `site` enforces the restricted level."""

    def __init__(self, folder):
        self.token, self.kubeconfig = secrets.token_hex(), folder / "kubeconfig"
        self._session, self._ca_file = requests.Session(), str(folder / "apiserver.crt")
        self._session.headers["Authorization"] = f"Bearer {self.token}"
        self._options = ["--kubeconfig", self.kubeconfig, "--namespace", "site"]
        self._cache = folder / "cache"
        parts = {
            "cluster": {"server": ADDRESS, "certificate-authority": self._ca_file},
            "user": {"token": self.token},
            "context": {"cluster": "test", "user": "test"},
        }
        config = {f"{kind}s": [{"name": "test", kind: part}] for kind, part in parts.items()}
        self.kubeconfig.write_text(json.dumps(config | {"current-context": "test"}))

    def call(self, method, path, body=None):
        """None if it is not there."""
        kind = "merge-patch+json" if method == "PATCH" else "json"
        response = self._session.request(
            method,
            f"{ADDRESS}/api/v1/namespaces/site/{path}",
            json=body,
            headers={"Content-Type": f"application/{kind}"},
            verify=self._ca_file,
            timeout=30,
        )
        assert response.ok or response.status_code == 404, response.text
        return response.json() if response.ok else None

    def kubectl(self, *arguments, given=None):
        return run("kubectl", *self._options, "--cache-dir", self._cache, *arguments, given=given)

    def apply(self, objects, *options):
        listed = json.dumps({"apiVersion": "v1", "kind": "List", "items": objects})
        return self.kubectl("apply", "-f", "-", *options, given=listed)

    def helm(self, *arguments, given=None):
        return run("helm", *self._options, *arguments, "--timeout=3m", given=given)

    def release(self, verb, values, *options, profile="example"):
        return self.helm(verb, *chart_arguments(profile), *options, given=json.dumps(values))

    def set_secrets(self, contents):
        secret = {"apiVersion": "v1", "kind": "Secret"}
        self.apply(
            [secret | {"metadata": {"name": n}, "stringData": d} for n, d in contents.items()]
        )


def _definition(group, kind):
    """Any content passes: test_chart.py holds it to the makers' schemas."""
    plural = f"{kind.lower()}s"
    schema = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
    return {
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": f"{plural}.{group}"},
        "spec": {
            "group": group,
            "scope": "Namespaced",
            "names": {"kind": kind, "plural": plural},
            "versions": [{"name": "v1", "served": True, "storage": True, "schema": schema}],
        },
    }


@contextmanager
def control_plane(folder):
    """It takes the usual ports, so start it in a private network."""
    cluster, etcd = Cluster(folder), "http://127.0.0.1:2379"
    (folder / "tokens").write_text(f"{cluster.token},admin,1,system:masters")
    run("openssl", "genrsa", "-out", folder / "accounts.key", 2048)
    api_server = [
        *("kube-apiserver", f"--etcd-servers={etcd}", "--bind-address=127.0.0.1"),
        *("--advertise-address=127.0.0.1", "--endpoint-reconciler-type=none", "--cert-dir=."),
        *("--token-auth-file=tokens", "--authorization-mode=RBAC"),
        *("--service-cluster-ip-range=10.0.0.0/24", f"--service-account-issuer={ADDRESS}"),
        *(f"--service-account-{use}-file=accounts.key" for use in ("key", "signing-key")),
    ]
    controllers = [
        *("kube-controller-manager", f"--kubeconfig={cluster.kubeconfig}", "--secure-port=0"),
        *("--leader-elect=false", f"--controllers={_CONTROLLERS}"),
    ]
    levels = {f"pod-security.kubernetes.io/{mode}": "restricted" for mode in ("enforce", "warn")}
    with ExitStack() as stack:
        stores = ["etcd", f"--listen-client-urls={etcd}", f"--advertise-client-urls={etcd}"]
        stack.enter_context(running([*stores, "--listen-peer-urls=http://127.0.0.1:2380"], folder))
        stack.enter_context(running(api_server, folder))
        eventually(lambda: cluster.call("GET", "pods"), ignoring=(OSError, AssertionError))
        eventually(lambda: cluster.kubectl("get", "--raw=/readyz"), ignoring=ChildProcessError)
        site = {
            "apiVersion": "v1",
            "kind": "Namespace",
            "metadata": {"name": "site", "labels": levels},
        }
        cluster.apply(
            [site, *(_definition(g, k) for g, kinds in _CUSTOM_KINDS.items() for k in kinds)]
        )
        stack.enter_context(running(controllers, folder))
        yield cluster
