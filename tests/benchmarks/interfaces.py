"""Explained, audited opinions as users ask for them. The caller shares the server's cores."""

import random
import time
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import orjson

from oncopinion.bundle.files import Bundle
from oncopinion.client import Client
from oncopinion.platform.settings import Settings
from oncopinion_models.lesions.phantoms import phantom
from tests import fhir
from tests.benchmarks.timing import median_seconds
from tests.conftest import EXAMPLE, ROOT, SHIPPED, RunningService, five_services, run_cli
from tests.dicom import files, ultrasound


def synthetic_reports(count, variants, *, with_panel):
    draw, genes = random.Random(variants), list(Bundle.read(SHIPPED).card.encode.genes)
    panel = [fhir.region([fhir.coded(fhir.HGNC, gene) for gene in genes])] if with_panel else []

    def finding():
        codon, fraction = draw.randint(2, 900), (fhir.VAF, draw.uniform(0.05, 0.4))
        change = (fhir.CODING, f"c.{3 * codon - 1}G>A")
        return fhir.variant(draw.choice(genes), f"p.Arg{codon}His", change, fraction)

    return [
        orjson.dumps(fhir.bundle(*(finding() for _ in range(variants)), *panel, gender="female"))
        for _ in range(count)
    ]


def synthetic_lists(count, variants):
    draw, genes = random.Random(0), list(Bundle.read(SHIPPED).card.encode.genes)

    def row():
        return f"{draw.choice(genes)},R{draw.randint(2, 900)}H,{draw.uniform(0.05, 0.4)}\n"

    return [
        f"Gene,Variant,VAF\n{''.join(row() for _ in range(variants))}".encode()
        for _ in range(count)
    ]


def synthetic_scans(count, frames):
    """Screens of 776 by 605 pixels. A loop drifts over its mass."""

    def scan(seed):
        wide = phantom(seed, 640 + 2 * frames, lobed=seed % 2)[0][:533]
        loop = np.stack([wide[:, 2 * frame : 2 * frame + 640] for frame in range(frames)])
        return ultrasound(loop if frames > 1 else loop[0])

    return files(*map(scan, range(count)))


def _per_second(count, work):
    start = time.perf_counter()
    work()
    rate = count / (time.perf_counter() - start)
    return f"{rate:,.{0 if rate >= 10 else 1}f} a second"


def _ask_all(client, reports):
    assert all(opinion.audit.hash for opinion in client.ask_each(reports))


def _time_client(name, client, workloads):
    for size, reports in workloads.items():
        unseen = iter(reports)
        alone = median_seconds(lambda unseen=unseen: client.ask(next(unseen)), len(reports) // 10)
        rest = list(unseen)
        together = _per_second(len(rest), partial(_ask_all, client, rest))
        yield name, size, f"{alone * 1e3:.1f} ms alone; {together}"


def time_interfaces():
    workloads = {
        "7 variants": synthetic_reports(2000, 7, with_panel=False),
        "7 variants, 410 genes listed": synthetic_reports(2000, 7, with_panel=True),
        "5,000 variants": synthetic_reports(20, 5000, with_panel=False),
        "7 variants as CSV": synthetic_lists(2000, 7),
        "one ultrasound image": synthetic_scans(200, 1),
        "a loop of 100 frames": synthetic_scans(10, 100),
    }
    with TemporaryDirectory() as folder:
        home, cases = Path(folder, "home"), Path(folder, "cases")
        with Client(in_process=True, settings=Settings(home=home)) as client:
            yield from _time_client("client, in process", client, workloads)
        with RunningService(home) as server, server.client() as client:
            yield from _time_client("gRPC, one process", client, workloads)
        with five_services(home) as services, services["gateway"].client() as client:
            yield from _time_client("gRPC, five processes", client, workloads)
        seconds = median_seconds(lambda: run_cli(home, "ask", EXAMPLE).check_returncode(), 3)
        yield "`ask`, with start-up", "the example", f"{seconds:.2f} s"
        scan = ROOT / "examples" / "synthetic-breast-ultrasound.dcm"
        for options in ([], ["--dicom", Path(folder, "results")]):
            ask = partial(run_cli, home, "ask", scan, *options)
            seconds = median_seconds(lambda ask=ask: ask().check_returncode(), 3)
            yield (
                " ".join(["`ask", *options[:1]]) + "`, with start-up",
                "an image",
                f"{seconds:.2f} s",
            )
        cases.mkdir()
        reports = workloads["7 variants"]
        for number, report in enumerate(reports):
            (cases / f"{number}.json").write_bytes(report)
        batch = partial(run_cli, home, "batch", cases, "--out", Path(folder, "out.jsonl"))
        rate = _per_second(len(reports), lambda: batch().check_returncode())
        yield "`batch`, with start-up", "7 variants", rate
