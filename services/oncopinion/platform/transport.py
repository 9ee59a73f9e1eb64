"""Addresses and TLS. Only loopback goes unencrypted."""

import ipaddress
import ssl
from datetime import UTC, datetime
from pathlib import Path

import grpc

from oncopinion.platform.errors import ConfigurationError
from oncopinion.platform.limits import MAX_REQUEST_BYTES
from oncopinion.platform.settings import Settings

# Above the request limit, so that a request just past it gets our own error and not gRPC's.
_MAX_MESSAGE_BYTES = MAX_REQUEST_BYTES + (16 << 20)
SERVER_OPTIONS = (
    ("grpc.so_reuseport", 0),
    ("grpc.max_receive_message_length", _MAX_MESSAGE_BYTES),
    # A token may list hundreds of groups.
    ("grpc.max_metadata_size", 64 << 10),
    ("grpc.absolute_max_metadata_size", 64 << 10),
)
_CHANNEL_OPTIONS = (
    ("grpc.max_receive_message_length", _MAX_MESSAGE_BYTES),
    ("grpc.enable_http_proxy", 0),
    ("grpc.initial_reconnect_backoff_ms", 100),
    ("grpc.max_reconnect_backoff_ms", 1000),
)


def is_loopback(address: str) -> bool:
    host, _, port = address.rpartition(":")
    if not (host and port.isdecimal() and int(port) < 1 << 16):
        raise ConfigurationError(f"{address} is not a host with a port, such as 127.0.0.1:50051")
    try:
        return host == "localhost" or ipaddress.ip_address(host.strip("[]")).is_loopback
    except ValueError:
        return False


def listen(server: grpc.aio.Server, name: str, settings: Settings) -> str:
    """The address that is bound."""
    address = settings.address_of(name)
    needs = ("gateway_tls", "oidc") if name == "gateway" else ("service_tls",)
    if not is_loopback(address) and (missing := [n for n in needs if not getattr(settings, n)]):
        raise ConfigurationError(
            f"{address} is not a loopback address, so the {name} service needs TLS and "
            f"authentication; set `{'` and `'.join(missing)}`"
        )
    address, credentials = _numeric(address), _server_credentials(name, settings)
    try:
        port = (
            server.add_secure_port(address, credentials)
            if credentials
            else server.add_insecure_port(address)
        )
    except RuntimeError:
        raise ConfigurationError(
            f"cannot listen on {address}: the port is in use, or not open to this user"
        ) from None
    return f"{address.rpartition(':')[0]}:{port}"


def gateway_channel(address: str, settings: Settings) -> grpc.aio.Channel:
    tls = settings.gateway_tls
    if is_loopback(address) and not tls:
        return grpc.aio.insecure_channel(_numeric(address), _CHANNEL_OPTIONS)
    roots = _authorities(tls.ca_file) if tls and tls.ca_file else None
    return grpc.aio.secure_channel(address, grpc.ssl_channel_credentials(roots), _CHANNEL_OPTIONS)


def service_channel(address: str, settings: Settings) -> grpc.aio.Channel:
    if tls := settings.service_tls:
        own = _key_pair(tls.key_file, tls.certificate_file)
        credentials = grpc.ssl_channel_credentials(_authorities(tls.ca_file), *own)
        return grpc.aio.secure_channel(address, credentials, _CHANNEL_OPTIONS)
    if not is_loopback(address):
        raise ConfigurationError(f"{address} is not a loopback address; set `service_tls`")
    return grpc.aio.insecure_channel(_numeric(address), _CHANNEL_OPTIONS)


def _server_credentials(name: str, settings: Settings) -> grpc.ServerCredentials | None:
    if name == "gateway" and (public := settings.gateway_tls):
        if not (public.key_file and public.certificate_file):
            raise ConfigurationError("`gateway_tls` needs `certificate_file` and `key_file`")
        return grpc.ssl_server_credentials([_key_pair(public.key_file, public.certificate_file)])
    if name != "gateway" and (tls := settings.service_tls):
        own = _key_pair(tls.key_file, tls.certificate_file)
        return grpc.ssl_server_credentials([own], _authorities(tls.ca_file), True)
    return None


def _numeric(address: str) -> str:
    # gRPC counts a name as bound if any one of its addresses is, which hides an occupied port.
    return address.replace("localhost:", "127.0.0.1:") if is_loopback(address) else address


def _key_pair(key: Path, certificate: Path) -> tuple[bytes, bytes]:
    """Checked here, since gRPC would report a bad pair as a port that it cannot bind."""
    try:
        ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER).load_cert_chain(certificate, key, password="")
        pair = key.read_bytes(), certificate.read_bytes()
    except OSError as error:
        raise ConfigurationError(
            f"{certificate} and {key} are not a certificate and its unencrypted key in PEM: {error}"
        ) from None
    from cryptography import x509

    if (end := x509.load_pem_x509_certificate(pair[1]).not_valid_after_utc) < datetime.now(UTC):
        raise ConfigurationError(f"{certificate} expired on {end:%Y-%m-%d}")
    return pair


def _authorities(path: Path) -> bytes:
    try:
        ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT).load_verify_locations(path)
        return path.read_bytes()
    except OSError as error:
        raise ConfigurationError(f"{path} is not a CA's certificate in PEM: {error}") from None
