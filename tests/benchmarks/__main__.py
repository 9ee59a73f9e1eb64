"""`make bench`, or `python -m tests.benchmarks PART...` for some of the parts."""

import os
import platform
import sys
from pathlib import Path

import orjson

from oncopinion.cli.terminal import output, table
from tests.benchmarks import intake, load
from tests.benchmarks.audit import time_audit
from tests.benchmarks.board import time_the_board
from tests.benchmarks.graph import compare_with_captum
from tests.benchmarks.images import compare_images_with_captum
from tests.benchmarks.interfaces import time_interfaces
from tests.benchmarks.sizing import costs
from tests.benchmarks.training import compare_with_masked_dense
from tests.conftest import SHARED


def show(titles, rows):
    listing = table(*titles, right=tuple(range(1, len(titles))))
    for row in rows:
        listing.add_row(*row)
    output.print(listing)


def milliseconds(seconds):
    return f"{seconds * 1e3:,.1f} ms"


def peers():
    ratios = compare_with_captum() + compare_images_with_captum()
    row, ours, dense = compare_with_masked_dense()
    ratios.append(row)
    output.print(
        f"Training on an exome peaks at {ours / 1e9:.2f} GB; masked, {dense / 1e9:.2f} GB."
    )
    if SHARED.exists():
        rows, peak = intake.compare_readers()
        ratios += rows
        output.print(f"The CT peaks at {peak:.2f} times its decoded size, beside its files.")
    else:
        output.print(f"{SHARED} is missing, so intake is not compared with other readers.")
    show(
        ("Work; peer", "Ours", "Peer", "Ratio", "Target"),
        (
            (name, milliseconds(ours), milliseconds(peer), f"{ratio:.1f}", f"{target or ''}")
            for name, ours, peer, ratio, target in map(dict.values, ratios)
        ),
    )
    Path("build").mkdir(exist_ok=True)
    Path("build/bench.json").write_bytes(orjson.dumps(ratios, option=orjson.OPT_INDENT_2))


def limits():
    show(
        ("Input", "Small", "Large", "Growth"),
        (
            (name, milliseconds(small), milliseconds(large), f"{large / small:.1f}")
            for name, small, large in intake.growth()
        ),
    )
    show(("Input", "Refused in"), ((name, milliseconds(s)) for name, s in intake.refusals()))


def interfaces():
    show(("Interface", "Input", "Result"), time_interfaces())


def audit():
    show(("Database", "Work", "Result"), time_audit())


def board():
    if not SHARED.exists():
        output.print(f"{SHARED} is missing, so the board's calls are not timed.")
        return
    rows = (
        (name, milliseconds(took), milliseconds(aim) if aim else "")
        for name, took, aim in time_the_board()
    )
    show(("Work", "Median", "Target"), rows)


def overload():
    titles = "Peak; offered", "Goodput", "Answers", "Refusals", "Memory; peak", "Other ends"
    show(("Input", *titles), load.overload())
    show(("Reports beside", "p50; p99"), load.reports_beside_images())
    show(("Flood", "Memory; peak"), load.flood_of_large_messages())


def sizing():
    titles, *rows = costs()
    show(titles, rows)


def soak():
    show(("Opinions", "Memory"), load.soak())


if __name__ == "__main__":
    output.print(f"{platform.machine()}, {os.cpu_count()} cores")
    for part in (peers, limits, interfaces, board, audit, overload, sizing, soak):
        if part.__name__ in sys.argv[1:] or not sys.argv[1:]:
            part()
