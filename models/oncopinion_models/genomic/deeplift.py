"""The network and its DeepLIFT pass as one module, so that one ONNX graph returns both.

DeepLIFT with the rescale rule (Shrikumar et al., ICML 2017). The baseline is the same coverage with
every input at zero.
"""

from itertools import accumulate

import torch
from torch import Tensor, nn

from oncopinion_models.genomic.network import LEAK, Activations, PathwayNetwork
from oncopinion_models.genomic.sparse import FanOut, SparseLayer

METHOD = "DeepLIFT (rescale rule), against the same coverage with no alterations and no stated sex"
_TINY = 1e-6
_FAR = 1e4


class ExplainedNetwork(nn.Module):
    def __init__(self, network: PathwayNetwork, sources: int) -> None:
        super().__init__()
        network.freeze()
        self.network = network
        layout = network.layout
        self._sizes = [len(layout.genes), *(len(layer.order) for layer in network.level_layers)]
        self._returns = [self._return_layer(level) for level in range(len(self._sizes) - 1)]
        self._to_inputs = FanOut(network.gene_layer)
        self.layers = nn.ModuleList(self._returns)
        for layer in self._returns:
            layer.freeze()
        factor_of = torch.tensor(layout.source_of_input[network.gene_inputs :]) - len(layout.genes)
        self._factor_sums = torch.eye(sources - len(layout.genes))[:, factor_of]
        # A gene that the head does not read takes the row of zeros after those that it does.
        self._read_row = torch.full((len(layout.genes),), len(network.read_genes))
        self._read_row[network.read_genes] = torch.arange(len(network.read_genes))
        self._head_transposed = network.head.transpose(1, 2).contiguous()

    def _return_layer(self, level: int) -> SparseLayer:
        """Carries multipliers back to one level from all above it, skip edges included."""
        starts = [0, *accumulate(self._sizes)]
        edges, weights = [], []
        for above, layer in enumerate(self.network.level_layers[level:], start=level + 1):
            ids = [
                n for n, (s, _) in enumerate(layer.edges) if starts[level] <= s < starts[level + 1]
            ]
            offset = starts[above] - starts[level + 1]
            edges += [(layer.edges[n][1] + offset, layer.edges[n][0] - starts[level]) for n in ids]
            weights.append(layer.weight[:, ids].transpose(2, 3))
        return SparseLayer(edges, self._sizes[level], torch.cat(weights, dim=1))

    def forward(self, features: Tensor, tested: Tensor, contrast: Tensor) -> tuple[Tensor, ...]:
        """Batch first. The outputs are those of `GraphOutputs`."""
        network = self.network
        inputs = features.T[None]
        seen: Activations = network(inputs, tested[None])
        logits = seen.logits.mean(dim=0)
        direction = contrast_direction(logits[:-1], contrast.T)
        direction = torch.cat([direction, torch.zeros_like(direction[:1])])

        hidden_baseline = torch.relu(seen.hidden_baseline)
        baseline = network.head_baseline(tested[None])[:, : len(logits)]
        baseline = baseline + network.output @ hidden_baseline + network.coverage_term(tested[None])
        score_change = ((logits - baseline.mean(dim=0)) * direction).sum(dim=0)

        of_nodes, of_factors = self._through_head(seen, hidden_baseline, direction)
        of_genes, pathways = self._through_pathways(seen, of_nodes)
        of_gene_inputs = self._to_inputs(of_genes) * network.input_scale
        by_input = torch.cat([of_gene_inputs, of_factors.mean(dim=0)]) * inputs[0]
        by_gene = (of_genes * seen.genes).sum(dim=2).mean(dim=0)
        by_source = torch.cat([by_gene, self._factor_sums @ by_input[network.gene_inputs :]])
        return logits.T, score_change, by_input.T, by_source.T, pathways.permute(2, 1, 0)

    def _through_head(
        self, seen: Activations, hidden_baseline: Tensor, direction: Tensor
    ) -> tuple[Tensor, Tensor]:
        change = seen.hidden_change
        moved = change.abs() > _TINY
        rise = torch.relu(seen.hidden_baseline + change) - hidden_baseline
        slope = torch.where(
            moved, rise / torch.where(moved, change, 1.0), (hidden_baseline > 0).to(change.dtype)
        )
        members, _, units, _ = seen.genes.shape
        of_hidden = (self.network.output.transpose(1, 2) @ direction) * slope
        of_read = self._head_transposed @ torch.cat(
            [direction.expand(members, -1, -1), of_hidden], 1
        )
        nodes = sum(self._sizes[1:]) + len(self.network.read_genes)
        return torch.unflatten(of_read[:, : nodes * units], 1, (nodes, units)), of_read[
            :, nodes * units :
        ]

    def _through_pathways(self, seen: Activations, of_nodes: Tensor) -> tuple[Tensor, Tensor]:
        """The genes' multipliers, and each member's contribution of each pathway."""
        *from_head, of_read_genes = torch.split(
            of_nodes, [*self._sizes[1:], len(self.network.read_genes)], 1
        )
        above: list[Tensor] = []
        contributions: list[Tensor] = []
        for level in reversed(range(len(seen.levels))):
            multiplier = from_head[level]
            if above:
                multiplier = multiplier + self._returns[level + 1](torch.cat(above, dim=1))
            contributions.insert(0, (multiplier * seen.levels[level]).sum(dim=2))
            # From a baseline of zero, the rescale rule is the leaky ReLU's own slope.
            rising = (seen.levels[level] > 0).to(multiplier.dtype)
            above.insert(0, multiplier * (LEAK + (1 - LEAK) * rising))
        padded = torch.cat([of_read_genes, torch.zeros_like(of_nodes[:, :1])], dim=1)
        of_genes = self._returns[0](torch.cat(above, dim=1)) + padded.index_select(
            1, self._read_row
        )
        return of_genes, torch.cat(contributions, dim=1)


def contrast_direction(logits: Tensor, contrast: Tensor) -> Tensor:
    """With no positive weight the best other class is taken; with no negative one, the mean."""
    labels = len(logits)
    top = (torch.arange(labels)[:, None] == (logits + _FAR * contrast).argmax(dim=0)).to(
        logits.dtype
    )
    has_label = (contrast.amax(dim=0) > 0).to(logits.dtype)
    has_versus = (contrast.amin(dim=0) < 0).to(logits.dtype)
    return contrast + (1 - has_label) * top - (1 - has_versus) / labels
