"""Pixels in the blob store, as `.npy` files."""

import io
from typing import Any

import numpy as np
from numpy.lib import format as npy
from numpy.typing import NDArray

from oncopinion.platform.blobs import BlobStore


def store_pixels(blobs: BlobStore, pixels: NDArray[Any]) -> str:
    pixels, header = np.ascontiguousarray(pixels), io.BytesIO()
    npy.write_array_header_1_0(header, npy.header_data_from_array_1_0(pixels))
    return blobs.put(header.getvalue(), pixels.data)


def load_pixels(blobs: BlobStore, digest: str) -> NDArray[Any]:
    pixels: NDArray[Any] = np.load(io.BytesIO(blobs.get(digest)), allow_pickle=False)
    return pixels
