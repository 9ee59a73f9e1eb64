"""The compiled knowledge that ships in the package."""

import gzip
from pathlib import Path
from typing import Any

import orjson

COMPILED = Path(__file__).parent / "compiled"


def load_compiled(name: str, folder: Path = COMPILED) -> Any:
    return orjson.loads(gzip.decompress((folder / f"{name}.json.gz").read_bytes()))


def save_compiled(name: str, facts: object, folder: Path) -> Path:
    """The same facts always give the same bytes."""
    folder.mkdir(parents=True, exist_ok=True)
    path = folder / f"{name}.json.gz"
    path.write_bytes(gzip.compress(orjson.dumps(facts, option=orjson.OPT_SORT_KEYS), mtime=0))
    return path
