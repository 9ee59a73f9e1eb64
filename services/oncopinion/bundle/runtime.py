"""A bundle's graph on ONNX Runtime."""

import ctypes
import sys
from collections.abc import Mapping
from contextlib import redirect_stdout
from typing import NamedTuple, TypeVar

import numpy as np
import onnxruntime
from numpy.typing import NDArray

from oncopinion.platform.errors import ConfigurationError
from oncopinion.platform.settings import Device

Tensors = Mapping[str, NDArray[np.float32]]
Outputs = TypeVar("Outputs", bound=NamedTuple)

_CUDA, _CPU = "CUDAExecutionProvider", "CPUExecutionProvider"
_FATAL_ONLY = 4


class Graph:
    def __init__(
        self, graph: bytes, device: Device, threads: int, beside: Mapping[str, bytes] | None = None
    ) -> None:
        """`beside` are the files that hold the graph's external weights."""
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = threads
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
        # Weights stored in 8 bits are then expanded once, and a float graph stays one.
        options.add_session_config_entry("session.disable_quant_qdq", "1")
        if beside:
            buffers = [np.frombuffer(content, np.uint8) for content in beside.values()]
            sizes = [*map(len, buffers)]
            options.add_external_initializers_from_files_in_memory(list(beside), buffers, sizes)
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

    def run(self, outputs: type[Outputs], inputs: Tensors) -> Outputs:
        return outputs._make(self._session.run(outputs._fields, inputs))


def uses_cuda(device: Device) -> bool:
    """Whether CUDA is asked for, or would be tried."""
    return device == "cuda" or (device == "auto" and _has_cuda_device())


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
