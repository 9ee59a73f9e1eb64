"""A fitted model as a bundle."""

import numpy as np
import torch

from oncopinion.bundle.files import CHECKS, MLMODEL, Bundle
from oncopinion.bundle.genomic.card import GRAPH
from oncopinion.bundle.genomic.checks import pack_checks
from oncopinion.bundle.omics.card import REFERENCED, GraphOutputs, OmicsCard
from oncopinion.bundle.omics.encode import ALTERATIONS
from oncopinion.bundle.omics.scaling import Matrix
from oncopinion.bundle.operators import refuse_unsafe_operators
from oncopinion.bundle.runtime import Graph
from oncopinion.platform.errors import IntegrityError
from oncopinion_models.export import MLMODEL_CONTENT, trace_to_onnx
from oncopinion_models.omics.cohort import Cohort
from oncopinion_models.omics.model import Fitted
from oncopinion_models.omics.recipe import OmicsRecipe
from oncopinion_models.omics.rlipp import rlipp
from oncopinion_models.runs import with_card

TOLERANCE = 1e-4
_CHECK_CASES = 3


def describe(
    recipe: OmicsRecipe, fitted: Fitted, cohort: Cohort, drugs: dict[str, list[int]]
) -> OmicsCard:
    numbers = [one for one in fitted.inputs if one.layer == "clinical" and not one.equals]
    columns = cohort.aligned(numbers).values.T
    scores = rlipp(fitted, cohort) if recipe.network.rlipp else {}
    return OmicsCard(
        **recipe.card.model_dump(),
        labels=cohort.outcome.labels,
        inputs=fitted.inputs,
        ranges={
            one.name: (round(float(np.nanmin(own)), 4), round(float(np.nanmax(own)), 4))
            for one, own in zip(numbers, columns, strict=True)
        },
        frequencies={
            layer: np.nanmean(cohort.aligned(own).values, axis=0, dtype=float).round(4).tolist()
            for layer in ALTERATIONS
            if (own := [one for one in fitted.inputs if one.layer == layer])
        },
        drugs=drugs,
        head=fitted.head,
        attribution=fitted.attribution.model_copy(update={"rlipp": scores}),
    )


def synthetic_inputs(card: OmicsCard, cases: int, seed: int = 0) -> dict[str, Matrix]:
    """Random patients, of nobody, with some inputs missing. Every other one has a contrast."""
    random, shape = np.random.default_rng(seed), (cases, len(card.inputs))
    flags = random.random(shape) < min(0.3, 20 / len(card.inputs))
    values = np.where(
        [i.layer in REFERENCED for i in card.inputs], random.normal(size=shape), flags
    )
    for n, one in enumerate(card.inputs):
        if one.layer == "clinical" and one.name in card.ranges:
            values[:, n] = random.uniform(*card.ranges[one.name], cases)
    contrast = np.zeros((cases, len(card.labels)))
    for row in contrast[1::2] if len(card.labels) > 1 else ():
        row[random.choice(len(row), 2, replace=False)] = 1, -1
    measured = random.random(shape) < 0.9
    tensors = {"values": values.round(2), "measured": measured, "contrast": contrast}
    return {name: tensor.astype(np.float32) for name, tensor in tensors.items()}


def build_bundle(fitted: Fitted, card: OmicsCard) -> Bundle:
    """The check cases' outputs come from torch, and the graph must give them too."""
    example, inputs = synthetic_inputs(card, 2, seed=1), synthetic_inputs(card, _CHECK_CASES)
    graph = trace_to_onnx(fitted.network, example, GraphOutputs._fields)
    refuse_unsafe_operators(graph)
    tensors = fitted.network(*map(torch.from_numpy, inputs.values()))
    expected = GraphOutputs(*(tensor.numpy() for tensor in tensors))._asdict()
    for name, found in Graph(graph, "cpu", 1).run(GraphOutputs, inputs)._asdict().items():
        if not np.allclose(found, expected[name], rtol=TOLERANCE, atol=TOLERANCE):
            raise IntegrityError(f"the exported graph's {name} differ from torch's")
    files = {GRAPH: graph, CHECKS: pack_checks([], inputs | expected), MLMODEL: MLMODEL_CONTENT}
    return with_card(Bundle(files), card)
