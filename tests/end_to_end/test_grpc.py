"""The services as a gRPC caller in any language sees them."""

import base64
import json
import signal
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor

import grpc
import pytest
from google.rpc.error_details_pb2 import ErrorInfo
from grpc_health.v1 import health_pb2, health_pb2_grpc
from grpc_reflection.v1alpha.proto_reflection_descriptor_database import (
    ProtoReflectionDescriptorDatabase,
)
from grpc_status import rpc_status

from oncopinion.platform import errors
from oncopinion.v1 import gateway_pb2, gateway_pb2_grpc, registry_pb2, registry_pb2_grpc
from tests import fhir
from tests.conftest import EXAMPLE, RunningService, five_services, run_cli


def bearer(server):
    return f"Bearer {(server.home / 'token').read_text()}"


def ask_by_stub(server, content, authorization):
    with grpc.insecure_channel(server.address) as channel:
        return gateway_pb2_grpc.GatewayServiceStub(channel).Ask(
            gateway_pb2.AskRequest(documents=[{"content": content}]),
            metadata=[("authorization", authorization)] if authorization else [],
        )


TWO_PATIENTS = fhir.bundle(fhir.patient("MARKER-1"), fhir.patient("MARKER-2"))


@pytest.mark.parametrize(
    ("content", "reason"),
    [
        (b'{"resourceType": "Patient", "id": "MARKER', "MALFORMED_DOCUMENT"),
        (b"", "EMPTY_DOCUMENT"),
        (b'{"resourceType": "Bundle", "type": "collection"}', "NO_PATIENT_DATA"),
        (json.dumps(TWO_PATIENTS).encode(), "MULTIPLE_PATIENTS"),
    ],
)
def test_bad_input_gets_a_typed_error_and_the_service_carries_on(server, content, reason):
    with pytest.raises(grpc.RpcError) as raised:
        ask_by_stub(server, content, bearer(server))

    info = ErrorInfo()
    rpc_status.from_call(raised.value).details[0].Unpack(info)
    assert (raised.value.code(), info.reason) == (grpc.StatusCode.INVALID_ARGUMENT, reason)
    assert "MARKER" not in raised.value.details()
    assert ask_by_stub(server, EXAMPLE.read_bytes(), bearer(server)).opinion.assessments


@pytest.mark.parametrize("authorization", [None, "Bearer ", "Bearer wrong", "Basic x"])
def test_a_call_without_the_token_is_refused(server, authorization):
    with pytest.raises(grpc.RpcError) as raised:
        ask_by_stub(server, EXAMPLE.read_bytes(), authorization)

    assert raised.value.code() == grpc.StatusCode.UNAUTHENTICATED


def test_a_record_past_grpcs_default_limit_is_read_and_one_past_ours_is_refused(server, client):
    assert client.ask(EXAMPLE.read_bytes() + b" " * (20 << 20)).assessments[0].prediction.classes
    with pytest.raises(grpc.RpcError, match="128 MiB") as raised:
        ask_by_stub(server, b" " * (129 << 20), bearer(server))
    assert raised.value.code() == grpc.StatusCode.RESOURCE_EXHAUSTED


def test_an_occupied_port_stops_the_second_server(server, tmp_path):
    second = run_cli(tmp_path, "serve", gateway_address=server.address)

    assert second.returncode == 1
    assert "the port is in use" in second.stderr


def test_sigterm_ends_the_server_cleanly_and_its_log_has_no_patient_data(server):
    with RunningService(server.home) as again, again.client() as client:
        client.ask(EXAMPLE)

        assert again.stop() == 0
        assert "runs on" in again.log
        assert not any(word in again.log for word in ("synthetic-1", "KRAS", "Traceback"))


@pytest.fixture(scope="module")
def five(tmp_path_factory):
    with five_services(tmp_path_factory.mktemp("five")) as services:
        yield services


def test_five_processes_give_the_opinion_of_one(five, client):
    with five["gateway"].client() as distributed:
        opinion = distributed.ask(EXAMPLE)

        assert opinion.assessments == client.ask(EXAMPLE).assessments
        assert distributed.get_opinion(opinion.id) == opinion
        assert distributed.verify_audit().intact
        assert distributed.models() == client.models()
        with pytest.raises(errors.MultiplePatientsError):
            distributed.ask(TWO_PATIENTS)
        with pytest.raises(errors.NotFoundError):
            distributed.get_opinion("none")


def test_each_service_has_health_and_reflection(five):
    for name, service in five.items():
        full_name = f"oncopinion.v1.{name.title()}Service"
        with grpc.insecure_channel(service.address) as channel:
            for asked in ("", full_name):
                request = health_pb2.HealthCheckRequest(service=asked)
                health = health_pb2_grpc.HealthStub(channel).Check(request)
                assert health.status == health_pb2.HealthCheckResponse.SERVING
            assert full_name in ProtoReflectionDescriptorDatabase(channel).get_services()


def test_the_users_token_does_not_open_an_internal_service(five):
    with grpc.insecure_channel(five["registry"].address) as channel:
        stub = registry_pb2_grpc.RegistryServiceStub(channel)
        metadata = [("authorization", bearer(five["gateway"])), ("oncopinion-service", "gateway")]
        with pytest.raises(grpc.RpcError, match="UNAUTHENTICATED"):
            stub.ReadOpinion(registry_pb2.ReadOpinionRequest(id="any"), metadata=metadata)


def test_a_frozen_service_costs_the_deadline_and_not_the_gateway(five):
    explanation = five["explanation"].process
    explanation.send_signal(signal.SIGSTOP)
    try:
        with (
            five["gateway"].client(timeout=0.5) as client,
            pytest.raises(errors.DeadlineExceededError),
        ):
            client.ask(EXAMPLE)
    finally:
        explanation.send_signal(signal.SIGCONT)

    with five["gateway"].client() as client:
        assert client.ask(EXAMPLE).assessments[0].explanation.pathways


def test_with_the_registry_down_no_opinion_leaves(five):
    home = five["gateway"].home
    addresses = {
        f"{name}_address": five[name].address for name in ("intake", "inference", "explanation")
    }
    with RunningService(home, "registry") as registry:
        addresses["registry_address"] = registry.address

    with (
        RunningService(home, "gateway", **addresses) as gateway,
        gateway.client() as client,
        pytest.raises(errors.UnavailableError, match="the registry service"),
    ):
        client.ask(EXAMPLE)


@pytest.mark.external
def test_grpcurl_gets_an_opinion_through_reflection(server):
    request = {"documents": [{"content": base64.b64encode(EXAMPLE.read_bytes()).decode()}]}
    command = ["grpcurl", "-plaintext", "-H", f"authorization: {bearer(server)}", "-d", "@"]

    printed = subprocess.check_output(
        [*command, server.address, "oncopinion.v1.GatewayService/Ask"],
        input=json.dumps(request).encode(),
    )

    (assessment,) = json.loads(printed)["opinion"]["assessments"]
    assert assessment["prediction"]["classes"][0]["label"] == "Non Small Cell Lung Cancer"


def test_closing_a_client_strands_no_thread(server):
    client, asked = server.client(), threading.Event()

    def ask_until_closed():
        while client.ask(EXAMPLE):
            asked.set()

    with ThreadPoolExecutor() as pool:
        askers = [pool.submit(ask_until_closed) for _ in range(4)]
        asked.wait()
        client.close()

        assert {type(asker.exception(30)) for asker in askers} == {errors.UnavailableError}
