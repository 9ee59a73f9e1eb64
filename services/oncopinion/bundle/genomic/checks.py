"""A bundle's check cases: what training computed, which serving must compute again."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import orjson
from google.protobuf.json_format import MessageToDict, ParseDict
from numpy.typing import NDArray

from oncopinion.bundle.files import CHECKS, Bundle
from oncopinion.bundle.genomic.card import GenomicCard, GraphOutputs
from oncopinion.bundle.runtime import Graph, Tensors
from oncopinion.bundle.steps.encode import GROUPS, Encoded, Encoder
from oncopinion.platform.errors import IntegrityError
from oncopinion.v1.case_pb2 import Case

TOLERANCE = 1e-3


def pack_checks(cases: list[Case], tensors: Tensors) -> bytes:
    """`tensors` are the graph's inputs and outputs for `cases`. Their zeros are left out."""
    packed = {
        name: {"shape": t.shape, "positions": np.flatnonzero(t), "values": t[t != 0]}
        for name, t in tensors.items()
    }
    content = {"cases": [MessageToDict(case) for case in cases], "tensors": packed}
    return orjson.dumps(content, option=orjson.OPT_SERIALIZE_NUMPY)


def run_checks(bundle: Bundle, graph: Graph, batch: int) -> None:
    """From the Cases on, alone and in a full batch, where faults of threading show."""
    checks = orjson.loads(bundle.files[CHECKS])
    card = bundle.card_of(GenomicCard)
    if not checks["cases"]:
        raise IntegrityError(f"{card.name} has no check cases")
    encoder = Encoder(card.encode)
    encoded = [encoder.encode(ParseDict(case, Case())) for case in checks["cases"]]
    for size in (max(batch, len(encoded)), 1):
        _run_batch(card, graph, encoder, encoded, checks, np.arange(size) % len(encoded))


def _run_batch(
    card: GenomicCard,
    graph: Graph,
    encoder: Encoder,
    encoded: list[Encoded],
    checks: Any,
    rows: NDArray[np.intp],
) -> None:
    expected = {name: unpack(packed)[rows] for name, packed in checks["tensors"].items()}
    found = encoder.stack([encoded[row] for row in rows]) | {"contrast": expected["contrast"]}
    found |= graph.run(GraphOutputs, found)._asdict()
    for name, tensor in found.items():
        if not np.allclose(tensor, expected[name], rtol=TOLERANCE, atol=TOLERANCE):
            raise IntegrityError(f"{card.name} fails its check cases on {graph.device}: {name}")
    _require_fit(card, found)


def _require_fit(card: GenomicCard, found: Tensors) -> None:
    """A card that names other outputs than the graph has would mislabel them."""
    named, calibration = card.attribution, card.calibration
    shapes = {
        "logits": (len(card.labels) + 1,),
        "source_contributions": (len(named.sources),),
        "pathway_contributions": (len(named.pathways), named.members),
    }
    for name, shape in shapes.items():
        if found[name].shape[1:] != shape:
            raise IntegrityError(f"the card of {card.name} does not fit its graph's {name}")
    if missing := set(GROUPS) - calibration.groups.keys():
        raise IntegrityError(f"{card.name} has no calibration for: {min(missing)}")
    if any(len(group.set_thresholds) != len(card.labels) for group in calibration.groups.values()):
        raise IntegrityError(f"the calibration of {card.name} does not fit its labels")


def unpack(packed: Mapping[str, Any]) -> NDArray[np.float32]:
    tensor = np.zeros(packed["shape"], dtype=np.float32)
    tensor.flat[packed["positions"]] = packed["values"]
    return tensor
