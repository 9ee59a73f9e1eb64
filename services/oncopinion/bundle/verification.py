"""What a bundle must pass before it is registered. As a program, it checks a folder."""

import json
import resource
import subprocess
import sys
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory

from oncopinion.bundle.files import Bundle
from oncopinion.bundle.genomic.card import GRAPH, GenomicCard
from oncopinion.bundle.genomic.checks import run_checks
from oncopinion.bundle.lesions.card import READER, READER_INT8, WEIGHTS
from oncopinion.bundle.lesions.loading import load_networks
from oncopinion.bundle.omics.card import OmicsCard
from oncopinion.bundle.omics.checks import run_omics_checks
from oncopinion.bundle.operators import refuse_unsafe_operators
from oncopinion.bundle.runtime import Graph
from oncopinion.platform.errors import IntegrityError
from oncopinion.platform.settings import Settings

_MEMORY_BYTES = 8 << 30


def verify_bundle(bundle: Bundle, settings: Settings) -> list[str]:
    """It returns notes for the approver."""
    for name, content in bundle.files.items():
        if name.endswith(".onnx"):
            # ONNX Runtime would look on the disk for any file that it is not handed.
            handed = {WEIGHTS} & bundle.files.keys() if name in (READER, READER_INT8) else set()
            refuse_unsafe_operators(content, handed)
    if isinstance(bundle.card, GenomicCard):
        graph = Graph(bundle.files[GRAPH], "cpu", settings.inference_threads)
        run_checks(bundle, graph, settings.max_batch_size)
    elif isinstance(bundle.card, OmicsCard):
        graph = Graph(bundle.files[GRAPH], "cpu", settings.inference_threads)
        run_omics_checks(bundle, graph, settings.max_batch_size)
    else:
        load_networks(bundle, "cpu", settings.inference_threads, int8=False)
        if load_networks(bundle, "cpu", settings.inference_threads, int8=True).precision != "int8":
            return ["Its 8-bit graph fails its check cases here, so float32 would be served."]
    return []


def verify_apart(bundle: Bundle, settings: Settings) -> list[str]:
    """In a process of its own, which may crash, hang or run out of memory."""
    given = settings.model_dump_json(
        include={"inference_threads", "max_batch_size", "check_seconds"}
    )
    with TemporaryDirectory() as folder:
        bundle.write(Path(folder))
        command = [sys.executable, "-P", "-m", __name__, folder, given]
        try:
            run = subprocess.run(
                command,
                capture_output=True,
                stdin=subprocess.DEVNULL,
                timeout=settings.check_seconds,
            )
        except subprocess.TimeoutExpired:
            raise IntegrityError(f"its checks take over {settings.check_seconds:g} s") from None
    said = run.stdout.decode(errors="replace").strip()
    if run.returncode:
        raise IntegrityError(said or f"its checks crash, with status {run.returncode}")
    return said.splitlines()


def _main(folder: str, given: str) -> None:
    settings = Settings.model_construct(**json.loads(given))
    # The second ends it even if the registry is killed first.
    seconds = int(settings.check_seconds + 1) * (settings.inference_threads + 1)
    for kind, limit in ((resource.RLIMIT_DATA, _MEMORY_BYTES), (resource.RLIMIT_CPU, seconds)):
        with suppress(ValueError):  # There is a lower one already.
            resource.setrlimit(kind, (limit, limit))
    try:
        print(*verify_bundle(Bundle.read(Path(folder)), settings), sep="\n")
    except Exception as error:
        cause = (
            ""
            if isinstance(error, IntegrityError)
            else f"it cannot be run: {type(error).__name__}: "
        )
        print(f"{cause}{error}"[:500])
        sys.exit(1)


if __name__ == "__main__":
    _main(*sys.argv[1:])
