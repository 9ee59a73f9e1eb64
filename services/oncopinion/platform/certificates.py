"""Certificates and keys, read again when their files change."""

import logging
import ssl
import time
from datetime import UTC, datetime
from functools import cache
from pathlib import Path
from typing import NamedTuple

from oncopinion.platform import metrics
from oncopinion.platform.errors import ConfigurationError
from oncopinion.platform.sections import GatewayTls, ServiceTls

_log = logging.getLogger(__name__)
_LOOK_SECONDS = 1


class Pems(NamedTuple):
    key: bytes
    certificate: bytes
    authorities: bytes | None


class Certificates:
    """A change that cannot be used, such as half of a new pair, leaves the last good set."""

    def __init__(self, tls: GatewayTls | ServiceTls) -> None:
        if not (tls.key_file and tls.certificate_file):
            raise ConfigurationError("`gateway_tls` needs `certificate_file` and `key_file`")
        mutual = isinstance(tls, ServiceTls)
        self.key_file, self.certificate_file = tls.key_file, tls.certificate_file
        self._ca_file = tls.ca_file if mutual else None
        self._seen = self._good = self._read()
        self._accept(self._good)
        self._looked = time.monotonic()
        use = "service" if mutual else "gateway"
        metrics.CERTIFICATE_EXPIRY.labels(use).set_function(self._expiry)

    def current(self) -> Pems:
        """The same object until there is a new set."""
        if time.monotonic() - self._looked > _LOOK_SECONDS:
            self._looked = time.monotonic()
            try:
                if self._seen != (found := self._read()):
                    self._seen = found
                    self._accept(found)
                    _log.info("%s is read again", self.certificate_file)
            except ConfigurationError as error:
                _log.warning("the earlier certificate stays in use: %s", error)
        return self._good

    def _expiry(self) -> float:
        self.current()  # An idle replica has had no other reason to look.
        return self._end.timestamp()

    def _read(self) -> Pems:
        try:
            roots = self._ca_file.read_bytes() if self._ca_file else None
            return Pems(self.key_file.read_bytes(), self.certificate_file.read_bytes(), roots)
        except OSError as error:
            raise ConfigurationError(f"cannot read {error.filename}: {error.strerror}") from None

    def _accept(self, pems: Pems) -> None:
        """Checked here, since gRPC would report a bad pair as a port that it cannot bind."""
        from cryptography import x509

        certificate, key = self.certificate_file, self.key_file
        try:
            ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER).load_cert_chain(certificate, key, password="")
            end = x509.load_pem_x509_certificate(pems.certificate).not_valid_after_utc
        except (OSError, ValueError) as error:
            raise ConfigurationError(
                f"{certificate} and {key} are not a certificate and its unencrypted key in PEM: "
                f"{error}"
            ) from None
        if end < datetime.now(UTC):
            raise ConfigurationError(f"{certificate} expired on {end:%Y-%m-%d}")
        if self._ca_file:
            authorities(self._ca_file)
        if pems != self._read():
            raise ConfigurationError(f"{certificate} changed while it was read")
        self._good, self._end = pems, end


@cache
def certificates_of(tls: GatewayTls | ServiceTls) -> Certificates:
    return Certificates(tls)


def authorities(path: Path) -> bytes:
    try:
        ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT).load_verify_locations(path)
        return path.read_bytes()
    except OSError as error:
        raise ConfigurationError(f"{path} is not a CA's certificate in PEM: {error}") from None
