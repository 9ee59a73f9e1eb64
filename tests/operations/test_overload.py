"""Limits, lanes, cancellation and draining. A pipe in place of an image holds its calls up."""

import os
import queue
import signal
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from types import SimpleNamespace

import grpc
import pytest
import requests
from hypothesis import given
from hypothesis import strategies as st

from oncopinion.platform import errors
from oncopinion.platform.admission import Admission
from oncopinion.platform.sections import LoadSettings
from oncopinion.v1.gateway_pb2 import AskRequest
from oncopinion.v1.gateway_pb2_grpc import GatewayServiceStub
from oncopinion.v1.registry_pb2 import Caller
from tests.conftest import EXAMPLE, RunningService, five_services
from tests.governance.site import SCAN
from tests.operations.scraping import addresses, health, total
from tests.servers import eventually


@contextmanager
def images_held_up(service):
    with service.client() as client:
        digest = client.ask(SCAN).case.images[0].pixels
    path = service.home / "blobs" / "pixels" / digest.removeprefix("sha256:")
    path.rename(kept := path.with_name("kept"))
    os.mkfifo(path)
    pipe = os.open(path, os.O_RDWR)
    try:
        yield
    finally:
        kept.rename(path)
        os.close(pipe)


@contextmanager
def asking(service):
    """Starts calls with no retry, and cancels those that are left."""
    token = ("authorization", f"Bearer {(service.home / 'token').read_text()}")
    with grpc.insecure_channel(service.address) as channel:
        ask = GatewayServiceStub(channel).Ask
        yield lambda content: ask.future(
            AskRequest(documents=[{"content": content}]), metadata=[token]
        )


@pytest.fixture(scope="module")
def small(tmp_path_factory):
    (metrics,), limits = addresses(1), {"max_calls": 16, "max_mebibytes": 4}
    with RunningService(
        tmp_path_factory.mktemp("small"), load=limits, metrics_address=metrics
    ) as service:
        service.total = lambda name, **labels: total(metrics, f"oncopinion_{name}", **labels)
        yield service
        eventually(lambda: service.total("calls_in_flight") == 0)
        assert service.total("bytes_in_flight") == service.total("queue_depth") == 0


def test_images_get_a_part_of_the_places_and_hold_up_no_report(small):
    with images_held_up(small), asking(small) as ask, small.client(retries=0) as client:
        calls = [ask(SCAN.read_bytes()) for _ in range(9)]
        eventually(lambda: sum(call.done() for call in calls) == 3)

        assert {c.code() for c in calls if c.done()} == {grpc.StatusCode.RESOURCE_EXHAUSTED}
        assert client.ask(EXAMPLE).assessments[0].prediction.classes
        assert ask(EXAMPLE.read_bytes()).result().opinion.assessments
        assert "too many images" in ask(SCAN.read_bytes()).details()
        assert small.total("shed_total", reason="calls") >= 4


def test_bytes_are_bounded_and_the_client_waits_for_room(small):
    large = EXAMPLE.read_bytes() + b" " * (20 << 20)
    with ThreadPoolExecutor() as pool, small.client() as patient, small.client(retries=0) as hasty:
        assert hasty.ask(large).assessments  # Alone, it may pass the limit.
        with images_held_up(small), asking(small) as ask:
            held = ask(SCAN.read_bytes())
            eventually(lambda: small.total("bytes_in_flight"))
            for content in (large, large[: 5 << 20]):
                with pytest.raises(errors.OverloadedError, match="too many bytes"):
                    hasty.ask(content)
            waiting = pool.submit(patient.ask, large)
            eventually(lambda: small.total("shed_total", reason="bytes") > 2)
            held.cancel()

        assert waiting.result().assessments


def test_a_message_that_does_not_come_is_taken_to_be_large_and_holds_up_no_other(small):
    token, never = (small.home / "token").read_text(), queue.Queue()
    with grpc.insecure_channel(small.address) as channel, small.client(retries=0) as client:
        ask = channel.stream_unary("/oncopinion.v1.GatewayService/Ask")
        calls = [
            ask.future(iter(never.get, None), metadata=[("authorization", f"Bearer {token}")])
            for _ in range(8)
        ]

        assert client.ask(EXAMPLE).assessments
        eventually(lambda: sum(call.done() for call in calls) == 2)
        assert {c.code() for c in calls if c.done()} == {grpc.StatusCode.RESOURCE_EXHAUSTED}
    for _ in calls:
        never.put(None)


