"""A trained network as a bundle."""

import numpy as np
import torch
from numpy.typing import NDArray

from oncopinion.bundle.files import CHECKS, MLMODEL, Bundle
from oncopinion.bundle.genomic.card import GRAPH, GenomicCard, GraphOutputs
from oncopinion.bundle.genomic.checks import pack_checks
from oncopinion.bundle.operators import refuse_unsafe_operators
from oncopinion.bundle.steps.encode import Encoder
from oncopinion_models.export import MLMODEL_CONTENT, to_onnx
from oncopinion_models.genomic.check_cases import synthetic_cases
from oncopinion_models.genomic.deeplift import ExplainedNetwork
from oncopinion_models.runs import with_card

_CHECK_CASES = 4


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
    content: bytes = to_onnx(
        network, example, GraphOutputs._fields, any_batch=True
    ).SerializeToString()
    refuse_unsafe_operators(content)
    return content


def build_bundle(network: ExplainedNetwork, card: GenomicCard) -> Bundle:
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
        MLMODEL: MLMODEL_CONTENT,
    }
    return with_card(Bundle(files), card)
