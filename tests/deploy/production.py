"""What a site brings to the chart: its servers, Secrets and values."""

import json
import secrets
import time
from contextlib import ExitStack
from datetime import UTC, datetime, timedelta

import requests
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from tests import servers
from tests.conftest import ROOT, run_cli
from tests.deploy.chart import SERVICES, peers, render
from tests.identities import Provider

_URL, _PEM = "https://localhost:8443", serialization.Encoding.PEM


class Issuer:
    """Each has a name of its own, or a file that trusts two would trust only the first."""

    def __init__(self, name):
        self._name, self._key = name, ec.generate_private_key(ec.SECP256R1())
        self.certificate = self._sign(name, self._key, x509.BasicConstraints(True, None))

    def secret_for(self, spec):
        """With the names of a cert-manager Certificate, and no others."""
        key, names = ec.generate_private_key(ec.SECP256R1()), [*map(x509.DNSName, spec["dnsNames"])]
        names += map(x509.UniformResourceIdentifier, spec.get("uris", ()))
        unencrypted = serialization.PrivateFormat.TraditionalOpenSSL, serialization.NoEncryption()
        return {
            "tls.crt": self._sign(spec["secretName"], key, x509.SubjectAlternativeName(names)),
            "tls.key": key.private_bytes(_PEM, *unencrypted).decode(),
            "ca.crt": self.certificate,
        }

    def _sign(self, name, key, extension):
        names = (x509.Name.from_rfc4514_string(f"CN={one}") for one in (self._name, name))
        days = (datetime.now(UTC) + timedelta(count) for count in (-1, 3))
        built = x509.CertificateBuilder(
            *names, key.public_key(), x509.random_serial_number(), *days
        )
        signed = built.add_extension(extension, critical=False).sign(self._key, hashes.SHA256())
        return signed.public_bytes(_PEM).decode()


class Production(ExitStack):
    def __init__(self, cluster, node, folder):
        super().__init__()
        self._cluster, self.node, self._folder = cluster, node, folder
        self.old, self.new, self._public_ca = Issuer("old"), Issuer("new"), folder / "ca.crt"
        self.variants = folder / "variants.csv"
        self.variants.write_text("gene,protein_change\nKRAS,G12D\n")

    def __enter__(self):
        with ExitStack() as stack:
            self._start(stack.enter_context)
            self.push(stack.pop_all())
        return self

    def _start(self, enter):
        for name in ("s3", "mlflow"):
            (self._folder / name).mkdir()
        self.postgres, keys = enter(servers.postgres()), enter(servers.s3(self._folder / "s3"))
        self.mlflow = enter(
            servers.mlflow_server(self._folder / "mlflow", self.postgres.new_database(), keys)
        )
        provider = Provider(lambda answer: enter(servers.http_server(answer)))
        token = provider.token("clinician", "model-owner", "approver", "auditor")
        (self._folder / "token").write_text(token)
        self.values = {
            "settings": {
                "blob_url": "s3://site/first",
                "mlflow_uri": self.mlflow,
                "oidc": provider.settings,
                "web": {"url": _URL},
                "drain_seconds": 0.5,
            },
            "tls": {"public": {"dnsNames": ["localhost"]}},
            # The node has room for one pod of each.
            "defaults": {
                "replicas": 1,
                "minReadySeconds": 0,
                "rollingUpdate": {"maxSurge": 0, "maxUnavailable": 1},
            },
            "networkPolicy": {"prometheus": peers(1)},
            "monitoring": {"prometheusOperator": True, "dashboard": True},
            "backup": {"claim": "backups"},
        }
        self._cluster.set_secrets(
            {
                "oncopinion-database": {"url": self.postgres.new_database()},
                "oncopinion-audit-key": {"audit.key": secrets.token_hex()},
                "oncopinion-session-key": {"session.key": secrets.token_hex()},
                "oncopinion-s3": keys,
            }
        )
        self.issue_certificates(self.old, "public", *SERVICES)

    def issue_certificates(self, issuer, *names):
        """In place of cert-manager."""
        stated = render(self.values)["Certificate"]
        specs = [stated[f"oncopinion-{name}"]["spec"] for name in names]
        self._cluster.set_secrets({one["secretName"]: issuer.secret_for(one) for one in specs})
        if "public" in names:
            self._public_ca.write_text(issuer.certificate)
        self._update_pods()

    def trust(self, *issuers):
        """In the ConfigMap `authorities`."""
        data = {"ca.crt": "".join(issuer.certificate for issuer in issuers)}
        metadata = {"name": "authorities"}
        self._cluster.apply(
            [{"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": data}]
        )
        self._update_pods()

    def _update_pods(self):
        for pod in self.node.started:
            if pod.runs():
                pod.project_volumes()
        time.sleep(1.1)  # A service looks at its files once a second.

    def cli(self, *arguments):
        """As a user outside the cluster."""
        done = run_cli(
            self._folder / "user",
            *(ROOT / one if str(one).startswith("examples/") else one for one in arguments),
            "--server=localhost:50051",
            token_file=self._folder / "token",
            gateway_tls=json.dumps({"ca_file": str(self._public_ca)}),
        )
        if done.returncode:
            raise ChildProcessError(done.stderr)
        return done.stdout

    def page(self, path):
        return requests.get(_URL + path, verify=str(self._public_ca), timeout=30)

    def uninstall(self):
        self._cluster.helm("uninstall", "oncopinion", "--ignore-not-found")
        servers.eventually(lambda: not any(pod.runs() for pod in self.node.started))
