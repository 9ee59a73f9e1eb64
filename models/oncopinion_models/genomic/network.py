"""An ensemble of pathway networks: inputs, genes, pathway levels, and a head that reads them all.

After P-NET (Elmarakeby et al., Nature 2021). Genes and pathways have no bias, so a tumor with no
alteration leaves them all at zero: DeepLIFT's baseline then needs no pass of its own.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor, nn

from oncopinion.bundle.steps.coverage import CHANGE_TYPES
from oncopinion_models.genomic.recipe import Network
from oncopinion_models.genomic.sparse import SparseLayer
from oncopinion_models.genomic.wiring import Pathway

LEAK = 0.3
_CONTEXT = 2 * len(CHANGE_TYPES)


@dataclass(frozen=True)
class Layout:
    """Inputs are those of genes, then those of factors. Sources are genes, then factors."""

    genes: Sequence[str]
    pathways: Sequence[Pathway]
    source_of_input: Sequence[int]
    classes: int

    @property
    def gene_inputs(self) -> int:
        return sum(source < len(self.genes) for source in self.source_of_input)


class Activations(NamedTuple):
    logits: Tensor  # [members, classes, batch]
    genes: Tensor  # [members, genes, units, batch]
    levels: list[Tensor]  # Each [members, pathways, units, batch].
    hidden_change: Tensor  # What the inputs add to the head's hidden units, before their ReLU.
    hidden_baseline: Tensor


def _weights(*shape: int, scale: float) -> Tensor:
    return torch.randn(*shape) * scale


class PathwayNetwork(nn.Module):
    input_scale: Tensor
    log_absence: Tensor
    read_genes: Tensor

    def __init__(
        self, layout: Layout, size: Network, input_scale: Tensor, log_absence: Tensor
    ) -> None:
        """`log_absence` is [change types, genes, parts, classes]: the log chance of no finding."""
        super().__init__()
        self.layout = layout
        self.pathway_dropout = self.head_dropout = 0.0
        members, units, classes = size.members, size.units, layout.classes
        self.gene_inputs = layout.gene_inputs
        self.register_buffer("input_scale", input_scale[:, None])
        self.register_buffer("log_absence", log_absence)

        edges = list(enumerate(layout.source_of_input[: self.gene_inputs]))
        weight = _weights(members, len(edges), units, 1, scale=0.3)
        self.gene_layer = SparseLayer(edges, len(layout.genes), weight)
        node = {name: n for n, name in enumerate([*layout.genes, *(p.id for p in layout.pathways)])}
        self.level_layers: list[SparseLayer] = []
        for level in sorted({pathway.level for pathway in layout.pathways}):
            pathways = [pathway for pathway in layout.pathways if pathway.level == level]
            edges = [(node[child], n) for n, p in enumerate(pathways) for child in p.children]
            weight = _weights(members, len(edges), units, units, scale=0.5 / math.sqrt(units))
            self.level_layers.append(SparseLayer(edges, len(pathways), weight))
        self.levels = nn.ModuleList(self.level_layers)
        self.pathway_activations = nn.ModuleList(nn.LeakyReLU(LEAK) for _ in self.level_layers)
        self.head_activation = nn.ReLU()

        # Only a gene that is in no pathway reaches the head directly.
        wired = {child for pathway in layout.pathways for child in pathway.children}
        unwired = [n for n, gene in enumerate(layout.genes) if gene not in wired]
        self.register_buffer("read_genes", torch.tensor(unwired, dtype=torch.long))
        factors = len(layout.source_of_input) - self.gene_inputs
        read = (len(layout.pathways) + len(unwired)) * units + factors
        # The head's rows are the classes' linear terms, then the hidden units.
        rows = classes + size.head_units
        self.head = nn.Parameter(_weights(members, rows, read, scale=0.5 / math.sqrt(read)))
        self.output = nn.Parameter(_weights(members, classes, size.head_units, scale=0.05))
        self.head_context = nn.Parameter(_weights(members, rows, _CONTEXT, scale=0.02))
        self.head_bias = nn.Parameter(torch.zeros(members, rows, 1))
        self.absence_weight = nn.Parameter(
            torch.full((members, len(CHANGE_TYPES), 1, log_absence.shape[2], 1), 0.5)
        )

    def forward(self, features: Tensor, tested: Tensor) -> Activations:
        """`features` is [members or 1, inputs, batch]; `tested` [members or 1, batch, 3, genes]."""
        genes = self.gene_layer((features[:, : self.gene_inputs] * self.input_scale)[:, :, None])
        levels: list[Tensor] = []
        for layer, activation in zip(self.level_layers, self.pathway_activations, strict=True):
            levels.append(activation(layer(torch.cat([genes, *levels], dim=1))))
        return self.read_out(features, tested, genes, levels)

    def read_out(
        self, features: Tensor, tested: Tensor, genes: Tensor, levels: list[Tensor]
    ) -> Activations:
        change = self.head_input(features, genes, levels)
        baseline = self.head_baseline(tested)
        classes = self.layout.classes
        total = change + baseline
        hidden = self._dropped(self.head_activation(total[:, classes:]), self.head_dropout)
        logits = total[:, :classes] + self.output @ hidden + self.coverage_term(tested)
        return Activations(logits, genes, levels, change[:, classes:], baseline[:, classes:])

    def head_input(self, features: Tensor, genes: Tensor, levels: list[Tensor]) -> Tensor:
        nodes = torch.cat([*levels, genes.index_select(1, self.read_genes)], dim=1).flatten(1, 2)
        factors = features[:, self.gene_inputs :].expand(len(nodes), -1, -1)
        return self.head @ torch.cat([self._dropped(nodes, self.pathway_dropout), factors], dim=1)

    def head_baseline(self, tested: Tensor) -> Tensor:
        """The head knows how much was tested, so that it can weigh the counts of alterations."""
        any_tested = tested.amax(dim=3)
        context = torch.cat([1 - any_tested, any_tested - tested.mean(dim=3)], dim=2)
        return self.head_context @ context.transpose(1, 2) + self.head_bias

    def coverage_term(self, tested: Tensor) -> Tensor:
        """Takes back, for each untested gene, the evidence that finding nothing would have been."""
        untested = (tested - tested.amax(dim=3, keepdim=True)).transpose(1, 2)
        evidence = torch.unflatten(
            untested @ self.log_absence.flatten(2), 3, self.log_absence.shape[2:]
        )
        return (evidence * self.absence_weight).sum(dim=(1, 3)).transpose(1, 2)

    def freeze(self) -> None:
        self.eval().requires_grad_(False)
        for layer in (self.gene_layer, *self.level_layers):
            layer.freeze()

    def _dropped(self, values: Tensor, rate: float) -> Tensor:
        if not self.training:
            return values
        return values * (torch.rand_like(values) >= rate) / (1 - rate)