def test_a_caller_past_its_rate_is_refused_over_grpc_and_http(local_site):
    with local_site.serve(load={"calls_per_second": 0.001}) as service:
        with service.client(retries=0) as client:
            client.models()
            with pytest.raises(errors.OverloadedError, match=r"0\.001 calls a second"):
                client.models()
        token = {"Authorization": f"Bearer {(service.home / 'token').read_text()}"}
        url = f"{service.url}/cds-services/oncopinion/feedback"
        answers = [requests.post(url, json={"feedback": []}, headers=token) for _ in range(2)]

    assert [answer.status_code for answer in answers] == [200, 429]


@given(st.lists(st.tuples(st.sampled_from("abc"), st.integers(0, 3 << 20), st.integers(0, 20))))
def test_no_order_of_calls_passes_a_limit_or_leaks_a_place(events):
    admission, places = Admission("test", LoadSettings(max_calls=8, max_mebibytes=4)), []
    for actor, size, leaving in events:
        with suppress(errors.OverloadedError):
            places.append(admission.admit(60, Caller(actor=actor)))
            try:
                places[-1].receive(size)
            except errors.OverloadedError:
                admission.release(places.pop())
        heavy = [place.charged for place in places if place.charged]

        assert len(places) <= 8
        assert max(Counter(id(place.account) for place in places).values(), default=0) <= 6
        assert len(heavy) <= 4
        assert sum(heavy) <= 4 << 20
        if leaving < len(places):
            admission.release(places.pop(leaving))
    for place in places:
        admission.release(place)

    assert (admission._calls, admission._bytes) == (0, 0)
    assert not any(one.calls or one.heavy or one.size for one in admission._users.values())


def test_a_call_that_would_expire_in_the_queue_is_refused_at_once(monkeypatch):
    clock, admission = SimpleNamespace(monotonic=lambda: now), Admission("test", LoadSettings())
    monkeypatch.setattr("oncopinion.platform.admission.time", clock)
    now = 0
    places = [admission.admit(60) for _ in range(130)]
    for now, place in enumerate(places[:30], start=1):  # noqa: B007
        admission.release(place)

    # A hundred are left, and each takes a second.
    assert admission.admit(300)
    with pytest.raises(errors.OverloadedError, match="deadline"):
        admission.admit(200)


def test_a_cancellation_and_a_deadline_reach_inference(local_site):
    metrics, front = addresses(2)

    def own(name):
        address = {"inference": metrics, "gateway": front}.get(name)
        return {"metrics_address": address} if address else {}

    def under_way():
        return total(metrics, "oncopinion_calls_in_flight")

    with five_services(local_site.home, own) as five, images_held_up(five["gateway"]):
        with asking(five["gateway"]) as ask:
            call = ask(SCAN.read_bytes())
            eventually(lambda: total(metrics, "oncopinion_bytes_in_flight"))  # So it is heavy.
            call.cancel()
            eventually(lambda: not under_way(), 30)
        assert total(metrics, "oncopinion_rpc_seconds_count", code="CANCELLED") == 1

        with (
            five["gateway"].client(timeout=2) as client,
            pytest.raises(errors.DeadlineExceededError),
        ):
            client.ask(SCAN)
        eventually(lambda: not under_way(), 30)
        eventually(lambda: total(front, "oncopinion_rpc_seconds_count", code="DEADLINE_EXCEEDED"))


def test_on_sigterm_a_replica_turns_unready_and_still_answers(local_site):
    (probe,) = addresses(1)
    with (
        local_site.serve(probe_address=probe, drain_seconds=600) as service,
        service.client(retries=0) as client,
    ):
        assert health(probe) == "SERVING"
        service.process.send_signal(signal.SIGTERM)
        eventually(lambda: health(probe) == "NOT_SERVING")

        assert health(probe, "liveness") == "SERVING"
        assert client.ask(EXAMPLE).assessments
        with (
            grpc.insecure_channel(probe) as channel,
            pytest.raises(grpc.RpcError, match="UNIMPLEMENTED"),
        ):
            GatewayServiceStub(channel).Ask(AskRequest())
        service.process.kill()


def test_a_call_under_way_is_finished_after_the_port_has_closed(local_site):
    with five_services(local_site.home) as five, asking(gateway := five["gateway"]) as ask:
        five["explanation"].process.send_signal(signal.SIGSTOP)
        call = ask(EXAMPLE.read_bytes())
        assert ask(b"").code() == grpc.StatusCode.INVALID_ARGUMENT  # The first has arrived too.
        gateway.process.terminate()
        eventually(lambda: ask(b"").code() == grpc.StatusCode.UNAVAILABLE)
        five["explanation"].process.send_signal(signal.SIGCONT)

        assert call.result().opinion.audit.hash
        assert gateway.process.wait(30) == 0
