"""A record of one forward pass, which DeepLIFT then walks backward in ordinary tensor operations.

That is how every family's explanation gets into its ONNX graph. Tensors are [members, nodes, units,
batch], and hold the change from the baseline: every step maps zero to zero. The rules are those of
Shrikumar et al., ICML 2017; a product is shared evenly between its two factors.
"""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor

from oncopinion_models.omics.blocks import Bend, Linear

# From the multipliers of a step's results to those of its arguments. It must not refer to the
# tape: the cycle would keep each batch's tensors until the garbage collector came by.
_Back = Callable[..., Sequence[Tensor]]


class Tape:
    def __init__(self, silenced: Tensor | None = None) -> None:
        """`silenced` has a 1 for each named node that is to stay at its baseline."""
        self.nodes: list[Tensor] = []  # The named ones, in the card's order.
        self.marks: list[Tensor] = []  # Others that a family wants to find again.
        self._silenced = silenced
        self._steps: list[tuple[Sequence[Tensor], Sequence[Tensor], _Back]] = []
        self._multipliers: dict[int, Tensor] = {}

    def linear(self, block: Linear, x: Tensor) -> Tensor:
        return self._step(block(x), [x], lambda m: [block.back(m)])

    def bend(self, block: Bend, x: Tensor) -> Tensor:
        y = block(x)
        return self._step(y, [x], lambda m: [m * block.slope(x, y)])

    def add(self, a: Tensor, b: Tensor) -> Tensor:
        return self._step(a + b, [a, b], lambda m: [m, m])

    def times(self, a: Tensor, b: Tensor) -> Tensor:
        return self._step(a * b, [a, b], lambda m: [m * b / 2, m * a / 2])

    def join(self, parts: Sequence[Tensor]) -> Tensor:
        sizes = [int(part.shape[1]) for part in parts]
        return self._step(
            torch.cat(list(parts), 1), list(parts), lambda m: torch.split(m, sizes, 1)
        )

    def split(self, x: Tensor, sizes: Sequence[int]) -> Sequence[Tensor]:
        parts = torch.split(x, list(sizes), 1)
        self._steps.append((parts, [x], lambda *m: [torch.cat(m, 1)]))
        return parts

    def regroup(self, x: Tensor, units: int = 1) -> Tensor:
        """The same numbers, as nodes of so many units."""
        members, nodes, own = map(int, x.shape[:3])
        y = x.reshape(members, nodes * own // units, units, -1)
        return self._step(y, [x], lambda m: [m.reshape(members, nodes, own, -1)])

    def name(self, x: Tensor) -> Tensor:
        if self._silenced is not None:
            start = sum(node.shape[1] for node in self.nodes)
            x = x * (1 - self._silenced[start : start + x.shape[1], None, None].to(x.dtype))
        self.nodes.append(x)
        return x

    def pull(self, output: Tensor, multiplier: Tensor) -> None:
        found = self._multipliers = {id(output): multiplier}
        for results, arguments, back in reversed(self._steps):
            parts = back(*map(self.multiplier, results))
            for key, part in zip(map(id, arguments), parts, strict=True):
                found[key] = found[key] + part if key in found else part

    def multiplier(self, x: Tensor) -> Tensor:
        return self._multipliers[id(x)] if id(x) in self._multipliers else torch.zeros_like(x)

    def contribution(self, x: Tensor) -> Tensor:
        """[members, nodes, batch]"""
        return (self.multiplier(x) * x).sum(dim=2)

    def _step(self, result: Tensor, arguments: Sequence[Tensor], back: _Back) -> Tensor:
        self._steps.append(([result], arguments, back))
        return result
