"""An ensemble of one family's trunk under a head, and the graph that explains it."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn

from oncopinion.bundle.omics.card import Input
from oncopinion.bundle.omics.scaling import Matrix
from oncopinion_models.genomic.deeplift import contrast_direction
from oncopinion_models.omics.autoencoder import Autoencoder
from oncopinion_models.omics.blocks import Bend, Dense, FixedWires, Linear
from oncopinion_models.omics.graphs import Graph, Views
from oncopinion_models.omics.recipe import Design, Family
from oncopinion_models.omics.tape import Tape
from oncopinion_models.omics.trunks import Hierarchy, Image, Modules, Trunk
from oncopinion_models.omics.wiring import Wiring

METHOD = "DeepLIFT (rescale rule), against no alterations and the reference's average values"
MAX_Z = 5
_TRUNKS: dict[Family, type[Trunk]] = {
    "hierarchy": Hierarchy,
    "dense": Trunk,
    "graph": Graph,
    "views": Views,
    "modules": Modules,
    "image": Image,
    "autoencoder": Autoencoder,
}


class Covariates(nn.Module):
    """Standardizes clinical values, skewed ones as logarithms, and holds all inputs to a range."""

    def __init__(self, inputs: Sequence[Input], values: Matrix, measured: Matrix) -> None:
        super().__init__()
        low, high = np.full(len(inputs), -float(MAX_Z)), np.full(len(inputs), float(MAX_Z))
        logged, center, spread = np.zeros(len(inputs)), np.zeros(len(inputs)), np.ones(len(inputs))
        for n in (n for n, one in enumerate(inputs) if one.layer == "clinical"):
            seen = values[measured[:, n] > 0, n]
            low[n], high[n] = seen.min(), seen.max()
            logged[n] = low[n] >= 0 and ((seen - seen.mean()) ** 3).mean() > seen.std() ** 3
            seen = np.log1p(seen) if logged[n] else seen
            center[n], spread[n] = seen.mean(), seen.std()
        self._facts = [
            torch.tensor(fact, dtype=torch.float32) for fact in (low, high, logged, center, spread)
        ]

    def forward(self, values: Tensor, measured: Tensor) -> Tensor:
        low, high, logged, center, spread = self._facts
        values = torch.minimum(torch.maximum(values, low), high)
        values = torch.where(logged > 0, torch.log(1 + values.abs()), values)
        return torch.where(measured > 0, (values - center) / spread, 0)


class Network(nn.Module):
    """The molecular inputs come first. Clinical and drug inputs go around the trunk."""

    def __init__(
        self, wiring: Wiring, design: Design, members: int, labels: int, scaled: Matrix
    ) -> None:
        super().__init__()
        self.members, self.molecular = members, len(wiring.inputs)
        self._monotone = design.monotone
        self._beside = scaled.shape[1] - self.molecular
        # Two classes need one number, which `monotone` can then be about.
        self._to_labels = torch.tensor([[-0.5], [0.5]]) if labels == 2 else torch.eye(labels)
        outputs, branch = self._to_labels.shape[1], design.branch if self._beside else 0
        self.trunk = _TRUNKS[design.family](wiring, design, members, scaled[:, : self.molecular])
        self.readout = Dense(members, self.trunk.width + branch, outputs, 0)
        self.direct = Dense(members, self._beside, outputs, 0) if self._beside else None
        self.branch = _Hidden(members, self._beside, branch) if branch else None
        self.hidden = self.output = None
        if design.hidden:
            self.hidden = _Hidden(members, self.trunk.width + branch, design.hidden)
            self.output = Dense(members, design.hidden, outputs, 0.3)
        self.bias = nn.Parameter(torch.zeros(members, labels, 1))
        self.constrain()

    def forward(self, x: Tensor, tape: Tape) -> Tensor:
        """[members, inputs, 1, batch] to the labels' change from the baseline, less the bias."""
        molecular, *beside = tape.split(x, [n for n in (self.molecular, self._beside) if n])
        features = tape.regroup(self.trunk(molecular, tape))
        if self.branch:
            features = tape.join([features, self.branch(beside[0], tape)])
        change = tape.linear(self.readout, features)
        if self.direct:
            change = tape.add(change, tape.linear(self.direct, beside[0]))
        if self.hidden and self.output:
            change = tape.add(change, tape.linear(self.output, self.hidden(features, tape)))
        return change

    def by_label(self, change: Tensor) -> Tensor:
        """[members, labels, batch]"""
        return self._to_labels @ change[:, :, 0]

    def from_labels(self, direction: Tensor) -> Tensor:
        return (self._to_labels.T @ direction)[None, :, None].expand(self.members, -1, -1, -1)

    def constrain(self) -> None:
        self.trunk.constrain()
        for name, weight in self.named_parameters() if self._monotone else ():
            if name.endswith("weight") and not name.startswith(("direct", "branch")):
                weight.data.clamp_(min=0)

    def freeze(self) -> None:
        self.eval().requires_grad_(False)
        for block in self.modules():
            if isinstance(block, Linear):
                block.freeze()


