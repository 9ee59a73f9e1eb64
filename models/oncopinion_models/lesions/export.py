"""The trained networks as a bundle. The float32 and int8 graphs share one file of weights."""

import numpy as np
import onnx
import torch
from numpy.typing import NDArray
from onnx import TensorProto, helper, numpy_helper
from torch import nn

from oncopinion.bundle.files import CHECKS, MLMODEL, Bundle
from oncopinion.bundle.lesions.card import DECIDER, READER, READER_INT8, WEIGHTS, LesionCard
from oncopinion.bundle.lesions.loading import pack_checks
from oncopinion.bundle.lesions.reading import Decision, Networks
from oncopinion.bundle.runtime import Tensors
from oncopinion.bundle.steps.looking import ReaderOutputs, look_at
from oncopinion.bundle.steps.views import working_picture
from oncopinion_models.export import MLMODEL_CONTENT, to_onnx
from oncopinion_models.lesions.decider import Decider
from oncopinion_models.lesions.phantoms import phantom
from oncopinion_models.lesions.reader import Reader
from oncopinion_models.runs import with_card

_LEAST_EXTERNAL_BYTES = 4096
_ALIGNMENT = 64
# With all 127, pairs of products overflow 16 bits on processors that lack VNNI.
_LEVELS = 64


def round_weights(reader: Reader) -> None:
    """To the levels in which they are stored, so that calibration sees what is served."""
    for layer in reader.modules():
        if isinstance(layer, nn.Linear):
            levels, scales = _quantized(layer.weight.detach().numpy().T)
            layer.weight.data = torch.from_numpy(np.ascontiguousarray((levels * scales).T))


def build_bundle(reader: Reader, decider: Decider, card: LesionCard) -> Bundle:
    """The check cases' outputs come from torch, so that a faulty export fails them too."""
    scans = [phantom(seed, 192, lobed=seed == 1)[0] for seed in range(2)]
    views: list[Tensors] = []

    def read(inputs: Tensors) -> ReaderOutputs:
        views.append(inputs)
        return reader.read(inputs)

    look = look_at(working_picture(scans[0], 1, card.steps.longest_side), card.steps, read)
    finding = {name: tensor[None] for name, tensor in look.findings[0].tensors.items()}
    deciding = to_onnx(decider, finding, Decision._fields, any_batch=False)
    files = {
        **_reader_files(to_onnx(reader, views[0], ReaderOutputs._fields, any_batch=False)),
        DECIDER: deciding.SerializeToString(),
        CHECKS: pack_checks(scans, Networks(card.steps, reader.read, decider.decide)),
        MLMODEL: MLMODEL_CONTENT,
    }
    return with_card(Bundle(files), card)


def _quantized(weight: NDArray[np.float32]) -> tuple[NDArray[np.int8], NDArray[np.float32]]:
    """With a scale for each column."""
    scales = np.maximum(np.abs(weight).max(axis=0), 1e-12) / np.float32(_LEVELS)
    return np.rint(weight / scales).astype(np.int8), scales


def _reader_files(model: onnx.ModelProto) -> dict[str, bytes]:
    graph, weights = model.graph, bytearray()
    constants = {tensor.name: tensor for tensor in graph.initializer}
    matrices = {n.input[1] for n in graph.node if n.op_type == "MatMul" and n.input[1] in constants}
    for name in sorted(matrices):
        levels, scales = _quantized(numpy_helper.to_array(constants[name]))
        constants[name].CopyFrom(numpy_helper.from_array(levels, f"{name}.levels"))
        graph.initializer.append(numpy_helper.from_array(scales, f"{name}.scales"))
    for tensor in graph.initializer:
        if len(content := tensor.raw_data) >= _LEAST_EXTERNAL_BYTES:
            weights += bytes(-len(weights) % _ALIGNMENT)
            onnx.external_data_helper.set_external_data(tensor, WEIGHTS, len(weights), len(content))
            tensor.ClearField("raw_data")
            weights += content
    files, exported = (
        {WEIGHTS: bytes(weights)},
        [onnx.NodeProto.FromString(n.SerializeToString()) for n in graph.node],
    )
    for name, product in ((READER, _float_product), (READER_INT8, _int8_product)):
        nodes = [
            new
            for node in exported
            for new in (product(node) if matrices.intersection(node.input[1:2]) else [node])
        ]
        del graph.node[:]
        # Products with the same left side share its quantization.
        graph.node.extend({node.output[0]: node for node in nodes}.values())
        files[name] = model.SerializeToString()
    return files


def _float_product(node: onnx.NodeProto) -> list[onnx.NodeProto]:
    stored = [f"{node.input[1]}.levels", f"{node.input[1]}.scales"]
    return [helper.make_node("DequantizeLinear", stored, [node.input[1]], axis=1), node]


def _int8_product(node: onnx.NodeProto) -> list[onnx.NodeProto]:
    (left, right), (out,) = node.input, node.output
    levels, scale, zero = (f"{left}.{part}" for part in ("levels", "scale", "zero"))
    return [
        helper.make_node("DynamicQuantizeLinear", [left], [levels, scale, zero]),
        helper.make_node("MatMulInteger", [levels, f"{right}.levels", zero], [f"{out}.sums"]),
        helper.make_node("Cast", [f"{out}.sums"], [f"{out}.floats"], to=TensorProto.FLOAT),
        helper.make_node("Mul", [scale, f"{right}.scales"], [f"{out}.scales"]),
        helper.make_node("Mul", [f"{out}.floats", f"{out}.scales"], [out]),
    ]
