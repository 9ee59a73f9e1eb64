"""The families that pass messages along links."""

from collections.abc import Sequence
from itertools import combinations

import numpy as np
import torch
from torch import Tensor, nn

from oncopinion.bundle.omics.scaling import Matrix
from oncopinion_models.genomic.sparse import Edge
from oncopinion_models.genomic.wiring import Pathway
from oncopinion_models.omics.blocks import Bend, Convolution, Dense, FixedWires, selection
from oncopinion_models.omics.recipe import Design
from oncopinion_models.omics.tape import Tape
from oncopinion_models.omics.trunks import Trunk, gene_wires
from oncopinion_models.omics.wiring import Wiring


def adjacency(links: Sequence[Edge], nodes: int) -> FixedWires:
    """Kipf and Welling's normalization. Its edges are the links, the same turned, then loops."""
    edges = [*links, *((b, a) for a, b in links), *((n, n) for n in range(nodes))]
    ends = np.array(edges)
    return FixedWires(edges, nodes, nodes, np.bincount(ends[:, 0])[ends].prod(axis=1) ** -0.5)


class Gate(nn.Module):
    """Attention: each node scales its own signal by a learned factor, between about 0 and 2."""

    def __init__(self, members: int, units: int) -> None:
        super().__init__()
        self.score, self.bend = Convolution(members, (units, units)), Bend(members, 1, units)
        self.score.weight.data *= 0.3

    def forward(self, x: Tensor, tape: Tape) -> Tensor:
        return tape.add(x, tape.times(x, tape.bend(self.bend, tape.linear(self.score, x))))


class Round(nn.Module):
    def __init__(self, design: Design, members: int) -> None:
        super().__init__()
        units = design.units
        self.mix, self.bend = Convolution(members, (units, units)), Bend(members, 1, units, 0.3)
        self.sender = Gate(members, units) if design.attention else None
        self.receiver = Gate(members, units) if design.attention else None

    def forward(self, genes: Tensor, links: FixedWires, tape: Tape) -> Tensor:
        sent = self.sender(genes, tape) if self.sender else genes
        received = tape.linear(links, sent)
        tape.marks += [sent, received]
        heard = self.receiver(received, tape) if self.receiver else received
        return tape.bend(self.bend, tape.add(genes, tape.linear(self.mix, heard)))


class Graph(Trunk):
    """Convolution on a protein network. A named node is a gene that has heard its neighbors."""

    def __init__(self, wiring: Wiring, design: Design, members: int, values: Matrix) -> None:
        super().__init__(wiring, design, members, values)
        genes, self.edges = wiring.genes, wiring.links
        near = [{gene} for gene in genes]
        for a, b in self.edges:
            near[a].add(genes[b])
            near[b].add(genes[a])
        self.nodes = [
            Pathway(gene, f"{gene} and its neighbors", 1, frozenset(own), ())
            for gene, own in zip(genes, near, strict=True)
        ]
        self.genes = gene_wires(wiring, members, design.units)
        self.links = adjacency(self.edges, len(genes))
        self.rounds = nn.ModuleList(Round(design, members) for _ in range(design.depth))
        self.width = len(genes) * design.units
        self._ends = [torch.tensor(ends) for ends in zip(*self.edges, strict=True)]

    def forward(self, x: Tensor, tape: Tape) -> Tensor:
        genes = tape.linear(self.genes, x)
        for one in self.rounds:
            genes = one(genes, self.links, tape)
        return tape.name(genes)

    def edge_contributions(self, tape: Tape) -> Tensor:
        """What passed along each link, in both directions and all rounds."""
        flows = [
            sent.index_select(1, source) * tape.multiplier(received).index_select(1, target)
            for sent, received in zip(tape.marks[::2], tape.marks[1::2], strict=True)
            for source, target in (self._ends, self._ends[::-1])
        ]
        weight = self.links.layer.weight[:, : len(self.edges), 0]
        return torch.cat(flows, dim=2).sum(dim=2) * weight


class Views(Trunk):
    """A network for each layer. The head reads each view, and the products of every two."""

    def __init__(self, wiring: Wiring, design: Design, members: int, values: Matrix) -> None:
        super().__init__(wiring, design, members, values)
        inputs, units = wiring.inputs, design.units
        layers = {
            layer: [n for n, one in enumerate(inputs) if one.layer == layer]
            for layer in dict.fromkeys(one.layer for one in inputs)
        }
        self.nodes = [
            Pathway(f"view:{layer}", layer, 1, frozenset(inputs[n].name for n in own), ())
            for layer, own in layers.items()
        ]
        self._sizes, self._units = [len(own) for own in layers.values()], units
        self.links = adjacency(wiring.links, len(inputs))
        self._encoders = [Dense(members, size, units, 0.3) for size in self._sizes]
        self.encoders = nn.ModuleList(self._encoders)
        self.bend = Bend(members, len(layers), units, 0.3)
        pairs = [
            (a * units + i, b * units + j)
            for a, b in combinations(range(len(layers)), 2)
            for i, j in np.ndindex(units, units)
        ]
        self._sides = [selection(side, len(layers) * units) for side in zip(*pairs, strict=True)]
        self.sides = nn.ModuleList(self._sides)
        self.width = len(layers) * units + len(pairs)

    def forward(self, x: Tensor, tape: Tape) -> Tensor:
        layers = tape.split(tape.add(x, tape.linear(self.links, x)), self._sizes)
        encoded = [tape.linear(*pair) for pair in zip(self._encoders, layers, strict=True)]
        views = tape.name(tape.bend(self.bend, tape.regroup(tape.join(encoded), self._units)))
        each = tape.regroup(views)
        sides = [tape.linear(side, each) for side in self._sides]
        return tape.join([each, tape.times(*sides)]) if sides else each
