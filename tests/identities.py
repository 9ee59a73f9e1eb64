"""Certificates, and an OIDC provider whose tokens another library than the product's signs."""

import ipaddress
import json
import shutil
import time
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from pathlib import Path
from types import MappingProxyType

import requests
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from joserfc import jwt
from joserfc.jwk import ECKey, KeySet, RSAKey

from tests.servers import eventually, free_ports, running

AUDIENCE = "oncopinion"
_PEM = serialization.Encoding.PEM


class Authority:
    def __init__(self, folder):
        folder.mkdir(parents=True, exist_ok=True)
        self._folder, self._key = folder, ec.generate_private_key(ec.SECP256R1())
        self.file = self._write("ca", self._key, x509.BasicConstraints(True, None))

    def issue(self, *services, days=1, host="localhost"):
        """The value of `service_tls` or `gateway_tls`."""
        key, name = ec.generate_private_key(ec.SECP256R1()), "-".join([*services, str(days)])
        names = [
            x509.IPAddress(ipaddress.ip_address("127.0.0.1")),
            x509.DNSName(host),
            *(x509.UniformResourceIdentifier(f"spiffe://oncopinion/{one}") for one in services),
        ]
        certificate = self._write(name, key, x509.SubjectAlternativeName(names), days)
        key_file = certificate.with_suffix(".key")
        unencrypted = serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
        key_file.write_bytes(key.private_bytes(_PEM, *unencrypted))
        return {
            "certificate_file": str(certificate),
            "key_file": str(key_file),
            "ca_file": str(self.file),
        }

    def _write(self, name, key, extension, days=1):
        now = datetime.now(UTC)
        built = x509.CertificateBuilder(
            x509.Name.from_rfc4514_string("CN=ca"),
            x509.Name.from_rfc4514_string(f"CN={name}"),
            key.public_key(),
            x509.random_serial_number(),
            now - timedelta(3),
            now + timedelta(days),
        ).add_extension(extension, critical=False)
        path = self._folder / f"{name}.pem"
        path.write_bytes(built.sign(self._key, hashes.SHA256()).public_bytes(_PEM))
        return path


def new_key(name, kind=ECKey):
    return kind.generate_key(2048 if kind is RSAKey else "P-256", {"kid": name})


class Provider:
    """`serve` starts an HTTP server with the given function."""

    def __init__(self, serve):
        self.keys, self.up = [new_key("first", RSAKey)], True
        self.server = serve(self._answer)
        self.settings = {"issuer": self.server.url, "audience": AUDIENCE}

    def token(self, *roles, key=None, header=MappingProxyType({}), **claims):
        key = key or self.keys[0]
        usual = {"iss": self.server.url, "aud": AUDIENCE, "exp": time.time() + 3600}
        stated = usual | {"sub": "-".join(roles) or "nobody", "roles": roles} | claims
        algorithm = {"RSA": "RS256", "EC": "ES256", "oct": "HS256"}[key.key_type]
        header = {"alg": algorithm, "kid": key.kid, **header}
        return jwt.encode(header, {k: v for k, v in stated.items() if v is not None}, key)

    def _answer(self, request):
        described = {"issuer": self.server.url, "jwks_uri": f"{self.server.url}/keys"}
        body = KeySet(self.keys).as_dict(private=False) if request.path == "/keys" else described
        return 200 if self.up else 503, {}, json.dumps(body).encode()


@contextmanager
def real_provider(node_folder, *callback):
    """Its value of the setting `oidc`."""
    script, (port,) = (
        shutil.copy(Path(__file__).with_name("oidc_provider.mjs"), node_folder),
        free_ports(1),
    )
    issuer = f"http://127.0.0.1:{port}"
    with running(["node", script, port, *callback], node_folder):
        eventually(lambda: requests.get(f"{issuer}/jwks", timeout=5).ok, ignoring=OSError)
        roles = {"EHR systems": ["integrator"], "Board": ["clinician"]}
        yield {
            "issuer": issuer,
            "audience": "urn:oncopinion",
            "roles_claim": "realm_access.roles",
            "roles": roles,
        }
