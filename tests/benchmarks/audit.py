"""Durable audit records a second, and the time and memory of verifying a million."""

import asyncio
import re
import secrets
import subprocess
import sys
import time
import uuid
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory

import uvloop

from oncopinion.gateway.events import Events
from oncopinion.gateway.steps import Steps
from oncopinion.platform import calls
from oncopinion.registry.service import RegistryService
from oncopinion.v1.registry_pb2 import Caller, Event, OpinionRecord, RequestKey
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
        return await _rate(give, count)


async def _events_a_second(site, count):
    """The same for records with no opinion to store, such as that of a case shown."""
    registry = RegistryService(site.settings())
    events = Events(registry)
    calls.caller.set(Caller(actor="bench"))

    async def record(share):
        for number in range(share):
            await events.record(Event(action="case.inspect", patients=[str(number)]))

    async with registry.running():
        return await _rate(record, count)


async def _rate(work, count):
    share, start = -(-count // _CALLERS), time.perf_counter()
    await asyncio.gather(*(work(share) for _ in range(_CALLERS)))
    return f"{share * _CALLERS / (time.perf_counter() - start):,.0f} a second"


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
    yield name, f"records with opinions of {opinion.ByteSize():,} bytes", rate
    yield name, "records alone", uvloop.run(_events_a_second(site, _MILLION - _OPINIONS))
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
