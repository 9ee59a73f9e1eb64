"""A trained network as a bundle."""

import logging
import warnings

import numpy as np
import torch
from numpy.typing import NDArray

from oncopinion.bundle.card import Card
from oncopinion.bundle.checks import pack_checks
from oncopinion.bundle.files import CARD, CHECKS, GRAPH, MLMODEL, Bundle
from oncopinion.bundle.operators import refuse_unsafe_operators
from oncopinion.bundle.runtime import GraphOutputs
from oncopinion.bundle.steps.encode import Encoder
from oncopinion_models.check_cases import synthetic_cases
from oncopinion_models.deeplift import ExplainedNetwork

_OPSET = 20
_CHECK_CASES = 4
_MLMODEL = f"""\
flavors:
  onnx:
    data: {GRAPH}
  oncopinion:
    card: {CARD}
    checks: {CHECKS}
"""


def synthetic_inputs(
    inputs: int, genes: int, labels: int, cases: int, seed: int = 0
) -> dict[str, NDArray[np.float32]]:
    """Random alterations and coverage of nobody; every other case has a contrast."""
    draw = np.random.default_rng(seed)
    features = draw.random((cases, inputs)) * (draw.random((cases, inputs)) < max(0.01, 8 / inputs))
    contrast = np.zeros((cases, labels))
    for row in contrast[1::2]:
        row[draw.choice(labels, 2, replace=False)] = 1, -1
    tensors = {
        "features": features,
        "tested": draw.random((cases, 3, genes)) < draw.random((cases, 3, 1)),
        "contrast": contrast,
    }
    return {name: tensor.astype(np.float32) for name, tensor in tensors.items()}


def export_graph(network: ExplainedNetwork, example: dict[str, NDArray[np.float32]]) -> bytes:
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    batch = torch.export.Dim("batch")
    with warnings.catch_warnings(action="ignore"):
        program = torch.onnx.export(
            network.eval(),
            tuple(map(torch.from_numpy, example.values())),
            input_names=list(example),
            output_names=GraphOutputs._fields,
            dynamic_shapes=[{0: batch}] * len(example),
            opset_version=_OPSET,
            verbose=False,
        )
    assert program is not None
    model = program.model_proto
    # The exporter notes each node's stack trace, with the paths of the machine it ran on.
    graph = model.graph
    for part in (
        graph,
        *graph.node,
        *graph.input,
        *graph.output,
        *graph.value_info,
        *graph.initializer,
    ):
        part.ClearField("metadata_props")
    content: bytes = model.SerializeToString()
    refuse_unsafe_operators(content)
    return content


def build_bundle(network: ExplainedNetwork, card: Card) -> Bundle:
    """The check cases' outputs come from torch, so that a faulty export fails them too."""
    encoder, cases = Encoder(card.encode), synthetic_cases(card.encode, _CHECK_CASES)
    inputs = synthetic_inputs(
        len(card.encode.inputs), len(encoder.genes), len(card.labels), len(cases)
    )
    inputs |= encoder.stack([encoder.encode(case) for case in cases])
    outputs = GraphOutputs(*(t.numpy() for t in network(*map(torch.from_numpy, inputs.values()))))
    files = {
        GRAPH: export_graph(network, inputs),
        CHECKS: pack_checks(cases, inputs | outputs._asdict()),
        MLMODEL: _MLMODEL.encode(),
    }
    return with_card(Bundle(files), card)


def with_card(bundle: Bundle, card: Card) -> Bundle:
    return Bundle({**bundle.files, CARD: card.model_dump_json(indent=1).encode()})
