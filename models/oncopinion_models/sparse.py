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


class _Bucket(nn.Module):
    """Targets of similar in-degree, padded to one width."""

    sources: Tensor
    edge_ids: Tensor
    real: Tensor

    def __init__(self, incoming: Sequence[Sequence[int]], edges: Sequence[Edge]) -> None:
        super().__init__()
        width = max(1, *map(len, incoming))
        padded = [[*ids, *[0] * (width - len(ids))] for ids in incoming]
        real = [[position < len(ids) for position in range(width)] for ids in incoming]
        sources = [[edges[edge][0] for edge in ids] for ids in padded]
        self.register_buffer("sources", torch.tensor(sources).flatten(), persistent=False)
        self.register_buffer("edge_ids", torch.tensor(padded), persistent=False)
        self.register_buffer("real", torch.tensor(real)[:, :, None, None], persistent=False)

    def pack(self, weight: Tensor) -> Tensor:
        """[members, edges, out, in] as [members, targets, out, width * in]."""
        return (weight[:, self.edge_ids] * self.real).transpose(2, 3).flatten(3)


class SparseLayer(nn.Module):
    """Maps [members, sources, in units, batch] to [members, targets, out units, batch].

    `weight` is [members, edges, out units, in units]. The input may have 1 for its members.
    """

    order: Tensor

    def __init__(self, edges: Sequence[Edge], targets: int, weight: Tensor) -> None:
        super().__init__()
        self.edges = list(edges)
        self.weight = nn.Parameter(weight)
        incoming: list[list[int]] = [[] for _ in range(targets)]
        for edge, (_, target) in enumerate(edges):
            incoming[target].append(edge)
        by_width = defaultdict(list)
        for target, ids in enumerate(incoming):
            by_width[_bucket_width(len(ids))].append(target)
        self._buckets = [_Bucket([incoming[t] for t in group], edges) for group in by_width.values()]
        self.buckets = nn.ModuleList(self._buckets)
        bucketed = torch.tensor([target for group in by_width.values() for target in group])
        self.register_buffer("order", bucketed.argsort(), persistent=False)
        self._frozen: list[Tensor] | None = None

    def freeze(self) -> None:
        """Pack the weights once, for a layer that will train no further."""
        self._frozen = [bucket.pack(self.weight.detach()).contiguous() for bucket in self._buckets]

    def transposed(self, sources: int) -> "SparseLayer":
        """The layer that carries a gradient from the targets back to the sources."""
        edges = [(target, source) for source, target in self.edges]
        return SparseLayer(edges, sources, self.weight.detach().transpose(2, 3))

    def forward(self, nodes: Tensor) -> Tensor:
        packed = self._frozen or [bucket.pack(self.weight) for bucket in self._buckets]
        outputs = []
        for bucket, weight in zip(self._buckets, packed, strict=True):
            gathered = nodes.index_select(1, bucket.sources)
            outputs.append(weight @ gathered.reshape(len(nodes), weight.shape[1], weight.shape[3], -1))
        return torch.cat(outputs, dim=1).index_select(1, self.order)
