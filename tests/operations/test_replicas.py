"""Two replicas of each service, on PostgreSQL and S3, while MLflow does not answer."""

import os
import signal
import socket
import sys
import threading
from contextlib import ExitStack, closing

import psycopg
import pytest

from oncopinion.client import Client
from oncopinion.platform.apis import SERVICES
from oncopinion.registry.storage import database
from tests import servers
from tests.conftest import EXAMPLE, RunningService, environment
from tests.governance.cluster import Load, Replica
from tests.governance.test_faults import assert_each_is_logged_once
from tests.identities import Authority
from tests.operations.scraping import addresses, total
from tests.servers import eventually

pytestmark = pytest.mark.external
on_postgresql = pytest.mark.parametrize("storage", ["postgresql"])


def start_pairs(site, stack):
    silent = stack.enter_context(socket.create_server(("127.0.0.1", 0)))
    free = iter(addresses(4 * len(SERVICES)))
    pairs = {f"{name}_address": [next(free), next(free)] for name in SERVICES}
    common = site.stated | {key: ",".join(pair) for key, pair in pairs.items()}
    common |= {"home": site.home, "web": {"address": "off"}}
    common |= {"keepalive_seconds": 0.5, "connection_seconds": 2}
    common |= {"mlflow_uri": f"http://127.0.0.1:{silent.getsockname()[1]}"}
    replicas = [
        Replica(name, common | {f"{name}_address": address, "metrics_address": next(free)})
        for name in SERVICES
        for address in pairs[f"{name}_address"]
    ]
    for replica in replicas:
        stack.callback(replica.kill)
    for replica in replicas:
        replica.wait()
    settings = site.settings(keepalive_seconds=0.5)
    return replicas, stack.enter_context(Client(common["gateway_address"], settings=settings))


def gets_work(replica):
    def answered():
        return total(replica.settings["metrics_address"], "oncopinion_rpc_seconds_count", code="OK")

    before = answered()
    eventually(lambda: answered() > before + 5)


@on_postgresql
def test_killing_freezing_or_restarting_any_replica_loses_no_call(site):
    with ExitStack() as stack:
        replicas, client = start_pairs(site, stack)
        with Load([client], retries=False, callers=4) as load:
            for replica in replicas[1::2]:
                gets_work(replica)
            for victim in replicas[::2]:
                for fault in (signal.SIGSTOP, signal.SIGKILL, signal.SIGTERM):
                    gets_work(victim)
                    os.kill(victim.process.pid, fault)
                    load.wait_for_each_caller()
                    if fault == signal.SIGSTOP:
                        os.kill(victim.process.pid, signal.SIGCONT)
                        continue
                    victim.process.join()
                    assert victim.process.exitcode == (0 if fault == signal.SIGTERM else -fault)
                    victim.start()
                    victim.wait()
                gets_work(victim)

    assert load.failures == []
    assert_each_is_logged_once(site, load.answers.values())


def test_a_writer_that_froze_within_a_copy_is_ended(production_servers, monkeypatch):
    url, written = production_servers[0].new_database(), threading.Event()
    monkeypatch.setattr(database, "_UNBLOCK", database._UNBLOCK.replace("'10 s'", "'1 s'"))

    def write():
        with other.writing():
            written.set()

    with closing(database.Postgres(url)) as other, closing(psycopg.connect(url)) as frozen:
        frozen.execute(f"{database.Postgres._BEGIN_WRITING}; CREATE TABLE t (n int)")
        frozen.pgconn.exec_(b"COPY t FROM STDIN")
        threading.Thread(target=write).start()

        assert (other.unblock(), written.is_set()) == (0, False)
        eventually(other.unblock)
        assert written.wait(20)


def test_a_replica_that_is_added_to_a_name_gets_its_share(local_site, tmp_path):
    """The gateway has a hosts file of its own, in place of a headless Service."""
    authority, hosts = Authority(tmp_path / "ca"), tmp_path / "hosts"
    gateway, *metrics, intake = addresses(4)
    port, common = intake.rpartition(":")[2], {"connection_seconds": 1}
    hosts.write_text("127.0.0.2 intake.test\n")
    with ExitStack() as stack:

        def start(name, **own):
            tls = authority.issue(name, host="intake.test")
            service = RunningService(local_site.home, name, service_tls=tls, **common | own)
            return stack.enter_context(service).address

        common["registry_address"] = start("registry")
        for host, address in zip(("127.0.0.2", "127.0.0.3"), metrics, strict=True):
            start("intake", intake_address=f"{host}:{port}", metrics_address=address)
        common |= {"intake_address": f"intake.test:{port}", "gateway_address": gateway}
        common |= {"service_tls": authority.issue("gateway"), "web": {"address": "off"}}
        script = 'mount --bind "$0" /etc/hosts && exec "$1" -m oncopinion serve gateway'
        command = ["unshare", "--mount", "sh", "-c", script, hosts, sys.executable]
        variables = environment(local_site.home, **common)
        stack.enter_context(servers.running(command, tmp_path, **variables))
        eventually(lambda: "listening" in (tmp_path / "log").read_text())
        client = stack.enter_context(Client(gateway, settings=local_site.settings()))

        def shares():
            before = [total(one, "oncopinion_rpc_seconds_count") for one in metrics]
            for _ in range(20):
                client.inspect(EXAMPLE)
            after = [total(one, "oncopinion_rpc_seconds_count") for one in metrics]
            return [now - then for now, then in zip(after, before, strict=True)]

        assert shares() == [20, 0]
        hosts.write_text("127.0.0.2 intake.test\n127.0.0.3 intake.test\n")
        eventually(lambda: shares() == [10, 10], 90)
