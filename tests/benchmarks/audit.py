"""Durable audit records a second, and the time and memory of verifying a million."""

import asyncio
import re
import secrets
import subprocess
import sys
import time
import uuid
from contextlib import closing, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

import uvloop

from oncopinion.gateway.steps import Steps
from oncopinion.registry.audit.log import event, named
from oncopinion.registry.service import RegistryService
from oncopinion.registry.store import Store
from oncopinion.v1.registry_pb2 import Caller, OpinionRecord, RequestKey
from tests import servers
from tests.conftest import EXAMPLE, environment
from tests.governance.site import Site

_CALLERS, _MILLION, _OPINIONS = 512, 1_000_000, 500_000


async def _records_a_second(site, opinion, count):
    """Each caller waits for its own commit. The gateway's batcher groups them."""
    registry = RegistryService(site.settings())
    record = Steps(site.settings().max_batch_size, None, None, None, registry).record
    item, size = (
        OpinionRecord(opinion=opinion, caller=Caller(actor="bench")),
        opinion.case.ByteSize(),
    )

    item.embeddings[opinion.assessments[0].model.digest] = bytes(4 * 23)

    async def give(share):
        own = OpinionRecord.FromString(item.SerializeToString())
        for _ in range(share):
            own.opinion.id = own.opinion.case.patient.id = str(uuid.uuid4())
            own.request.CopyFrom(RequestKey(id=own.opinion.id, fingerprint=bytes(32)))
            assert (await record.submit(own, size)).HasField("added")

    async with registry.running():
        start = time.perf_counter()
        await asyncio.gather(*(give(count // _CALLERS) for _ in range(_CALLERS)))
        return count // _CALLERS * _CALLERS / (time.perf_counter() - start)


def _add_reads(site, opinion, total):
    ((count,),) = site.sql("SELECT max(sequence) FROM audit_log")
    like = site.records(opinion=opinion.id)[0]
    details = {"opinion": opinion.id, "patients": list(like.patients), "models": named(like.models)}
    read = event("opinion.read", Caller(actor="bench"), **details)
    with closing(Store(site.settings())) as store:
        for start in range(count + 1, total, 5000):
            store.audit(*[read] * min(5000, total - start))


def _run(site, *arguments):
    """The command's seconds and peak memory."""
    command, start = [sys.executable, "-m", "oncopinion", *arguments], time.perf_counter()
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    process = subprocess.Popen(command, env=environment(site.home, **site.stated), **quiet)
    peak = 0
    while process.poll() is None:
        # The kernel's own figure for a child starts from its parent's.
        with suppress(OSError, TypeError):
            peak = int(
                re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{process.pid}/status").read_text())[1]
            )
        time.sleep(0.02)
    assert process.returncode == 0
    return f"{time.perf_counter() - start:.1f} s, {peak >> 10} MB"


def _time_site(name, site):
    with site.client() as client:
        opinion = client.ask(EXAMPLE)
    yield name, "`audit verify`, 7 records", _run(site, "audit", "verify")
    rate = uvloop.run(_records_a_second(site, opinion, _OPINIONS))
    yield name, f"records with opinions of {opinion.ByteSize():,} bytes", f"{rate:,.0f} a second"
    _add_reads(site, opinion, _MILLION)
    yield name, "`audit verify`, a million", _run(site, "audit", "verify")
    yield name, "`audit search`, a million", _run(site, "audit", "search", "--patient", "nobody")


def time_audit():
    Path("build").mkdir(exist_ok=True)
    # Beside the checkout, since the temporary folder may be in memory.
    with TemporaryDirectory(dir="build") as folder:
        yield from _time_site("SQLite", Site(Path(folder).resolve()))
    if Path("/usr/lib/postgresql").exists():
        with TemporaryDirectory() as folder, servers.postgres(within="/var/tmp") as server:
            (key := Path(folder, "key")).write_text(secrets.token_hex(32))
            site = Site(Path(folder), database_url=server.new_database(), audit_key_file=key)
            yield from _time_site("PostgreSQL", site)
