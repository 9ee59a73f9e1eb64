"""Five services with mutual TLS, whose spans go to an OTLP server."""

import json
import os
import re
import shutil
import ssl
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from types import SimpleNamespace

import grpc
import pytest
from opentelemetry.proto.collector.trace.v1 import trace_service_pb2, trace_service_pb2_grpc

from oncopinion.client import Client
from oncopinion.platform import errors
from oncopinion.platform.apis import SERVICES
from oncopinion.platform.settings import Settings
from oncopinion.v1.gateway_pb2 import AskRequest
from oncopinion.v1.gateway_pb2_grpc import GatewayServiceStub
from tests import fhir
from tests.conftest import EXAMPLE, ROOT, five_services
from tests.identities import Authority
from tests.operations.scraping import addresses, scrape, total
from tests.servers import eventually

PARENT = "00f067aa0ba902b7"


class Collector(trace_service_pb2_grpc.TraceServiceServicer):
    def __init__(self):
        self.spans = []

    def Export(self, request, context):  # noqa: N802
        for group in request.resource_spans:
            named = {one.key: one.value.string_value for one in group.resource.attributes}
            self.spans += [(named["service.name"], s) for g in group.scope_spans for s in g.spans]
        return trace_service_pb2.ExportTraceServiceResponse()

    def of(self, trace_id):
        return [(name, span) for name, span in self.spans if span.trace_id.hex() == trace_id]


@pytest.fixture(scope="module")
def site(tmp_path_factory, started_home):
    folder, collector = tmp_path_factory.mktemp("traced"), Collector()
    server = grpc.server(ThreadPoolExecutor(2))
    trace_service_pb2_grpc.add_TraceServiceServicer_to_server(collector, server)
    tracing = {
        "endpoint": f"http://127.0.0.1:{server.add_insecure_port('127.0.0.1:0')}",
        "ratio": 0,
    }
    server.start()
    authority, metrics = Authority(folder / "ca"), dict(zip(SERVICES, addresses(5), strict=True))
    tls = {name: authority.issue(name) for name in SERVICES}
    home = shutil.copytree(started_home, folder / "home")

    def own(name):
        public = {"gateway_tls": tls[name]} if name == "gateway" else {}
        return {"service_tls": tls[name], "metrics_address": metrics[name]} | public

    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("OTEL_BSP_SCHEDULE_DELAY", "100")
        with five_services(
            home, own, tracing=tracing, log_format="json", log_level="debug", connection_seconds=1
        ) as five:
            yield SimpleNamespace(five=five, collector=collector, metrics=metrics, tls=tls)
    server.stop(None)


def ask(site, contents):
    """At once, so that they share batches. `contents` is by trace id."""
    gateway, roots = site.five["gateway"], Path(site.tls["gateway"]["ca_file"]).read_bytes()
    token = ("authorization", f"Bearer {(gateway.home / 'token').read_text()}")
    with grpc.secure_channel(gateway.address, grpc.ssl_channel_credentials(roots)) as channel:
        calls = [
            GatewayServiceStub(channel).Ask.future(
                AskRequest(documents=[{"content": content}]),
                metadata=[token, ("traceparent", f"00-{trace_id}-{PARENT}-01")],
            )
            for trace_id, content in contents.items()
        ]
        return [call.code() for call in calls]


def test_each_call_has_one_connected_trace_through_the_five_services_though_batched(site):
    ids = [f"{number:032x}" for number in range(1, 21)]

    assert set(ask(site, dict.fromkeys(ids, EXAMPLE.read_bytes()))) == {grpc.StatusCode.OK}

    for trace_id in ids:
        eventually(lambda: len(site.collector.of(trace_id)) == 6)  # noqa: B023
        found = site.collector.of(trace_id)
        (root,) = [span for _, span in found if span.parent_span_id.hex() == PARENT]
        assert root.name == "oncopinion.v1.GatewayService/Ask"
        assert {name for name, _ in found} == {f"oncopinion-{name}" for name in SERVICES}
        assert {span.parent_span_id for _, span in found if span is not root} == {root.span_id}
        assert all(trace_id in service.log for service in site.five.values())
    batches = (
        total(site.metrics["gateway"], f"oncopinion_batch_size_{n}") for n in ("sum", "count")
    )
    assert next(batches) > next(batches)


