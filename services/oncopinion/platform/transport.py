"""Addresses, and how a server listens. Only loopback goes unencrypted."""

import ipaddress
from typing import Any

import grpc

from oncopinion.platform.certificates import Certificates, certificates_of
from oncopinion.platform.errors import ConfigurationError
from oncopinion.platform.limits import LIGHT_BYTES, MAX_MESSAGE_BYTES
from oncopinion.platform.settings import Settings

_LEAST_PENDING = 512


def host_and_port(address: str) -> tuple[str, int]:
    host, _, port = address.rpartition(":")
    if not (host and port.isdecimal() and int(port) < 1 << 16) or "," in host:
        raise ConfigurationError(f"{address} is not a host with a port, such as 127.0.0.1:50051")
    # gRPC counts a name as bound if any one of its addresses is, which hides an occupied port.
    return "127.0.0.1" if host == "localhost" else host.strip("[]"), int(port)


def is_loopback(address: str) -> bool:
    """Of a list with commas, all must be."""
    hosts = [host_and_port(one.strip())[0] for one in address.split(",")]
    try:
        return all(ipaddress.ip_address(host).is_loopback for host in hosts)
    except ValueError:
        return False


def spelled(host: str, port: int) -> str:
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"


def new_server(settings: Settings) -> grpc.aio.Server:
    pending = max(settings.load.max_calls, _LEAST_PENDING)
    options = {
        "grpc.so_reuseport": 0,
        "grpc.max_receive_message_length": MAX_MESSAGE_BYTES,
        # Otherwise gRPC takes in many megabytes of each call before anyone asks for them.
        "grpc.http2.bdp_probe": 0,
        "grpc.http2.lookahead_bytes": LIGHT_BYTES,
        # A token may list hundreds of groups.
        "grpc.max_metadata_size": 64 << 10,
        "grpc.absolute_max_metadata_size": 64 << 10,
        # Callers then look the name up again, and find new replicas. Their calls are not cut.
        "grpc.max_connection_age_ms": round(settings.connection_seconds * 1000),
        # Calls that wait to be accepted. gRPC cancels the rest itself, in a flood beyond refusing.
        "grpc.server.max_pending_requests": pending,
        "grpc.server.max_pending_requests_hard_limit": pending,
        # A caller that has gone must not keep its places. Callers may ping as often as they like.
        "grpc.keepalive_time_ms": 60_000,
        "grpc.http2.max_ping_strikes": 0,
    }
    return grpc.aio.server(options=[*options.items()])


def listen(server: grpc.aio.Server, name: str, settings: Settings) -> str:
    """The address that is bound."""
    address = settings.address_of(name)
    needs = ("gateway_tls", "oidc") if name == "gateway" else ("service_tls",)
    if not is_loopback(address) and (missing := [n for n in needs if not getattr(settings, n)]):
        raise ConfigurationError(
            f"{address} is not a loopback address, so the {name} service needs TLS and "
            f"authentication; set `{'` and `'.join(missing)}`"
        )
    tls = settings.gateway_tls if name == "gateway" else settings.service_tls
    return bind(server, address, _credentials(certificates_of(tls)) if tls else None)


def bind(server: grpc.aio.Server, address: str, credentials: grpc.ServerCredentials | None) -> str:
    host, port = host_and_port(address)
    try:
        if credentials:
            return spelled(host, server.add_secure_port(spelled(host, port), credentials))
        return spelled(host, server.add_insecure_port(spelled(host, port)))
    except RuntimeError:
        raise ConfigurationError(
            f"cannot listen on {address}: the port is in use, or not open to this user"
        ) from None


def _credentials(certificates: Certificates) -> grpc.ServerCredentials:
    in_use = certificates.current()

    def configuration() -> grpc.ServerCertificateConfiguration:
        pair = in_use.key, in_use.certificate
        return grpc.ssl_server_certificate_configuration([pair], in_use.authorities)

    def if_changed() -> Any:
        """gRPC asks before each handshake."""
        nonlocal in_use
        before, in_use = in_use, certificates.current()
        return None if in_use is before else configuration()

    mutual = bool(in_use.authorities)
    return grpc.dynamic_ssl_server_credentials(configuration(), if_changed, mutual)
