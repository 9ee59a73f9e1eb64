"""SMART Backend Services: a signed assertion is traded for a short-lived token."""

import threading
import time
import uuid

import jwt
from cryptography.hazmat.primitives.asymmetric import ec, rsa
from cryptography.hazmat.primitives.serialization import load_pem_private_key

from oncopinion.intake.fhir.elements import SHAPE_ERRORS
from oncopinion.intake.remote.http import Server, read_secret
from oncopinion.platform.errors import ConfigurationError, RemoteError
from oncopinion.platform.sections import FhirSettings, SmartSettings

_JSON = {"Accept": "application/json"}
_ASSERTION_SECONDS = 240
_EARLY_SECONDS = 30
_tokens: dict[str, tuple[str, float]] = {}  # By settings: the header, and when it runs out.
_asking = threading.Lock()


def authorization(settings: FhirSettings, smart: SmartSettings, renew: bool) -> str:
    key = settings.model_dump_json()
    with _asking:
        if renew or _tokens.get(key, ("", 0))[1] <= time.monotonic():
            try:
                _tokens[key] = _new_token(settings, smart)
            except SHAPE_ERRORS:
                raise RemoteError("the FHIR server does not answer as SMART lays down") from None
        return _tokens[key][0]


def _new_token(settings: FhirSettings, smart: SmartSettings) -> tuple[str, float]:
    url = str(smart.token_url or _discovered(settings))
    kinds = dict.fromkeys(["Patient", *(search.partition("?")[0] for search in settings.searches)])

    def form() -> dict[str, str]:
        return {
            "grant_type": "client_credentials",
            "scope": smart.scope or " ".join(f"system/{kind}.rs" for kind in kinds),
            "client_assertion_type": "urn:ietf:params:oauth:client-assertion-type:jwt-bearer",
            "client_assertion": _assertion(smart, url),
        }

    with Server("the FHIR server's token endpoint", settings, url) as server:
        granted = server.json(server.send(url, _JSON, body=form))
    lasts = float(granted.get("expires_in", 0)) - _EARLY_SECONDS
    return "Bearer " + granted["access_token"], time.monotonic() + lasts


def _discovered(settings: FhirSettings) -> str:
    with Server("the FHIR server's SMART configuration", settings) as server:
        found = server.send(f"{server.base}/.well-known/smart-configuration", _JSON)
        url = str(server.json(found)["token_endpoint"])
    if not server.holds(url):
        raise ConfigurationError(
            "the FHIR server's token endpoint is at another address; name it as `token_url`"
        )
    return url


def _assertion(smart: SmartSettings, audience: str) -> str:
    try:
        key = load_pem_private_key(read_secret(smart.key_file), None)
    except (ValueError, TypeError):
        key = None
    is_p384 = isinstance(key, ec.EllipticCurvePrivateKey) and key.curve.name == "secp384r1"
    if not isinstance(key, rsa.RSAPrivateKey | ec.EllipticCurvePrivateKey) or not (
        is_p384 or isinstance(key, rsa.RSAPrivateKey)
    ):
        raise ConfigurationError(f"{smart.key_file} is not an RSA or P-384 key in unencrypted PEM")
    claims = {
        "iss": smart.client_id,
        "sub": smart.client_id,
        "aud": audience,
        "jti": str(uuid.uuid4()),
        "exp": int(time.time()) + _ASSERTION_SECONDS,
    }
    return jwt.encode(claims, key, "ES384" if is_p384 else "RS384", {"kid": smart.key_id})
