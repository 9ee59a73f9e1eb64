"""The families that follow gene sets. A trunk turns molecular inputs into the head's features."""

from collections.abc import Sequence

import numpy as np
import torch
from scipy.cluster import hierarchy as clustering
from torch import Tensor, nn

from oncopinion.bundle.omics.scaling import Matrix
from oncopinion_models.genomic.sparse import Edge
from oncopinion_models.genomic.wiring import Pathway
from oncopinion_models.omics.blocks import (
    Bend,
    Convolution,
    FixedWires,
    Wires,
    learned_wires,
    selection,
)
from oncopinion_models.omics.recipe import Design
from oncopinion_models.omics.tape import Tape
from oncopinion_models.omics.wiring import Wiring, directions


class Trunk(nn.Module):
    """By itself it is the dense control: the head reads the inputs."""

    activity_name = ""

    def __init__(self, wiring: Wiring, design: Design, members: int, values: Matrix) -> None:
        """`values` are the training patients' inputs, [patients, inputs]."""
        super().__init__()
        self.nodes: Sequence[Pathway] = wiring.pathways
        self.edges: Sequence[Edge] = []
        self.width = len(wiring.inputs)  # Of the features, in units.

    def forward(self, x: Tensor, tape: Tape) -> Tensor:
        return x

    def constrain(self) -> None:
        """Called after each step of training."""

    def edge_contributions(self, tape: Tape) -> Tensor | None:
        """[members, edges, batch]"""
        return None

    def activity(self, tape: Tape) -> Tensor | None:
        """[members, nodes, batch]"""
        return None


def gene_wires(wiring: Wiring, members: int, units: int) -> Wires:
    at = {gene: n for n, gene in enumerate(wiring.genes)}
    edges = [(n, at[one.name]) for n, one in enumerate(wiring.inputs)]
    return learned_wires(edges, (len(edges), len(at)), members, (1, units))


class Hierarchy(Trunk):
    """Genes, then pathways by level. An edge may skip levels; a gene in no pathway skips all."""

    def __init__(self, wiring: Wiring, design: Design, members: int, values: Matrix) -> None:
        super().__init__(wiring, design, members, values)
        units, gene = design.units, {name: n for n, name in enumerate(wiring.genes)}
        node = {pathway.id: n for n, pathway in enumerate(self.nodes)}
        self.genes = gene_wires(wiring, members, 1)
        edges = [(gene[c], n) for n, p in enumerate(self.nodes) for c in p.children if c in gene]
        self.annotations = learned_wires(edges, (len(gene), len(node)), members, (1, units))
        self._levels: list[tuple[int, Wires | None, Bend]] = []
        for level in sorted({pathway.level for pathway in self.nodes}):
            own = [pathway for pathway in self.nodes if pathway.level == level]
            start = node[own[0].id]
            edges = [(node[c], n) for n, p in enumerate(own) for c in p.children if c in node]
            shape = start, len(own)
            wires = learned_wires(edges, shape, members, (units, units)) if edges else None
            self._levels.append((len(own), wires, Bend(members, len(own), units)))
        self.levels = nn.ModuleList(b for _, *blocks in self._levels for b in blocks if b)
        wired = {child for pathway in self.nodes for child in pathway.children}
        read = [n for name, n in node.items() if design.read == "all" or name not in wired]
        unwired = [n for name, n in gene.items() if name not in wired]
        self.roots = selection(read, len(node)) if len(read) < len(node) else None
        self.unwired = selection(unwired, len(gene)) if unwired else None
        self.width = len(read) * units + len(unwired)

    def forward(self, x: Tensor, tape: Tape) -> Tensor:
        genes = tape.linear(self.genes, x)
        tape.marks.append(genes)
        sizes = [size for size, _, _ in self._levels]
        annotated = tape.split(tape.linear(self.annotations, genes), sizes)
        for total, (_, wires, bend) in zip(annotated, self._levels, strict=True):
            if wires:
                total = tape.add(total, tape.linear(wires, tape.join(tape.nodes)))
            tape.name(tape.bend(bend, total))
        nodes = tape.join(tape.nodes)
        read = tape.regroup(tape.linear(self.roots, nodes) if self.roots else nodes)
        return tape.join([read, tape.linear(self.unwired, genes)]) if self.unwired else read


def components(wiring: Wiring, values: Matrix, count: int) -> FixedWires:
    """Each pathway's first principal components in each layer, with a variance of 1."""
    layers = list(dict.fromkeys(one.layer for one in wiring.inputs))
    edges, weights = [], []
    for row, columns in enumerate(wiring.columns_of(wiring.pathways)):
        for position, layer in enumerate(layers):
            own = [column for column in columns if wiring.inputs[column].layer == layer]
            centered = (values[:, own] - values[:, own].mean(axis=0)).astype(np.float64)
            variances, axes = np.linalg.eigh(centered.T @ centered / len(values))
            for rank, n in enumerate(np.flatnonzero(variances > 1e-4)[::-1][:count]):
                edges += [(c, (row * len(layers) + position) * count + rank) for c in own]
                weights += list(axes[:, n] * np.copysign(variances[n] ** -0.5, axes[:, n].sum()))
    cells = len(wiring.pathways) * len(layers) * count
    return FixedWires(edges, len(wiring.inputs), cells, weights)


class Modules(Trunk):
    """The head reads each module's eigengenes."""

    def __init__(self, wiring: Wiring, design: Design, members: int, values: Matrix) -> None:
        super().__init__(wiring, design, members, values)
        self._columns = design.units * len({one.layer for one in wiring.inputs})
        self.eigengenes = components(wiring, values, design.units)
        self.width = len(self.nodes) * self._columns

    def forward(self, x: Tensor, tape: Tape) -> Tensor:
        return tape.name(tape.regroup(tape.linear(self.eigengenes, x), self._columns))


class Image(Modules):
    """A row of components for each pathway, with similar pathways side by side, convolved."""

    activity_name = "Grad-CAM of the last convolution, at each pathway's row"

    def __init__(self, wiring: Wiring, design: Design, members: int, values: Matrix) -> None:
        scores = np.stack([values[:, c].mean(axis=1) for c in wiring.columns_of(wiring.pathways)])
        order = (
            clustering.leaves_list(clustering.ward(directions(scores.T).T))
            if len(scores) > 1
            else [0]
        )
        ordered = Wiring(wiring.inputs, [wiring.pathways[n] for n in order])
        super().__init__(ordered, design.model_copy(update={"units": design.groups}), 1, values)
        widths = [self._columns, *[design.units] * design.depth]
        self._rounds = [
            (Convolution(members, (width, design.units), 1), Bend(members, 1, design.units, 0.5))
            for width in widths[:-1]
        ]
        self.rounds = nn.ModuleList(block for blocks in self._rounds for block in blocks)
        self.width = len(self.nodes) * design.units

    def forward(self, x: Tensor, tape: Tape) -> Tensor:
        image = super().forward(x, tape)
        for convolution, bend in self._rounds:
            image = tape.bend(bend, tape.linear(convolution, image))
        tape.marks.append(image)
        return image

    def activity(self, tape: Tape) -> Tensor:
        maps = tape.marks[0]
        return torch.relu((tape.multiplier(maps).mean(dim=1, keepdim=True) * maps).sum(dim=2))
