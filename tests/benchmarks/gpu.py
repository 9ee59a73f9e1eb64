"""A GPU beside the CPU on the shipped models: `make bench-gpu`. It fails if they disagree."""

import sys
import timeit
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from importlib.resources import files
from typing import NamedTuple

import numpy as np

from oncopinion.bundle.files import Bundle
from oncopinion.bundle.genomic.card import GRAPH, GraphOutputs
from oncopinion.bundle.genomic.checks import run_checks
from oncopinion.bundle.gpu import chosen_device
from oncopinion.bundle.lesions.loading import load_networks
from oncopinion.bundle.lesions.reading import combined
from oncopinion.bundle.runtime import Graph
from oncopinion.bundle.steps.encode import Encoder
from oncopinion.bundle.steps.views import working_picture
from oncopinion.platform.errors import OncopinionError
from oncopinion.platform.threads import usable_cores
from oncopinion_models.genomic.check_cases import synthetic_cases
from oncopinion_models.lesions.phantoms import phantom
from tests.benchmarks.timing import median_seconds

SHIPPED = files("oncopinion_models") / "reference"


class Row(NamedTuple):
    work: str
    device: str
    per_second: float
    difference: float  # The largest, from the CPU in float32.
    allowed: float | None

    @property
    def agrees(self):
        return self.allowed is None or self.difference <= self.allowed


def genomic_rows(batches=(1, 32, 256), repeats=30):
    """The difference is over every score and contribution, relative where one is over 1."""
    bundle = Bundle.read(SHIPPED / "tumor-origin")
    encoder, labels = Encoder(bundle.card.encode), len(bundle.card.labels)
    graphs = [Graph(bundle.files[GRAPH], device, 1) for device in ("cpu", "cuda")]
    run_checks(bundle, graphs[1], max(batches))
    for batch in batches:
        cases = synthetic_cases(bundle.card.encode, batch)
        inputs = encoder.stack([encoder.encode(case) for case in cases])
        inputs["contrast"] = np.eye(labels, dtype=np.float32)[np.arange(batch) % labels]
        expected = graphs[0].run(GraphOutputs, inputs)
        for graph in graphs:
            run = partial(graph.run, GraphOutputs, inputs)
            apart = [
                np.max(np.abs(found - wanted) / np.maximum(np.abs(wanted), 1))
                for found, wanted in zip(run(), expected, strict=True)
            ]
            rate = batch / median_seconds(run, repeats)
            work = f"tumor-origin, batches of {batch}"
            yield Row(work, f"{graph.device}, float32", rate, np.max(apart), 1e-3)


def image_rows(images=64):
    """The difference is in probability. A thread for each core reads images, as in serving."""
    bundle, expected = Bundle.read(SHIPPED / "breast-ultrasound"), None
    scans = [phantom(seed, 512, lobed=seed % 2)[0] for seed in range(images)]
    pictures = [working_picture(scan, 1, bundle.card.steps.longest_side) for scan in scans]
    for device, reduced in (("cpu", False), ("cpu", True), ("cuda", False), ("cuda", True)):
        loaded = load_networks(bundle, device, 1, int8=reduced, float16=reduced)
        with ThreadPoolExecutor(usable_cores()) as pool:
            start = timeit.default_timer()
            frames = list(pool.map(loaded.networks.read_frame, pictures))
            rate = images / (timeit.default_timer() - start)
        found = np.array([combined(findings) for _, findings in frames])
        expected = found if expected is None else expected
        ran, allowed = f"{loaded.device}, {loaded.precision}", 0.03 if device == "cuda" else None
        yield Row("breast-ultrasound", ran, rate, np.abs(found - expected).max(), allowed)


def main():
    try:
        chosen_device("cuda")
        rows = [*genomic_rows(), *image_rows()]
    except OncopinionError as error:
        sys.exit(f"Nothing was measured: {error}")
    print("| Work | Device | Cases a second | Difference from the CPU |\n| --- | --- | --- | --- |")
    for row in rows:
        verdict = "" if row.agrees else f", OVER {row.allowed:g}"
        print(
            f"| {row.work} | {row.device} | {row.per_second:,.0f} | {row.difference:.1e}{verdict} |"
        )
    if not all(row.agrees for row in rows):
        sys.exit("The GPU disagrees with the CPU; set `float16` to false, or `device` to cpu.")


if __name__ == "__main__":
    main()
