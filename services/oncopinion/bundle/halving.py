"""A float32 graph in half precision. Its inputs and outputs stay float32."""

from collections.abc import Mapping

import onnx
from onnx.external_data_helper import ExternalDataInfo, uses_external_data
from onnxruntime.transformers.float16 import convert_float_to_float16


def in_float16(graph: bytes, beside: Mapping[str, bytes]) -> bytes:
    """`beside` are the files that hold its external weights, which the result has within it."""
    model = onnx.load_model_from_string(graph)
    for tensor in filter(uses_external_data, model.graph.initializer):
        stored = ExternalDataInfo(tensor)
        tensor.raw_data = bytes(
            memoryview(beside[stored.location])[stored.offset :][: stored.length]
        )
        tensor.ClearField("external_data")
        tensor.ClearField("data_location")
    halved: bytes = convert_float_to_float16(model, keep_io_types=True).SerializeToString()
    return halved
