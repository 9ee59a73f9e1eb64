"""The services' Prometheus metrics. No label holds anything that a caller wrote."""

from prometheus_client import Counter, Gauge, Histogram

_SECONDS = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60)
_SIZES = (1, 2, 4, 8, 16, 32, 128, 512)

RPC_SECONDS = Histogram(
    "oncopinion_rpc_seconds", "Time to answer", ["service", "method", "code"], buckets=_SECONDS
)
CALLS = Gauge("oncopinion_calls_in_flight", "Calls admitted and not yet answered", ["service"])
BYTES = Gauge("oncopinion_bytes_in_flight", "Bytes that heavy calls hold", ["service"])
SHED = Counter("oncopinion_shed_total", "Calls refused at a limit", ["service", "reason"])
QUEUE_DEPTH = Gauge("oncopinion_queue_depth", "Items waiting for a batch", ["queue"])
BATCH_SIZE = Histogram("oncopinion_batch_size", "Items in a batch", ["queue"], buckets=_SIZES)
MODEL_LOADED = Gauge(
    "oncopinion_model_loaded", "A version in service", ["model", "version", "device", "precision"]
)
LOAD_FAILURES = Gauge("oncopinion_model_load_failures", "Deployed versions that do not load")
ASSESSMENTS = Counter(
    "oncopinion_assessments_total",
    "Assessments in new opinions",
    ["model", "version", "outcome", "reason"],
)
AUDIT_LAG = Histogram(
    "oncopinion_audit_lag_seconds", "From a finished opinion to its commit", buckets=_SECONDS
)
CERTIFICATE_EXPIRY = Gauge(
    "oncopinion_certificate_expiry_timestamp_seconds", "End of the certificate in use", ["use"]
)
BACKGROUND_FAILING = Gauge("oncopinion_background_failing", "A periodic task is failing", ["task"])