def test_metrics_traces_and_logs_tell_what_happened_and_nothing_of_the_patient(site):
    normal = json.dumps(fhir.bundle(fhir.variant("KRAS", "p.Gly12Asp"))).encode()
    unsure = (
        EXAMPLE.read_bytes().replace(b"synthetic-1", b"MARKER").replace(b"LA6684-0", b"LA6683-2")
    )
    broken = b'{"resourceType": "Patient", "id": "MARKER'

    ask(site, {"a" * 32: normal, "b" * 32: unsure, "c" * 32: broken})

    gateway, inference = site.metrics["gateway"], site.metrics["inference"]
    assert total(gateway, "oncopinion_rpc_seconds_count", code="INVALID_ARGUMENT") == 1
    assert total(gateway, "oncopinion_assessments_total", reason="NO_SOMATIC_FINDING") == 1
    assert total(gateway, "oncopinion_audit_lag_seconds_count") >= 2
    assert total(inference, "oncopinion_model_loaded", model="tumor-origin", device="cpu") == 1
    eventually(lambda: len(site.collector.of("c" * 32)) == 3)  # With the refusal's audit record.
    assert [s.status.code for n, s in site.collector.of("c" * 32) if "gateway" in n] == [2]
    lines = [json.loads(line) for one in site.five.values() for line in one.log.splitlines()]
    assert any(n.get("trace_id") == "c" * 32 and "MALFORMED" in n["message"] for n in lines)
    everything = f"{lines} {site.collector.spans} {[*map(scrape, site.metrics.values())]}"
    assert not re.search("MARKER|KRAS", everything)


def test_every_metric_is_documented(site):
    exported = "".join(map(scrape, site.metrics.values()))
    manual = "".join(page.read_text() for page in (ROOT / "docs").glob("*.md"))

    names = set(re.findall(r"# TYPE (oncopinion_\w+)", exported))

    assert len(names) > 10
    assert [name for name in names if f"`{name}`" not in manual] == []


def test_a_new_ca_and_certificates_are_taken_up_without_a_restart(site, tmp_path):
    gateway, authority = site.five["gateway"], Authority(tmp_path)
    old = shutil.copy(site.tls["gateway"]["ca_file"], tmp_path / "old.pem")

    def opinion(ca_file):
        settings = Settings(home=gateway.home, gateway_tls={"ca_file": ca_file})
        with Client(gateway.address, settings=settings, retries=0) as client:
            return client.ask(EXAMPLE)

    def expiries():
        name = "oncopinion_certificate_expiry_timestamp_seconds"
        return [total(address, name, use="service") for address in site.metrics.values()]

    before = expiries()
    Path(site.tls["gateway"]["key_file"]).write_text("half written")
    eventually(lambda: opinion(old) and "earlier certificate stays in use" in gateway.log)

    for name in SERVICES:
        for key, path in authority.issue(name, days=9).items():
            shutil.copy(path, site.tls[name][key])

    def renewed():
        with suppress(errors.UnavailableError):
            opinion(authority.file)
            return all(now > then for now, then in zip(expiries(), before, strict=True))

    eventually(renewed)
    with pytest.raises(errors.UnavailableError, match="TLS"):
        opinion(old)
    host, port = gateway.url.removeprefix("https://").split(":")
    eventually(
        lambda: ssl.get_server_certificate((host, port), ca_certs=authority.file), ignoring=OSError
    )


FULL_RUN = """
ip link set lo up
oncopinion() { "$0" -m oncopinion "$@" --server 127.0.0.1:50051; }
"$0" -m oncopinion serve 2> log & server=$!
until grep -q listening log; do kill -0 $server; sleep 0.2; done
oncopinion ask "$1"/synthetic-unknown-primary.json --report r.html --fhir f.json
oncopinion ask "$1"/synthetic-breast-ultrasound.dcm --dicom results
oncopinion model check
oncopinion audit verify
kill $server; wait $server
"""


@pytest.mark.external
def test_a_full_run_opens_no_connection_beyond_loopback(tmp_path):
    """The package itself must turn the libraries' telemetry off."""
    calls = "connect,sendto,sendmsg,sendmmsg"
    strace = ["strace", "--seccomp-bpf", "-f", "-s0", "-e", f"trace={calls}", "-o", "calls"]
    command = ["unshare", "--net", *strace, "bash", "-ec", FULL_RUN, sys.executable, EXAMPLE.parent]
    variables = {name: os.environ[name] for name in ("PATH", "PYTHONPATH") if name in os.environ}

    subprocess.run(
        command, cwd=tmp_path, env=variables | {"HOME": tmp_path}, check=True, timeout=300
    )

    peers = re.findall(r'port=htons\((\d+)\).*?"(.*?)"', (tmp_path / "calls").read_text())
    assert {(port, host.removeprefix("::ffff:")) for port, host in peers} == {
        ("50051", "127.0.0.1")
    }
