"""A sparse linear layer between nodes of several units, for all members of an ensemble at once.

It is padded gathers and small matrix products. There is no scatter, which ONNX Runtime gets wrong
on several threads, and no dense masked matrix, so memory follows the number of edges.
"""

from collections import defaultdict
from collections.abc import Sequence

import torch
from torch import Tensor, nn

Edge = tuple[int, int]  # Source node, target node.


def _bucket_width(degree: int) -> int:
    return 1 << max(degree - 1, 1).bit_length()


class _Bucket:
    """Targets of similar in-degree, padded to one width."""

    def __init__(self, incoming: dict[int, list[int]], edges: Sequence[Edge]) -> None:
        """`incoming` has the numbers of the edges that end in each target."""
        self.targets = torch.tensor(list(incoming))
        width = max(1, *map(len, incoming.values()))
        padded = [[*ids, *[0] * (width - len(ids))] for ids in incoming.values()]
        real = [[position < len(ids) for position in range(width)] for ids in incoming.values()]
        sources = [[edges[edge][0] for edge in ids] for ids in padded]
        self.sources = torch.tensor(sources).flatten()
        self.edge_ids = torch.tensor(padded)
        self.real = torch.tensor(real)[:, :, None, None]

    def pack(self, weight: Tensor) -> Tensor:
        """[members, edges, out, in] as [members, targets, out, width * in]."""
        return (weight[:, self.edge_ids] * self.real).transpose(2, 3).flatten(3)


class SparseLayer(nn.Module):
    """Maps [members, sources, in units, batch] to [members, targets, out units, batch].

    `weight` is [members, edges, out units, in units]. The input may have 1 for its members.
    """

    def __init__(self, edges: Sequence[Edge], targets: int, weight: Tensor) -> None:
        super().__init__()
        self.edges = list(edges)
        self.weight = nn.Parameter(weight)
        incoming: list[list[int]] = [[] for _ in range(targets)]
        for edge, (_, target) in enumerate(edges):
            incoming[target].append(edge)
        by_width: defaultdict[int, dict[int, list[int]]] = defaultdict(dict)
        for target, ids in enumerate(incoming):
            by_width[_bucket_width(len(ids))][target] = ids
        self.buckets = [_Bucket(group, edges) for group in by_width.values()]
        bucketed = torch.cat([bucket.targets for bucket in self.buckets])
        self.order = bucketed.argsort()
        self._frozen: list[Tensor] | None = None

    def freeze(self) -> None:
        """Pack the weights once, for a layer that will train no further."""
        self._frozen = [bucket.pack(self.weight.detach()).contiguous() for bucket in self.buckets]

    def forward(self, nodes: Tensor) -> Tensor:
        packed = self._frozen or [bucket.pack(self.weight) for bucket in self.buckets]
        outputs = []
        for bucket, weight in zip(self.buckets, packed, strict=True):
            gathered = nodes.index_select(1, bucket.sources)
            outputs.append(
                weight @ gathered.reshape(len(nodes), weight.shape[1], weight.shape[3], -1)
            )
        return torch.cat(outputs, dim=1).index_select(1, self.order)


class FanOut(nn.Module):
    """The transpose of a layer whose every source has one unit and one edge, averaged over members.

    It maps [members, targets, units, batch] to [sources, batch]. Taking all members and all edges
    of a target in one product is several times faster than a product for each source.
    """

    def __init__(self, layer: SparseLayer) -> None:
        super().__init__()
        self._targets = [bucket.targets for bucket in layer.buckets]
        self._weights = [
            bucket.pack(layer.weight.detach()).permute(1, 3, 0, 2).flatten(2) / len(layer.weight)
            for bucket in layer.buckets
        ]
        sources = torch.cat([bucket.sources for bucket in layer.buckets])
        slots = torch.cat([bucket.real.flatten() for bucket in layer.buckets]).nonzero()[:, 0]
        self._slots = slots[sources[slots].argsort()]

    def forward(self, nodes: Tensor) -> Tensor:
        by_target = nodes.transpose(0, 1).flatten(1, 2)
        outputs = [
            (weight @ by_target.index_select(0, targets)).flatten(0, 1)
            for targets, weight in zip(self._targets, self._weights, strict=True)
        ]
        return torch.cat(outputs).index_select(0, self._slots)
