"""Which ONNX operators a bundle may use."""

from collections.abc import Collection, Iterable, Iterator

import onnx
from google.protobuf.message import DecodeError, Message

from oncopinion.platform.errors import IntegrityError

_UNCHECKABLE = {"Loop": "which may never end on some patient"} | dict.fromkeys(
    (
        "Bernoulli",
        "Multinomial",
        "RandomNormal",
        "RandomNormalLike",
        "RandomUniform",
        "RandomUniformLike",
    ),
    "so its answers could not be replayed",
)


def refuse_unsafe_operators(graph: bytes, beside: Collection[str] = ()) -> None:
    """`beside` are the files in which the graph may keep weights."""
    try:
        model = onnx.load_model_from_string(graph)
    except DecodeError:
        raise IntegrityError("the bundle's graph is not ONNX") from None
    for tensor in _tensors(model):
        if any(e.key == "location" and e.value not in beside for e in tensor.external_data):
            raise IntegrityError("the graph keeps weights in a file outside its bundle")
    nodes = [*model.graph.node, *(node for function in model.functions for node in function.node)]
    for node in _with_subgraphs(nodes):
        if node.domain not in ("", "ai.onnx"):
            raise IntegrityError(
                f"the graph uses {node.domain}.{node.op_type}, which is not standard"
            )
        if why := _UNCHECKABLE.get(node.op_type):
            raise IntegrityError(f"the graph uses {node.op_type}, {why}")
        if node.op_type.startswith("Scatter") and any(
            a.name == "reduction" and a.s != b"none" for a in node.attribute
        ):
            raise IntegrityError(
                f"the graph uses {node.op_type} with a reduction, which ONNX Runtime computes "
                "wrongly on several threads; use gathers"
            )


def _tensors(message: Message) -> Iterator[onnx.TensorProto]:
    if isinstance(message, onnx.TensorProto):
        yield message
        return
    for field, value in message.ListFields():
        if field.message_type:
            for part in value if field.is_repeated else [value]:
                yield from _tensors(part)


def _with_subgraphs(nodes: Iterable[onnx.NodeProto]) -> Iterator[onnx.NodeProto]:
    for node in nodes:
        yield node
        for attribute in node.attribute:
            for graph in (attribute.g, *attribute.graphs):
                yield from _with_subgraphs(graph.node)
