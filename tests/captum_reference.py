"""A pathway network laid out batch first, so that Captum can attribute it by its own rules."""

import warnings

import torch
from captum.attr import DeepLift, LayerDeepLift
from torch import nn

from oncopinion_models.genomic.network import LEAK


def _batch_first(tensor):
    return tensor.movedim(-1, 0)


def _batch_last(tensor):
    return tensor.movedim(0, -1)


class CaptumReference(nn.Module):
    def __init__(self, network):
        super().__init__()
        self.network = [network]  # In a list, so that Captum does not hook its activations.
        self.genes = nn.Identity()
        self.levels = nn.ModuleList(nn.LeakyReLU(LEAK) for _ in network.level_layers)
        self.hidden = nn.ReLU()

    def logits(self, features, tested):
        (network,) = self.network
        inputs, tested, classes = features.T[None], tested[None], network.layout.classes
        scaled = inputs[:, : network.gene_inputs] * network.input_scale
        nodes = [_batch_last(self.genes(_batch_first(network.gene_layer(scaled[:, :, None]))))]
        for layer, activation in zip(network.level_layers, self.levels, strict=True):
            nodes.append(_batch_last(activation(_batch_first(layer(torch.cat(nodes, dim=1))))))
        total = network.head_input(inputs, nodes[0], nodes[1:]) + network.head_baseline(tested)
        hidden = _batch_last(self.hidden(_batch_first(total[:, classes:])))
        logits = total[:, :classes] + network.output @ hidden + network.coverage_term(tested)
        return logits.mean(dim=0).T

    def forward(self, features, tested, direction):
        return (self.logits(features, tested)[:, :-1] * direction).sum(dim=1)

    def explain(self, features, tested, contrast):
        """Logits, then contributions of inputs, genes and pathways: one Captum call a layer."""
        features, tested, direction = map(torch.tensor, (features, tested, contrast))
        with torch.no_grad():
            logits = self.logits(features, tested)
        for row, scores in zip(direction, logits[:, :-1], strict=True):
            has_versus = (row < 0).any()
            if not (row > 0).any():
                row[scores.masked_fill(row < 0, -torch.inf).argmax()] += 1
            if not has_versus:
                row -= 1 / len(row)
        arguments = {
            "inputs": features.requires_grad_(),
            "baselines": torch.zeros_like(features),
            "additional_forward_args": (tested, direction),
        }
        with warnings.catch_warnings(action="ignore"):
            inputs = DeepLift(self).attribute(**arguments)
            genes, *levels = (
                LayerDeepLift(self, layer).attribute(**arguments).sum(dim=3)
                for layer in (self.genes, *self.levels)
            )
        # Captum gives each member its share of the mean; the graph gives its own contribution.
        pathways = torch.cat(levels, dim=2).transpose(1, 2) * genes.shape[1]
        return [t.detach().numpy() for t in (logits, inputs, genes.sum(dim=1), pathways)]
