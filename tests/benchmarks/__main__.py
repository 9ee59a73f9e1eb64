"""`make bench`: the graph beside Captum, then opinions through each interface."""

import os
import platform
from pathlib import Path

import orjson

from oncopinion.cli.terminal import output, table
from tests.benchmarks.graph import compare_with_captum
from tests.benchmarks.images import compare_images_with_captum
from tests.benchmarks.interfaces import time_interfaces

output.print(f"{platform.machine()}, {os.cpu_count()} cores; the graph and Captum on one thread")
ratios = compare_with_captum() + compare_images_with_captum()
listing = table("Work", "Ours", "Captum", "Ratio", "Target", right=(1, 2, 3, 4))
for row in ratios:
    times = (f"{row[side] * 1e3:.1f} ms" for side in ("ours", "peer"))
    target = f"{row['target']}x" if row["target"] else ""
    listing.add_row(row["name"], *times, f"{row['ratio']:.1f}x", target)
output.print(listing)
Path("build").mkdir(exist_ok=True)
Path("build/bench.json").write_bytes(orjson.dumps(ratios, option=orjson.OPT_INDENT_2))

listing = table("Interface", "Input", "Result", right=(2,))
for row in time_interfaces():
    listing.add_row(*row)
output.print(listing)
