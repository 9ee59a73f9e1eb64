"""What one opinion costs each of five services with mutual TLS, on PostgreSQL and S3."""

import os
import secrets
from contextlib import ExitStack
from pathlib import Path
from tempfile import TemporaryDirectory

import psycopg

from tests import servers
from tests.benchmarks.interfaces import synthetic_reports, synthetic_scans
from tests.benchmarks.load import megabytes
from tests.conftest import five_services
from tests.identities import Authority


def _cpu_seconds(pid):
    """With its children, living or ended."""
    try:
        fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
        children = Path(f"/proc/{pid}/task/{pid}/children").read_text().split()
    except FileNotFoundError:
        return 0
    return sum(map(int, fields[11:15])) / os.sysconf("SC_CLK_TCK") + sum(
        map(_cpu_seconds, children)
    )


def _one_by_one(client, documents):
    return map(client.ask, documents)


def _together(client, documents):
    return client.ask_each(documents)


def costs():
    """Milliseconds of CPU for each opinion, and the bytes that it adds to the database."""
    workloads = {
        "410 genes listed, alone": (
            _one_by_one,
            synthetic_reports(300, 7, with_panel=True),
        ),
        "410 genes listed, batched": (_together, synthetic_reports(3000, 7, with_panel=True)),
        "5,000 variants": (_together, synthetic_reports(10, 5000, with_panel=False)),
        "one ultrasound image": (_together, synthetic_scans(100, 1)),
        "a loop of 100 frames": (_one_by_one, synthetic_scans(4, 100)),
    }
    with ExitStack() as stack:
        folder = Path(stack.enter_context(TemporaryDirectory()))
        postgres, authority = stack.enter_context(servers.postgres()), Authority(folder / "ca")
        os.environ.update(stack.enter_context(servers.s3(folder)))
        (key := folder / "key").write_text(secrets.token_hex(32))
        url = postgres.new_database()
        five = stack.enter_context(
            five_services(
                folder / "home",
                lambda name: {"service_tls": authority.issue(name)},
                database_url=url,
                blob_url="s3://site/blobs",
                audit_key_file=key,
                log_format="json",
            )
        )
        client = stack.enter_context(five["gateway"].client())
        database = stack.enter_context(psycopg.connect(url, autocommit=True))
        pids = [*(one.process.pid for one in five.values()), postgres.pid()]

        def used():
            (size,) = database.execute("SELECT pg_database_size(current_database())").fetchone()
            return [*map(_cpu_seconds, pids), size / 1e6]

        yield "Input", *five, "PostgreSQL", "kB stored"
        for name, (send, documents) in workloads.items():
            client.ask(documents.pop())
            before = used()
            assert all(opinion.audit.hash for opinion in send(client, documents))
            spent = (now - then for now, then in zip(used(), before, strict=True))
            yield name, *(f"{1e3 * one / len(documents):,.2f}" for one in spent)
        yield "Peak MB", *(f"{megabytes(one, 'VmHWM'):.0f}" for one in five.values())
