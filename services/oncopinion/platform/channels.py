"""Channels that spread calls over a service's replicas, and leave one that stops answering."""

import asyncio
import ipaddress
from collections.abc import Callable
from functools import partial

import grpc
import orjson

from oncopinion.platform.certificates import Certificates, Pems, authorities, certificates_of
from oncopinion.platform.errors import ConfigurationError
from oncopinion.platform.limits import MAX_MESSAGE_BYTES
from oncopinion.platform.settings import Settings
from oncopinion.platform.transport import host_and_port, is_loopback, spelled

# These change nothing, so a lost replica's share goes to another without the user's knowing.
_REPEATABLE = [
    {"service": "oncopinion.v1.IntakeService", "method": "ReadCases"},
    {"service": "oncopinion.v1.InferenceService"},
    {"service": "oncopinion.v1.ExplanationService"},
]
_RETRY = {
    "maxAttempts": 3,
    "initialBackoff": "0.02s",
    "maxBackoff": "0.1s",
    "backoffMultiplier": 2,
    "retryableStatusCodes": ["UNAVAILABLE"],
}
_SERVICE_CONFIG = {
    "loadBalancingConfig": [{"round_robin": {}}],
    "methodConfig": [{"name": _REPEATABLE, "retryPolicy": _RETRY}],
}


class Channels:
    """Gives the channel to use now. gRPC cannot change a channel's certificate."""

    def __init__(
        self, connect: Callable[[Pems | None], grpc.aio.Channel], own: Certificates | None
    ) -> None:
        self._connect, self._own = connect, own
        self._pems = own.current() if own else None
        self._channel = connect(self._pems)
        self._closing: set[asyncio.Task[None]] = set()

    def current(self) -> grpc.aio.Channel:
        if self._own and self._pems is not (pems := self._own.current()):
            old, self._channel, self._pems = self._channel, self._connect(pems), pems
            self._closing.add(task := asyncio.create_task(_retire(old)))
            task.add_done_callback(self._closing.discard)
        return self._channel

    async def close(self) -> None:
        for task in self._closing:
            task.cancel()
        await self._channel.close(None)


async def _retire(channel: grpc.aio.Channel) -> None:
    """Later than any call on it should end."""
    try:
        await asyncio.sleep(3600)
    finally:
        await channel.close(None)


def to_the_gateway(address: str, settings: Settings) -> Channels:
    tls, credentials = settings.gateway_tls, None
    if tls or not is_loopback(address):
        roots = authorities(tls.ca_file) if tls and tls.ca_file else None
        credentials = grpc.ssl_channel_credentials(roots)
    return Channels(lambda _: _channel(address, settings, credentials), None)


def to_a_service(address: str, settings: Settings) -> Channels:
    if not (settings.service_tls or is_loopback(address)):
        raise ConfigurationError(f"{address} is not a loopback address; set `service_tls`")
    own = certificates_of(settings.service_tls) if settings.service_tls else None
    return Channels(partial(_mutual, address, settings), own)


def _mutual(address: str, settings: Settings, pems: Pems | None) -> grpc.aio.Channel:
    if not pems:
        return _channel(address, settings, None)
    credentials = grpc.ssl_channel_credentials(pems.authorities, pems.key, pems.certificate)
    return _channel(address, settings, credentials)


def _channel(
    address: str, settings: Settings, credentials: grpc.ChannelCredentials | None
) -> grpc.aio.Channel:
    keepalive = round(settings.keepalive_seconds * 1000)
    options = {
        "grpc.max_receive_message_length": MAX_MESSAGE_BYTES,
        "grpc.enable_http_proxy": 0,
        "grpc.initial_reconnect_backoff_ms": 100,
        "grpc.max_reconnect_backoff_ms": 1000,
        "grpc.service_config": orjson.dumps(_SERVICE_CONFIG).decode(),
        "grpc.service_config_disable_resolution": 1,
        "grpc.per_rpc_retry_buffer_size": 4 << 20,
        "grpc.dns_min_time_between_resolutions_ms": 1000,
        "grpc.keepalive_time_ms": keepalive,
        "grpc.keepalive_timeout_ms": keepalive,
        "grpc.http2.ping_timeout_ms": keepalive,
        "grpc.http2.max_pings_without_data": 0,
    }
    replicas = [host_and_port(one.strip()) for one in address.split(",")]
    if credentials and len(replicas) == 1:
        return grpc.aio.secure_channel(address, credentials, [*options.items()])
    target = ",".join(spelled(*one) for one in replicas)
    if len(replicas) > 1:
        target = f"ipv{_version([host for host, _ in replicas], address)}:{target}"
        options["grpc.default_authority"] = spelled(*replicas[0])
    if credentials:
        return grpc.aio.secure_channel(target, credentials, [*options.items()])
    return grpc.aio.insecure_channel(target, [*options.items()])


def _version(hosts: list[str], address: str) -> int:
    try:
        (version,) = {ipaddress.ip_address(host).version for host in hosts}
    except ValueError:
        raise ConfigurationError(
            f"{address} must be one name, or IP addresses of one version"
        ) from None
    return version
