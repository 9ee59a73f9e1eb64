"""A bundle's graph on ONNX Runtime."""

import ctypes
import sys
from collections.abc import Mapping
from contextlib import redirect_stdout
from typing import NamedTuple

import numpy as np
import onnxruntime
from numpy.typing import NDArray

from oncopinion.platform.errors import ConfigurationError
from oncopinion.platform.settings import Device

Tensors = Mapping[str, NDArray[np.float32]]

_CUDA, _CPU = "CUDAExecutionProvider", "CPUExecutionProvider"
_FATAL_ONLY = 4


class GraphOutputs(NamedTuple):
    logits: NDArray[np.float32]  # [batch, labels + 1]; the last is for all other types.
    score_change: NDArray[np.float32]  # [batch]
    input_contributions: NDArray[np.float32]  # [batch, inputs]
    source_contributions: NDArray[np.float32]  # [batch, sources]
    pathway_contributions: NDArray[np.float32]  # [batch, pathways, members]


class Graph:
    def __init__(self, graph: bytes, device: Device, threads: int) -> None:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = threads
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
        options.log_severity_level = _FATAL_ONLY
        onnxruntime.set_default_logger_severity(_FATAL_ONLY)
        session = _on_cuda(graph, options) if device != "cpu" else None
        if session is None and device == "cuda":
            raise ConfigurationError(
                "the device is `cuda`, but ONNX Runtime cannot use a GPU here; check the driver "
                "and install `oncopinion[cuda]`, or set ONCOPINION_DEVICE=cpu"
            )
        self.device = "cuda" if session else "cpu"
        self._session = session or onnxruntime.InferenceSession(graph, options, providers=[_CPU])
        # Otherwise a failed run is silently repeated on the CPU.
        self._session.disable_fallback()

    def run(self, inputs: Tensors) -> GraphOutputs:
        return GraphOutputs(*self._session.run(GraphOutputs._fields, inputs))


def _on_cuda(graph: bytes, options: onnxruntime.SessionOptions) -> "onnxruntime.InferenceSession":
    """None where CUDA cannot be used. ONNX Runtime itself would fall back and only log it."""
    if _CUDA not in onnxruntime.get_available_providers() or not _has_cuda_device():
        return None
    with redirect_stdout(sys.stderr):
        onnxruntime.preload_dlls()
    try:
        session = onnxruntime.InferenceSession(
            graph, options, providers=[(_CUDA, {"use_tf32": 0})], enable_fallback=False
        )
    except Exception:  # ONNX Runtime's errors share no base class.
        return None
    return session if _CUDA in session.get_providers() else None


def _has_cuda_device() -> bool:
    try:
        return bool(ctypes.CDLL("libcuda.so.1").cuInit(0) == 0)
    except OSError:
        return False
