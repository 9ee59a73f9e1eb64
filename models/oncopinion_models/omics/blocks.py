"""The blocks of every omics network. Tensors are [members, nodes, units, batch]."""

from collections.abc import Sequence

import torch
from numpy.typing import ArrayLike
from torch import Tensor, nn
from torch.nn import functional

from oncopinion_models.genomic.sparse import Edge, SparseLayer

# Above this share of all possible edges, one matrix product is faster than gathers.
_DENSE_SHARE = 1 / 25
_NEAR_ZERO = 0.02


class Linear(nn.Module):
    def back(self, multiplier: Tensor) -> Tensor:
        """The transposed map."""
        raise NotImplementedError

    def freeze(self) -> None:
        """Prepares `back`, once the weights are final."""


class Dense(Linear):
    """Between nodes of one unit."""

    def __init__(self, members: int, sources: int, targets: int, scale: float = 1) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.randn(members, targets, sources) * scale / sources**0.5)

    def forward(self, x: Tensor) -> Tensor:
        return (self.weight @ x.flatten(2))[:, :, None]

    def back(self, multiplier: Tensor) -> Tensor:
        return (self.weight.transpose(1, 2) @ multiplier.flatten(2))[:, :, None]


class Wires(Linear):
    """Along the given edges alone. `weight` is [members, edges, out units, in units]."""

    def __init__(self, edges: Sequence[Edge], sources: int, targets: int, weight: Tensor) -> None:
        super().__init__()
        self._sources, self._targets, self._edges = sources, targets, list(edges)
        self._members, _, self._out, self._in = weight.shape
        self._sparse = len(edges) < _DENSE_SHARE * sources * targets
        self._places = torch.tensor([target * sources + source for source, target in edges])
        self._frozen: Tensor | None = None
        self._returns: list[SparseLayer] = []  # In a list, to stay out of the saved weights.
        self.layer = SparseLayer(edges, targets, weight)

    def forward(self, x: Tensor) -> Tensor:
        if self._sparse:
            y: Tensor = self.layer(x)
            return y
        y = self._matrix() @ x.flatten(1, 2)
        return y.reshape(int(x.shape[0]), self._targets, self._out, -1)

    def back(self, multiplier: Tensor) -> Tensor:
        if self._sparse:
            x: Tensor = self._returns[0](multiplier)
            return x
        x = self._matrix().transpose(1, 2) @ multiplier.flatten(1, 2)
        return x.reshape(int(multiplier.shape[0]), self._sources, self._in, -1)

    def freeze(self) -> None:
        if not self._sparse:
            self._frozen = self._matrix().detach()
            return
        turned = [(target, source) for source, target in self._edges]
        self._returns = [SparseLayer(turned, self._sources, self.layer.weight.transpose(2, 3))]
        self._returns[0].freeze()
        self.layer.freeze()

    def _matrix(self) -> Tensor:
        if self._frozen is not None:
            return self._frozen
        weight = self.layer.weight
        grid = weight.new_zeros(self._members, self._targets * self._sources, self._out, self._in)
        grid = grid.index_copy(1, self._places, weight)
        grid = grid.reshape(self._members, self._targets, self._sources, self._out, self._in)
        return grid.transpose(2, 3).flatten(3).flatten(1, 2)


def learned_wires(
    edges: Sequence[Edge], shape: tuple[int, int], members: int, units: tuple[int, int]
) -> Wires:
    """`shape` and `units` are those of the sources, then the targets.

    A node's first unit begins near its children's scaled sum, which is a gene set's usual score.
    """
    targets = torch.tensor([target for _, target in edges])
    degrees = torch.zeros(shape[1]).index_add(0, targets, torch.ones(len(edges)))
    weight = torch.randn(members, len(edges), units[1], units[0]) / units[0] ** 0.5
    weight[:, :, 0] *= 0.3
    weight[:, :, 0, 0] += 1
    return Wires(edges, *shape, weight / degrees[targets, None, None].sqrt())


class FixedWires(Wires):
    """One given number for each edge, the same for all members and units."""

    def __init__(self, edges: Sequence[Edge], sources: int, targets: int, by: ArrayLike) -> None:
        weight = torch.as_tensor(by, dtype=torch.float32).reshape(1, -1, 1, 1)
        super().__init__(edges, sources, targets, weight)
        self.requires_grad_(False)
        self.freeze()

    def forward(self, x: Tensor) -> Tensor:
        y = super().forward(x.flatten(2)[:, :, None])
        return y.reshape(int(x.shape[0]), self._targets, int(x.shape[2]), -1)

    def back(self, multiplier: Tensor) -> Tensor:
        x = super().back(multiplier.flatten(2)[:, :, None])
        return x.reshape(int(multiplier.shape[0]), self._sources, int(multiplier.shape[2]), -1)


def selection(rows: Sequence[int], sources: int) -> FixedWires:
    return FixedWires([(row, n) for n, row in enumerate(rows)], sources, len(rows), [1] * len(rows))


class Convolution(Linear):
    """The same weights at every node, over it and `reach` nodes on either side."""

    def __init__(self, members: int, units: tuple[int, int], reach: int = 0) -> None:
        super().__init__()
        taps = 2 * reach + 1
        weight = torch.randn(taps, members, 1, units[1], units[0]) / (taps * units[0]) ** 0.5
        self.weight, self._reach = nn.Parameter(weight), reach

    def forward(self, x: Tensor) -> Tensor:
        return self._slide(list(self.weight), x)

    def back(self, multiplier: Tensor) -> Tensor:
        return self._slide([tap.transpose(2, 3) for tap in self.weight][::-1], multiplier)

    def _slide(self, taps: list[Tensor], x: Tensor) -> Tensor:
        nodes = int(x.shape[1])
        padded = functional.pad(x, (0, 0, 0, 0, self._reach, self._reach))
        windows = torch.cat([padded[:, n : n + nodes] for n in range(len(taps))], dim=2)
        return torch.cat(taps, dim=3) @ windows


class Bend(nn.Module):
    """tanh with a bias, less its value at the baseline."""

    def __init__(self, members: int, nodes: int, units: int = 1, spread: float = 0) -> None:
        super().__init__()
        self.bias = nn.Parameter(torch.randn(members, nodes, units, 1) * spread)

    def forward(self, x: Tensor) -> Tensor:
        # The same as tanh(x + bias) - tanh(bias), but exactly zero at zero in any runtime.
        return torch.tanh(x) * (1 - torch.tanh(x + self.bias) * torch.tanh(self.bias))

    def slope(self, x: Tensor, y: Tensor) -> Tensor:
        """The rescale rule. Near zero, where dividing is imprecise, the midpoint's derivative."""
        near = x.abs() < _NEAR_ZERO
        middle = torch.tanh(self.bias + x / 2)
        return torch.where(near, 1 - middle * middle, y / torch.where(near, _NEAR_ZERO, x))
