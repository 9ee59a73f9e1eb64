"""A server on one core, and an open-loop caller on another."""

import asyncio
import itertools
import os
import re
import signal
import statistics
import threading
import time
import uuid
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from multiprocessing import get_context
from pathlib import Path
from tempfile import TemporaryDirectory

import grpc
import uvloop

from oncopinion.client import Client
from oncopinion.platform.settings import Settings
from oncopinion.v1.gateway_pb2 import AskRequest
from tests.benchmarks.interfaces import synthetic_reports, synthetic_scans
from tests.conftest import RunningService, five_services

_SECONDS, _DEADLINE = 20, 10


def megabytes(service, field="VmRSS"):
    status = Path(f"/proc/{service.process.pid}/status").read_text()
    return int(re.search(rf"{field}:\s*(\d+)", status)[1]) / 1024


@contextmanager
def _pinned(**settings):
    cores = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {min(cores)})
    try:
        with TemporaryDirectory() as home, RunningService(Path(home), **settings) as service:
            os.sched_setaffinity(0, {max(cores)})
            yield service
    finally:
        os.sched_setaffinity(0, cores)


@contextmanager
def _inference_capped(**settings):
    """To a quarter of one core, by stopping it for the rest of the time, as a CPU limit does."""
    done = threading.Event()

    def throttle(process):
        while not done.wait(0.025):
            process.send_signal(signal.SIGSTOP)
            time.sleep(0.075)
            process.send_signal(signal.SIGCONT)

    with (
        TemporaryDirectory() as home,
        five_services(Path(home), image_workers=1, **settings) as five,
        ThreadPoolExecutor() as pool,
    ):
        pool.submit(throttle, five["inference"].process)
        try:
            yield five["gateway"]
        finally:
            done.set()


class Caller:
    """It never retries. Each outcome is a status and the seconds that it took."""

    def __init__(self, service, documents):
        self._service, self.outcomes = service, []
        requests = (AskRequest(documents=[{"content": one}]) for one in documents)
        self._requests = itertools.cycle([request.SerializeToString() for request in requests])
        self._token = [("authorization", f"Bearer {(service.home / 'token').read_text()}")]

    async def at_rate(self, rate, seconds):
        async with self._channel() as channel, asyncio.TaskGroup() as group:
            start = time.perf_counter()
            for number in range(round(rate * seconds)):
                await asyncio.sleep(start + number / rate - time.perf_counter())
                group.create_task(self._ask(channel))
            self.offered = rate * seconds / (time.perf_counter() - start)
        return self

    async def at_once(self, callers, count):
        """The seconds that it took."""
        numbers, start = iter(range(count)), time.perf_counter()

        async def one(channel):
            for _ in numbers:
                await self._ask(channel)

        async with self._channel() as channel:
            await asyncio.gather(*(one(channel) for _ in range(callers)))
        return time.perf_counter() - start

    def times(self, code):
        return sorted(seconds for its, seconds, _ in self.outcomes if its == code)

    def _channel(self):
        return grpc.aio.insecure_channel(
            self._service.address, [("grpc.use_local_subchannel_pool", 1)]
        )

    async def _ask(self, channel):
        named = next(self._requests) + AskRequest(request_id=uuid.uuid4().hex).SerializeToString()
        start, rpc = time.perf_counter(), channel.unary_unary("/oncopinion.v1.GatewayService/Ask")
        code = await rpc(named, metadata=self._token, timeout=_DEADLINE).code()
        self.outcomes.append((code.name, (now := time.perf_counter()) - start, now))


def _percentiles(times):
    if not times:
        return "none"
    return f"{statistics.median(times) * 1e3:,.0f}; {times[int(0.99 * len(times))] * 1e3:,.0f} ms"


def overload():
    scans, reports = synthetic_scans(50, 1), partial(synthetic_reports, with_panel=False)
    workloads = {
        "images, inference capped": (_inference_capped, scans, 100),
        "200 variants, one process": (_pinned, reports(100, 200), 400),
        "images, one process": (_pinned, scans, 200),
        "7 variants, one process": (_pinned, reports(500, 7), 4000),
    }
    for name, (start_up, documents, count) in workloads.items():
        with start_up(load={"calls_per_second": 1e6}) as service:
            uvloop.run(Caller(service, documents).at_once(16, count // 10))
            steady = Caller(service, documents)
            seconds = uvloop.run(steady.at_once(min(count // 8, 64), count))
            peak = len(steady.times("OK")) / seconds
            before, start = megabytes(service), time.perf_counter()
            caller = uvloop.run(Caller(service, documents).at_rate(5 * peak, _SECONDS))
            # The second half, when the queues are full.
            late = [c for c, _, at in caller.outcomes if 0.5 < (at - start) / _SECONDS <= 1]
            goodput = late.count("OK") / (_SECONDS / 2)
            others = Counter(code for code, *_ in caller.outcomes)
            del others["OK"], others["RESOURCE_EXHAUSTED"]
            yield (
                name,
                f"{peak:,.0f}; {caller.offered:,.0f}",
                f"{goodput / peak:.0%}",
                _percentiles(caller.times("OK")),
                _percentiles(caller.times("RESOURCE_EXHAUSTED")),
                f"{before:.0f}; {megabytes(service, 'VmHWM'):.0f} MB",
                ", ".join(f"{n} {code}" for code, n in others.items()),
            )


def _send_images(address, home, frames, callers, ready):
    scans = synthetic_scans(2, frames)

    def send(client):
        for scan in itertools.cycle(scans):
            client.ask(scan)
            ready.set()

    with Client(address, settings=Settings(home=home)) as client, ThreadPoolExecutor() as pool:
        list(pool.map(send, [client] * callers))


def reports_beside_images():
    reports, spawning = synthetic_reports(200, 7, with_panel=False), get_context("spawn")

    def latency():
        caller = uvloop.run(Caller(service, reports).at_rate(20, 10))
        assert len(caller.times("OK")) == len(caller.outcomes)
        return _percentiles(caller.times("OK"))

    with _pinned() as service:
        uvloop.run(Caller(service, reports).at_once(1, 20))
        yield "nothing", latency()
        for name, frames in {"single images": 1, "loops of 47 MB": 100}.items():
            arguments = service.address, service.home, frames, 4, (ready := spawning.Event())
            (sender := spawning.Process(target=_send_images, args=arguments)).start()
            try:
                ready.wait()
                yield f"4 callers' {name}", latency()
            finally:
                sender.kill()


def flood_of_large_messages():
    for callers in (40, 80):
        with _pinned(load={"max_mebibytes": 128}) as service:
            before, caller = megabytes(service), Caller(service, [b"\0" * (16 << 20)])
            uvloop.run(caller.at_once(callers, 400))
            memory = f"{before:.0f}; {megabytes(service, 'VmHWM'):.0f} MB"
            yield f"{callers} callers, 16 MiB each, 128 allowed", memory


def soak():
    reports = synthetic_reports(5000, 7, with_panel=False)
    with _pinned(log_format="json", metrics_address="127.0.0.1:0") as service:
        for tenth in range(1, 11):
            caller = Caller(service, reports)
            uvloop.run(caller.at_once(64, 10_000))
            assert len(caller.times("OK")) == 10_000
            yield f"{tenth * 10_000:,}", f"{megabytes(service):.0f} MB"
