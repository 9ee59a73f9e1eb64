"""Results kept on disk by what they were computed from, so that a run can be resumed."""

import hashlib
import io
from collections.abc import Callable, Mapping
from pathlib import Path

import numpy as np

from oncopinion.platform.files import create_once
from oncopinion_models.validation.outcomes import Array


def fingerprint(key: list[object]) -> str:
    """The parts are arrays, or values that their `repr` tells apart."""
    digest = hashlib.sha256()
    for part in key:
        if isinstance(part, np.ndarray):
            digest.update(repr(part.shape).encode() + part.tobytes())
        else:
            digest.update(repr(part).encode())
    return digest.hexdigest()


def remembered(
    folder: Path | None, key: list[object], compute: Callable[[], Mapping[str, Array]]
) -> Mapping[str, Array]:
    if folder is None:
        return compute()
    path = folder / "validation" / f"{fingerprint(key)}.npz"
    if not path.exists():
        content = io.BytesIO()
        np.savez_compressed(content, allow_pickle=False, **compute())
        create_once(path, content.getvalue())
    with np.load(path) as stored:
        return dict(stored)
