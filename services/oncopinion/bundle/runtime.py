"""A bundle's graph on ONNX Runtime."""

import re
from collections.abc import Mapping, Sequence
from typing import NamedTuple, TypeVar

import numpy as np
import onnxruntime
from numpy.typing import NDArray

from oncopinion.bundle.gpu import GpuSession, chosen_device
from oncopinion.platform.errors import ConfigurationError
from oncopinion.platform.settings import Device

Tensors = Mapping[str, NDArray[np.float32]]
Outputs = TypeVar("Outputs", bound=NamedTuple)

_FATAL_ONLY = 4
# Only the text tells: that of ONNX Runtime's arena, CUDA, cuBLAS, cuDNN or C++.
_NO_MEMORY = re.compile(
    "available memory of|failed to allocate memory|out of memory|alloc(ation)?.failed|bad_alloc",
    re.IGNORECASE,
)


class Graph:
    def __init__(
        self, graph: bytes, device: Device, threads: int, beside: Mapping[str, bytes] | None = None
    ) -> None:
        """`beside` are the files that hold the graph's external weights."""
        options = _options(threads)
        if beside:
            buffers = [np.frombuffer(content, np.uint8) for content in beside.values()]
            sizes = [*map(len, buffers)]
            options.add_external_initializers_from_files_in_memory(list(beside), buffers, sizes)
        self.device = chosen_device(device)
        if self.device == "cuda":
            on_gpu = GpuSession(graph, options)
            session, self._run = on_gpu.session, on_gpu.run
        else:
            session = onnxruntime.InferenceSession(
                graph, options, providers=["CPUExecutionProvider"], enable_fallback=False
            )
            self._run = session.run
        ends = *session.get_inputs(), *session.get_outputs()
        self._is_batched = all(end.shape and not isinstance(end.shape[0], int) for end in ends)

    def run(self, outputs: type[Outputs], inputs: Tensors) -> Outputs:
        return outputs._make(self._within_memory(outputs._fields, inputs))

    def _within_memory(
        self, names: Sequence[str], inputs: Tensors
    ) -> Sequence[NDArray[np.float32]]:
        """A batch that does not fit is run in halves."""
        try:
            return self._run(names, inputs)
        except Exception as error:  # ONNX Runtime's errors share no base class.
            if not (isinstance(error, MemoryError) or _NO_MEMORY.search(str(error))):
                raise
        # Only here is the error let go, and with it what the failed run had bound.
        if not (half := len(next(iter(inputs.values()))) // 2 if self._is_batched else 0):
            raise ConfigurationError(f"the {self.device} device has no memory left for one case")
        halves = [
            self._within_memory(names, {name: tensor[rows] for name, tensor in inputs.items()})
            for rows in (slice(half), slice(half, None))
        ]
        return [np.concatenate(parts) for parts in zip(*halves, strict=True)]


def _options(threads: int) -> onnxruntime.SessionOptions:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    # Weights stored in 8 bits are then expanded once, and a float graph stays one.
    options.add_session_config_entry("session.disable_quant_qdq", "1")
    options.log_severity_level = _FATAL_ONLY
    onnxruntime.set_default_logger_severity(_FATAL_ONLY)
    return options
