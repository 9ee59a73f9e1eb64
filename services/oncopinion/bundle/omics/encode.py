"""A Case as the inputs of an omics graph. What was not tested is never marked as measured."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from oncopinion.bundle.omics.card import REFERENCED, Layer, OmicsCard
from oncopinion.bundle.omics.covariates import Facts, key
from oncopinion.bundle.omics.references import Reference
from oncopinion.bundle.omics.scaling import Matrix, Scale, graph_inputs
from oncopinion.bundle.steps.coverage import COPY_NUMBER, SMALL_VARIANTS, tested_genes
from oncopinion.bundle.steps.findings import select_findings
from oncopinion.knowledge.genes import gene_names
from oncopinion.knowledge.profiles import mirna_name, profiles_of
from oncopinion.knowledge.scales import Floats, on_log_scale
from oncopinion.v1 import case_pb2 as pb

ALTERATIONS: dict[Layer, int] = {
    "mutation": SMALL_VARIANTS,
    "amplification": COPY_NUMBER,
    "deletion": COPY_NUMBER,
}
ENOUGH_TESTED = 0.8  # Of the genes of such a layer.
_LEVELS: dict[int, Layer] = {
    pb.COPY_NUMBER_LEVEL_AMPLIFICATION: "amplification",
    pb.COPY_NUMBER_LEVEL_DEEP_DELETION: "deletion",
}


@dataclass(slots=True)
class Encoded:
    values: Matrix  # [inputs]
    measured: Matrix  # [inputs]
    assumed: NDArray[np.bool_]  # [inputs]: not tested, and given its frequency as its value.
    facts: Facts
    counted: list[tuple[int, pb.Variant]]  # With the input that each sets.
    unused: list[tuple[int, str]]  # Position in the Case, and the reason.
    scored: dict[Layer, Floats]  # The log values of all of a reference's genes; NaN if not sent.


class Encoder:
    def __init__(self, card: OmicsCard) -> None:
        self._card = card
        layers = np.array([one.layer for one in card.inputs])
        self.columns: dict[Layer, NDArray[np.intp]] = {
            layer: np.flatnonzero(layers == layer)
            for layer in dict.fromkeys(one.layer for one in card.inputs)
        }
        self._names = {
            layer: [_as_intake_spells(layer, card.inputs[column].name) for column in columns]
            for layer, columns in self.columns.items()
        }
        self._altered = {
            (layer, gene): int(column)
            for layer in self.columns.keys() & ALTERATIONS.keys()
            for gene, column in zip(self._names[layer], self.columns[layer], strict=True)
        }
        self._genes = {gene: n for n, gene in enumerate({gene for _, gene in self._altered})}
        self._gene_positions = {
            layer: np.array([self._genes[gene] for gene in self._names[layer]])
            for layer in self.columns.keys() & ALTERATIONS.keys()
        }
        self._keys = {
            layer: np.isin(self._names[layer], card.scope.key_genes)
            for layer in self._gene_positions
        }
        flags = [(one.name, column) for column, one in enumerate(card.inputs) if one.equals]
        self._categories = [[c for own, c in flags if own == name] for name in dict(flags)]
        self._drugs = {key(name): set(map(str, bits)) for name, bits in card.drugs.items()}

    def encode(self, case: pb.Case, references: Mapping[Layer, Reference], facts: Facts) -> Encoded:
        """A layer with no reference stays unmeasured."""
        raw = np.full(len(self._card.inputs), np.nan)
        center, spread = np.zeros_like(raw), np.ones_like(raw)
        counted, unused = self._add_alterations(case, raw)
        for column in self.columns.get("clinical", ()):
            raw[column] = facts.value(self._card.inputs[column])
        for flags in self._categories:
            if len(flags) > 1 and not raw[flags].any():  # A value that the model never saw.
                raw[flags] = np.nan
        if (drug := facts.latest("drug")) and (bits := self._drugs.get(key(drug.value))):
            raw[self.columns["drug"]] = [name in bits for name in self._names["drug"]]
        profiles, scored = profiles_of(case), {}
        for layer, reference in references.items():
            profile, outside = profiles[layer], len(reference.names)
            logs = np.full(outside + 1, np.nan)
            given = [reference.positions.get(name, outside) for name in profile.names]
            logs[given] = on_log_scale(profile.unit, profile.values)
            logs[outside] = np.nan
            own = np.array([reference.positions.get(name, outside) for name in self._names[layer]])
            columns, known = self.columns[layer], own < outside
            raw[columns] = logs[own]
            center[columns[known]] = reference.center[own[known]]
            spread[columns[known]] = reference.spread[own[known]]
            scored[layer] = logs[:outside]
        scale = Scale(center.astype(np.float32), spread.astype(np.float32))
        inputs = graph_inputs(raw.astype(np.float32), scale)
        values, measured = inputs["values"], inputs["measured"]
        assumed = self._assume(values, measured)
        return Encoded(values, measured, assumed, facts, counted, unused, scored)

    def _assume(self, values: Matrix, measured: Matrix) -> NDArray[np.bool_]:
        """To the graph, zero is no alteration. Only a panel's few gaps may pass as that."""
        assumed = np.zeros(len(values), np.bool_)
        for layer in self._gene_positions:
            columns = self.columns[layer]
            untested = measured[columns] == 0
            if 1 - untested.mean() < ENOUGH_TESTED or untested[self._keys[layer]].any():
                values[columns[untested]] = np.array(self._card.frequencies[layer])[untested]
                assumed[columns[untested]] = True
        return assumed

    def _add_alterations(
        self, case: pb.Case, raw: Floats
    ) -> tuple[list[tuple[int, pb.Variant]], list[tuple[int, str]]]:
        if not self._genes:
            found = (
                n for n, v in enumerate(case.variants) if v.status == pb.VARIANT_STATUS_PRESENT
            )
            return [], [(position, "the model reads no alterations") for position in found]
        tested = tested_genes(case, self._genes)
        for layer, positions in self._gene_positions.items():
            raw[self.columns[layer][tested[ALTERATIONS[layer], positions]]] = 0
        counted, reasons = [], dict(select_findings(case, self._genes).unused)
        for position, variant in enumerate(case.variants):
            if variant.status != pb.VARIANT_STATUS_PRESENT or position in reasons:
                continue
            is_small = variant.kind == pb.VARIANT_KIND_SMALL_VARIANT
            kind = "mutation" if is_small else _LEVELS.get(variant.copy_number_level)
            column = kind and self._altered.get((kind, variant.gene))
            if variant.consequence == pb.CONSEQUENCE_PROMOTER:
                reasons[position] = "does not change the protein"
            elif column is None:
                reasons[position] = "the model does not read this kind of change"
            else:
                raw[column] = 1
                counted.append((column, variant))
        return counted, sorted(reasons.items())


def _as_intake_spells(layer: Layer, name: str) -> str:
    """A cohort may name a gene by an old symbol."""
    if layer == "mirna":
        return mirna_name(name) or name
    is_gene = layer in (*ALTERATIONS, *REFERENCED)
    return (is_gene and gene_names().by_name(name)) or name
