"""A torch module as an ONNX graph."""

import io
import logging
import warnings
from collections.abc import Sequence

import onnx
import torch

from oncopinion.bundle.files import CARD, CHECKS
from oncopinion.bundle.runtime import Tensors

_OPSET = 20
MLMODEL_CONTENT = f"""\
flavors:
  onnx:
    data: model.onnx
  oncopinion:
    card: {CARD}
    checks: {CHECKS}
""".encode()


def to_onnx(
    module: torch.nn.Module, example: Tensors, outputs: Sequence[str], *, any_batch: bool
) -> onnx.ModelProto:
    for name in ("torch.onnx", "onnx_ir"):
        logging.getLogger(name).setLevel(logging.ERROR)
    batch = torch.export.Dim("batch")
    with warnings.catch_warnings(action="ignore"):
        program = torch.onnx.export(
            module.eval(),
            tuple(map(torch.from_numpy, example.values())),
            input_names=list(example),
            output_names=outputs,
            dynamic_shapes=[{0: batch}] * len(example) if any_batch else None,
            opset_version=_OPSET,
            verbose=False,
        )
    assert program is not None
    model: onnx.ModelProto = program.model_proto
    # The exporter notes each node's stack trace, with the paths of the machine it ran on.
    graph = model.graph
    for parts in (
        [graph],
        graph.node,
        graph.input,
        graph.output,
        graph.value_info,
        graph.initializer,
    ):
        for part in parts:
            part.ClearField("metadata_props")
    return model


def trace_to_onnx(module: torch.nn.Module, example: Tensors, outputs: Sequence[str]) -> bytes:
    """For any batch. Tracing is many times faster than `to_onnx` on graphs of many small steps."""
    content = io.BytesIO()
    with warnings.catch_warnings(action="ignore"):
        torch.onnx.export(
            module.eval(),
            tuple(map(torch.from_numpy, example.values())),
            content,  # type: ignore[arg-type]
            input_names=list(example),
            output_names=list(outputs),
            dynamic_axes={name: {0: "batch"} for name in (*example, *outputs)},
            opset_version=_OPSET,
            dynamo=False,
        )
    return content.getvalue()
