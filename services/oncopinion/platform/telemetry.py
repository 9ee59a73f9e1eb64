"""Where a server's metrics, spans and log lines go. Nothing is sent unless the settings say so."""

import logging
import traceback
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from datetime import UTC, datetime

import grpc
import orjson
import prometheus_client

from oncopinion.platform import tracing
from oncopinion.platform.certificates import authorities
from oncopinion.platform.errors import ConfigurationError
from oncopinion.platform.sections import TracingSettings
from oncopinion.platform.settings import Settings
from oncopinion.platform.transport import host_and_port

_EXPORT_SECONDS = 3


class _Lines(logging.Formatter):
    """An exception's own text may quote patient data, so only its type and place are written."""

    def __init__(self, service: str, as_json: bool) -> None:
        super().__init__()
        self._service, self._as_json = service, as_json

    def format(self, record: logging.LogRecord) -> str:
        message, ids = record.getMessage(), tracing.trace_ids()
        if record.name == "asyncio":  # Its later lines show a task, with its result.
            message = message.partition("\n")[0]
        if record.exc_info and (error := record.exc_info[1]):
            frames = "".join(traceback.format_tb(error.__traceback__))
            message += f": {type(error).__name__}\n{frames}"
        if not self._as_json:
            return f"{self.formatTime(record)} {record.levelname} {message}"
        line = {
            "time": datetime.fromtimestamp(record.created, UTC),
            "level": record.levelname,
            "service": self._service,
            "logger": record.name,
            "message": message.encode(errors="replace").decode(),
        }
        if ids:
            line |= {"trace_id": ids[0]} if len(ids) == 1 else {"trace_ids": ids}
        return orjson.dumps(line).decode()


def start_logging(service: str, settings: Settings) -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(_Lines(service, settings.log_format == "json"))
    logging.basicConfig(handlers=[handler])
    logging.captureWarnings(True)
    logging.getLogger("oncopinion").setLevel(settings.log_level.upper())


@contextmanager
def exporting(service: str, settings: Settings) -> Iterator[None]:
    with ExitStack() as stack:
        if settings.metrics_address:
            _serve_metrics(settings.metrics_address, stack)
        if settings.tracing or settings.log_format == "json":
            _trace(service, settings.tracing, stack)
        yield


def _serve_metrics(address: str, stack: ExitStack) -> None:
    host, port = host_and_port(address)
    prometheus_client.disable_created_metrics()  # type: ignore[no-untyped-call]
    try:
        server, _ = prometheus_client.start_http_server(port, host)
    except OSError as error:
        raise ConfigurationError(f"cannot serve metrics on {address}: {error.strerror}") from None
    stack.callback(server.server_close)
    stack.callback(server.shutdown)


def _trace(service: str, settings: TracingSettings | None, stack: ExitStack) -> None:
    from opentelemetry.sdk.resources import Resource
    from opentelemetry.sdk.trace import TracerProvider
    from opentelemetry.sdk.trace.export import BatchSpanProcessor
    from opentelemetry.sdk.trace.sampling import ALWAYS_OFF, ParentBasedTraceIdRatio

    provider = TracerProvider(
        ParentBasedTraceIdRatio(settings.ratio) if settings else ALWAYS_OFF,
        Resource.create({"service.name": f"oncopinion-{service}"}),
    )
    if settings:
        from opentelemetry.exporter.otlp.proto.grpc.trace_exporter import OTLPSpanExporter

        roots = authorities(settings.ca_file) if settings.ca_file else None
        exporter = OTLPSpanExporter(
            str(settings.endpoint),
            insecure=settings.endpoint.scheme == "http",
            credentials=grpc.ssl_channel_credentials(roots),
            timeout=_EXPORT_SECONDS,
        )
        provider.add_span_processor(BatchSpanProcessor(exporter))
    stack.callback(provider.shutdown)
    tracing.tracer = provider.get_tracer("oncopinion")
