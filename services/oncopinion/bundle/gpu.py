"""Whether there is a GPU to use, and a graph's session on it."""

import ctypes
import logging
import sys
from collections.abc import Mapping, Sequence
from contextlib import redirect_stdout
from functools import cache
from typing import Literal, NamedTuple

import numpy as np
import onnxruntime
from numpy.typing import NDArray

from oncopinion.platform.errors import ConfigurationError
from oncopinion.platform.settings import Device

_log = logging.getLogger(__name__)


class Provider(NamedTuple):
    name: str
    memory: str
    options: dict[str, object]


PROVIDER = Provider(
    "CUDAExecutionProvider",
    "cuda",
    {
        # Otherwise `float32` would multiply with 10 bits.
        "use_tf32": 0,
        # A timed search may choose another algorithm at each load, and replays would differ.
        "cudnn_conv_algo_search": "HEURISTIC",
        # Each model has an arena of its own, and they share the GPU.
        "arena_extend_strategy": "kSameAsRequested",
    },
)

# ONNX Runtime keeps arithmetic on shapes on the CPU by design, so not every operator is held to it.
_HEAVY = (
    "Attention",
    "Conv",
    "Einsum",
    "Gelu",
    "Gemm",
    "MatMul",
    "Normalization",
    "Pool",
    "GRU",
    "LSTM",
    "RNN",
    "Resize",
    "Softmax",
)
# It needs both cuDNN and cuBLAS.
_PROBE = """
<ir_version: 9, opset_import: ["": 20]>
probe (float[1, 1, 2, 2] x) => (float[1, 1, 2, 2] y) <float[1, 1, 1, 1] w = {2}> {
    doubled = Conv(x, w)
    y = MatMul(doubled, x)
}
"""


class GpuSession:
    def __init__(self, graph: bytes, options: onnxruntime.SessionOptions) -> None:
        options.add_session_config_entry("session.record_ep_graph_assignment_info", "1")
        options.use_deterministic_compute = True
        self.session = onnxruntime.InferenceSession(
            graph, options, providers=[(PROVIDER.name, PROVIDER.options)], enable_fallback=False
        )
        refuse_heavy_work_elsewhere(self.session, PROVIDER.name)
        self._is_warm = False

    def run(
        self, names: Sequence[str], inputs: Mapping[str, NDArray[np.float32]]
    ) -> Sequence[NDArray[np.float32]]:
        # The first run is of check cases, at the load. It loads the kernels and plans the memory,
        # and only the one after it allocates by that plan.
        if not self._is_warm:
            self._is_warm = True
            self.run(names, inputs)
        binding = self.session.io_binding()  # A new one, since threads share the session.
        for name, tensor in inputs.items():
            binding.bind_cpu_input(name, tensor)
        for name in names:
            binding.bind_output(name, PROVIDER.memory)
        binding.synchronize_inputs()
        self.session.run_with_iobinding(binding)
        binding.synchronize_outputs()
        outputs: list[NDArray[np.float32]] = binding.copy_outputs_to_cpu()
        return outputs


def chosen_device(device: Device) -> Literal["cpu", "cuda"]:
    if device == "cpu":
        return "cpu"
    if (problem := _problem()) and device == "cuda":
        raise ConfigurationError(
            f"the device is `cuda`, but ONNX Runtime cannot use a GPU here: {problem}; check the "
            "driver and install `oncopinion[cuda]`, or set ONCOPINION_DEVICE=cpu"
        )
    return "cpu" if problem else "cuda"


def refuse_heavy_work_elsewhere(session: onnxruntime.InferenceSession, provider: str) -> None:
    """ONNX Runtime gives the CPU whatever the provider cannot run, and only logs it."""
    elsewhere = {
        node.op_type
        for part in session.get_provider_graph_assignment_info()
        if part.ep_name != provider
        for node in part.get_nodes()
    }
    if heavy := sorted(name for name in elsewhere if any(word in name for word in _HEAVY)):
        raise ConfigurationError(
            f"ONNX Runtime would run {', '.join(heavy)} on the CPU, and not on the GPU"
        )


@cache
def _problem() -> str | None:
    if not _has_driver():
        return "no NVIDIA driver with a device was found"
    from onnx.parser import parse_model

    try:
        with redirect_stdout(sys.stderr):
            onnxruntime.preload_dlls()
        probe = GpuSession(parse_model(_PROBE).SerializeToString(), onnxruntime.SessionOptions())
        probe.run(["y"], {"x": np.ones((1, 1, 2, 2), np.float32)})
    except Exception as error:  # ONNX Runtime's errors share no base class.
        problem = " ".join(str(error).split())[:300]
        _log.warning("there is a GPU, but it cannot be used: %s", problem)
        return problem
    return None


def _has_driver() -> bool:
    try:
        return bool(ctypes.CDLL("libcuda.so.1").cuInit(0) == 0)
    except OSError:
        return False