class _Hidden(nn.Module):
    def __init__(self, members: int, sources: int, units: int) -> None:
        super().__init__()
        self.dense, self.bend = Dense(members, sources, units, 0.5), Bend(members, units, 1, 0.5)

    def forward(self, x: Tensor, tape: Tape) -> Tensor:
        return tape.bend(self.bend, tape.linear(self.dense, x))


class Explained(nn.Module):
    """The trained ensemble with its calibration: the bundle's graph."""

    def __init__(
        self, covariates: Covariates, network: Network, inputs: Sequence[Input], line: Tensor
    ) -> None:
        """`line` is the calibration's slope, then each label's score at the baseline."""
        super().__init__()
        self.covariates, self.network = covariates, network
        self._slope, self._baseline = float(line[0]), line[1:]
        at = {name: n for n, name in enumerate(dict.fromkeys(one.source for one in inputs))}
        edges = [(n, at[one.source]) for n, one in enumerate(inputs)]
        self.sources = FixedWires(edges, len(inputs), len(at), [1] * len(edges))
        self.centers: Tensor | None = None  # [strata, nodes]

    def run(self, values: Tensor, measured: Tensor, tape: Tape) -> tuple[Tensor, Tensor]:
        """The scaled inputs and the change of the outputs, for each member."""
        x = self.covariates(values, measured).T[None, :, None]
        x = x.expand(self.network.members, -1, -1, -1)
        return x, self.network(x, tape)

    def scores(self, values: Tensor, measured: Tensor, silenced: Tensor | None = None) -> Tensor:
        _, change = self.run(values, measured, Tape(silenced))
        return self._slope * self.network.by_label(change).mean(dim=0).T + self._baseline

    def forward(self, values: Tensor, measured: Tensor, contrast: Tensor) -> tuple[Tensor, ...]:
        """Batch first. The outputs are those of `GraphOutputs`."""
        network, tape = self.network, Tape()
        x, change = self.run(values, measured, tape)
        moved = self._slope * network.by_label(change).mean(dim=0)
        scores = moved.T + self._baseline
        direction = (
            contrast_direction(scores.T, contrast.T)
            if len(self._baseline) > 1
            else contrast.T * 0 + 1
        )
        tape.pull(change, network.from_labels(self._slope * direction))
        by_input = tape.contribution(x).mean(dim=0)
        by_source = self.sources(by_input[None, :, None])[0, :, 0]
        nothing = x[:, :0, 0]
        by_node = torch.cat([*map(tape.contribution, tape.nodes)], 1) if tape.nodes else nothing
        by_edge, activity = (
            (nothing[0] if part is None else part.mean(dim=0)).T
            for part in (network.trunk.edge_contributions(tape), network.trunk.activity(tape))
        )
        return (
            scores,
            (moved * direction).sum(dim=0),
            by_input.T,
            by_source.T,
            by_node.permute(2, 1, 0),
            by_edge,
            activity,
            nothing[0].T if self.centers is None else _nearest(activity, self.centers),
        )


def _nearest(points: Tensor, centers: Tensor) -> Tensor:
    closeness = points @ centers.T - (centers * centers).sum(dim=1) / 2
    return (torch.arange(len(centers)) == closeness.argmax(dim=1, keepdim=True)).float()
