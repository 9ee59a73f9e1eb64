"""OpenTelemetry traces. A batch works for several callers, so work may be in several traces.

Spans hold the names of RPCs and errors, and nothing from a message.
"""

import struct
from collections.abc import Iterable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, nullcontext
from contextvars import ContextVar
from typing import Any

from opentelemetry import trace
from opentelemetry.context import Context
from opentelemetry.trace import NonRecordingSpan, SpanContext, SpanKind, TraceFlags
from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

KEY = "oncopinion-traces-bin"

traces: ContextVar[tuple[SpanContext, ...]] = ContextVar("traces", default=())
tracer: trace.Tracer | None = None
"""Set by a server that exports spans or logs their ids."""

_PACKED = struct.Struct("!16sQ?")
_UNTRACED = nullcontext()


def begin(headers: Mapping[str, Any]) -> None:
    """For a user's call, which continues the trace in its `traceparent`, or starts one."""
    if tracer:
        sent = {"traceparent": headers.get("traceparent", "")}
        context = TraceContextTextMapPropagator().extract(sent, Context())
        traces.set((trace.get_current_span(context).get_span_context(),))


def packed() -> bytes:
    return b"".join(
        _PACKED.pack(one.trace_id.to_bytes(16), one.span_id, one.trace_flags.sampled)
        for one in traces.get()
    )


def resume(content: bytes) -> None:
    """For another service's call."""
    traces.set(
        tuple(
            SpanContext(int.from_bytes(trace_id), span_id, True, TraceFlags(sampled))
            for trace_id, span_id, sampled in _PACKED.iter_unpack(content)
        )
    )


def join(groups: Iterable[tuple[SpanContext, ...]]) -> None:
    traces.set(tuple({one.span_id: one for group in groups for one in group}.values()))


def trace_ids() -> list[str]:
    return [*dict.fromkeys(trace.format_trace_id(c.trace_id) for c in traces.get() if c.is_valid)]


def span(name: str, service: str) -> AbstractContextManager[None]:
    return _span(tracer, name, service) if tracer and traces.get() else _UNTRACED


@contextmanager
def _span(tracer: trace.Tracer, name: str, service: str) -> Iterator[None]:
    parents = traces.get()
    attributes = {"rpc.system.name": "grpc", "rpc.method": name, "oncopinion.service": service}
    spans = {
        position: tracer.start_span(
            name, trace.set_span_in_context(NonRecordingSpan(parent)), SpanKind.SERVER, attributes
        )
        for position, parent in enumerate(parents)
        if parent.trace_flags.sampled or not parent.is_valid
    }
    token = traces.set(
        tuple(spans[n].get_span_context() if n in spans else one for n, one in enumerate(parents))
    )
    try:
        yield
    except BaseException as error:
        for one in spans.values():
            one.set_status(trace.StatusCode.ERROR)
            one.set_attribute("error.type", type(error).__name__)
        raise
    finally:
        traces.reset(token)
        for one in spans.values():
            one.end()
