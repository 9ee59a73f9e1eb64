"""Pixels in the blob store, as `.npy` files."""

import io
from typing import Any

import numpy as np
from numpy.typing import NDArray

from oncopinion.platform.blobs import BlobStore


def store_pixels(blobs: BlobStore, pixels: NDArray[Any]) -> str:
    file = io.BytesIO()
    np.save(file, pixels, allow_pickle=False)
    return blobs.put(file.getvalue())


def load_pixels(blobs: BlobStore, digest: str) -> NDArray[Any]:
    pixels: NDArray[Any] = np.load(io.BytesIO(blobs.get(digest)), allow_pickle=False)
    return pixels
