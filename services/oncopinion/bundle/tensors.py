"""Tensors in messages."""

import numpy as np
from numpy.typing import NDArray

from oncopinion.v1.inference_pb2 import SparseTensor


def to_sparse(tensor: NDArray[np.float32]) -> SparseTensor:
    rows = np.flatnonzero(tensor if tensor.ndim == 1 else tensor.any(axis=1))
    return SparseTensor(
        rows=rows.astype("<i4").tobytes(), values=tensor[rows].astype("<f4", copy=False).tobytes()
    )


def from_sparse(tensor: SparseTensor) -> tuple[NDArray[np.int32], NDArray[np.float32]]:
    """The row numbers, and the rows' values end to end."""
    return np.frombuffer(tensor.rows, "<i4"), np.frombuffer(tensor.values, "<f4")
