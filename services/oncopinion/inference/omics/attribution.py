"""One case's contributions, with what was measured of the sources that weighed most."""

from collections import defaultdict

import numpy as np

from oncopinion.bundle.omics.card import REFERENCED, GraphOutputs, OmicsCard
from oncopinion.bundle.omics.encode import Encoded
from oncopinion.bundle.tensors import to_sparse
from oncopinion.knowledge.naming import name_variant
from oncopinion.v1.inference_pb2 import Attribution
from oncopinion.v1.opinion_pb2 import Contrast

_DESCRIBED = 500
_WORDS = {"expression": "expression", "methylation": "methylation", "mirna": "level"}


class Attributor:
    def __init__(self, card: OmicsCard, digest: str) -> None:
        self._inputs, self._digest = card.inputs, digest
        sources = card.attribution.sources
        position = {source.name: n for n, source in enumerate(sources)}
        self._source_of = np.array([position[one.source] for one in card.inputs])
        self._columns = defaultdict(list)
        for column, source in enumerate(self._source_of.tolist()):
            self._columns[source].append(column)
        self._factors = [n for n, s in enumerate(sources) if s.kind in ("clinical factor", "drug")]

    def attribute(self, encoded: Encoded, outputs: GraphOutputs, contrast: Contrast) -> Attribution:
        by_input, by_source = outputs.input_contributions, outputs.source_contributions
        if encoded.assumed.any():  # A gene is not credited with what was only assumed of it.
            found = np.where(encoded.assumed, 0, by_input)
            by_source = np.bincount(self._source_of, found, len(by_source)).astype(np.float32)
        attribution = Attribution(
            digest=self._digest,
            contrast=contrast,
            score_change=float(outputs.score_change),
            input_total=float(by_input.sum(dtype=np.float64)),
            untested=float(by_input[encoded.assumed].sum(dtype=np.float64)),
            sources=to_sparse(by_source),
            pathways=to_sparse(outputs.node_contributions),
            edges=to_sparse(outputs.edge_contributions),
            activity=to_sparse(outputs.node_activity),
        )
        variants = defaultdict(list)
        for column, variant in encoded.counted:
            variants[column].append(name_variant(variant))
        weighty = np.argsort(-np.abs(by_source), kind="stable")[:_DESCRIBED]
        for source in dict.fromkeys([*weighty.tolist(), *self._factors]):
            for description in self._describe(source, encoded, variants):
                attribution.findings.add(source=source, description=description)
        return attribution

    def _describe(self, source: int, encoded: Encoded, variants: dict[int, list[str]]) -> list[str]:
        measured = [column for column in self._columns[source] if encoded.measured[column]]
        if not measured:
            return []
        first = self._inputs[measured[0]]
        if first.layer in ("clinical", "drug"):
            fact = encoded.facts.latest(first.source)
            return [f"{first.source} {fact.value}"] if fact else []
        found = [name for column in measured for name in variants.get(column, ())]
        levels = [
            f"{first.name} {_WORDS[layer]} {encoded.values[column]:+.1f} SD"
            for column in measured
            if (layer := self._inputs[column].layer) in REFERENCED
        ]
        return found + levels
