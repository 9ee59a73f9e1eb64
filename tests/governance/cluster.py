"""Replicas that restart in a moment, and callers that keep them busy."""

import multiprocessing
import os
import threading
import time
from contextlib import ExitStack
from itertools import count

import uvloop

from oncopinion import hosting
from oncopinion.client import Client
from oncopinion.platform.errors import OncopinionError
from oncopinion.platform.settings import Settings
from tests.conftest import EXAMPLE
from tests.servers import eventually, free_ports

_FORKS = multiprocessing.get_context("forkserver")
_FORKS.set_forkserver_preload(
    [__name__, "oncopinion.registry.service", "oncopinion.gateway.service", "boto3", "psycopg"]
)


def _serve(name, settings, environment, ready):
    os.environ.update(environment)
    uvloop.run(hosting.serve(Settings(**settings), name, lambda *_: ready.send(True)))


class Replica:
    def __init__(self, name, settings):
        self.name, self.settings = name, settings
        self.address = settings[f"{name}_address"]
        self.start()

    def start(self):
        self._ready, theirs = _FORKS.Pipe(duplex=False)
        arguments = self.name, self.settings, dict(os.environ), theirs
        self.process = _FORKS.Process(target=_serve, args=arguments)
        self.process.start()
        theirs.close()

    def wait(self):
        assert self._ready.recv()

    def kill(self):
        self.process.kill()
        self.process.join()


class Cluster(ExitStack):
    """Each lane is a gateway, an inference replica and a registry, on the site's one database."""

    def __init__(self, site, lanes, **settings):
        super().__init__()
        self.site, ports = site, iter(free_ports(2 + 3 * lanes))

        def addresses(*names):
            return {f"{name}_address": f"127.0.0.1:{next(ports)}" for name in names}

        common = (
            site.stated
            | settings
            | {"home": site.home, "web": {"address": "off"}}
            | addresses("intake", "explanation")
        )
        replicas, self.lanes = [Replica(name, common) for name in ("intake", "explanation")], []
        for _ in range(lanes):
            own = common | addresses(*(names := ("registry", "inference", "gateway")))
            self.lanes.append({name: Replica(name, own) for name in names})
            replicas += self.lanes[-1].values()
        for replica in replicas:
            self.callback(replica.kill)
        for replica in replicas:
            replica.wait()
        self.clients = [
            self.enter_context(Client(lane["gateway"].address, settings=site.settings(), retries=0))
            for lane in self.lanes
        ]


class Load:
    """Callers on each lane. With `retries`, one repeats a failed request under the same id."""

    def __init__(self, clients, *, retries, callers=4):
        self.answers, self.failures, self._latest = {}, [], {}
        self._answered = [0] * len(clients)
        self._clients, self._retries, self._ids, self._going = clients, retries, count(), True
        lanes = [*range(len(clients))] * callers
        self._threads = [threading.Thread(target=self._ask, args=[lane]) for lane in lanes]

    def wait_for_more(self, lane):
        so_far = self._answered[lane]
        eventually(lambda: self._answered[lane] > so_far + 1)

    def wait_for_each_caller(self):
        """Until all have finished a call that they began after now."""
        now = next(self._ids)
        eventually(lambda: all(self._latest.get(one.ident, 0) > now for one in self._threads))

    def _ask(self, lane):
        report = EXAMPLE.read_bytes()
        while self._going:
            name = str(next(self._ids))
            for attempt in range(2000 if self._retries else 1):
                its_lane = (lane + attempt) % len(self._clients)
                try:
                    self.answers[name] = self._clients[its_lane].ask(report, request_id=name)
                except OncopinionError as error:
                    self.failures.append(error)
                    time.sleep(0.02)
                else:
                    self._answered[its_lane] += 1
                    break
            self._latest[threading.get_ident()] = int(name)

    def __enter__(self):
        for thread in self._threads:
            thread.start()
        return self

    def __exit__(self, *_):
        self._going = False
        for thread in self._threads:
            thread.join()
