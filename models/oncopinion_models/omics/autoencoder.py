"""A variational autoencoder whose every latent variable may explain only one pathway's genes."""

import numpy as np
import torch
from scipy.cluster.vq import kmeans2
from torch import Tensor, nn

from oncopinion.bundle.omics.scaling import Matrix
from oncopinion_models.omics.blocks import Dense, learned_wires
from oncopinion_models.omics.recipe import Design
from oncopinion_models.omics.tape import Tape
from oncopinion_models.omics.trunks import Trunk
from oncopinion_models.omics.wiring import Wiring

# Of the bound's negative, against the head's loss on one patient.
_RECONSTRUCTION_WEIGHT = 0.05


class Autoencoder(Trunk):
    activity_name = "Pathway activity: the latent mean, which rises with the pathway's genes"

    def __init__(self, wiring: Wiring, design: Design, members: int, values: Matrix) -> None:
        super().__init__(wiring, design, members, values)
        inputs, self.width = len(wiring.inputs), len(self.nodes)
        edges = [(n, c) for n, own in enumerate(wiring.columns_of(self.nodes)) for c in own]
        self.encoder = Dense(members, inputs, self.width, 0.1)
        self.decoder = learned_wires(edges, (self.width, inputs), members, (1, 1))
        self.decoder.layer.weight.data *= 0.5
        self.log_spread = nn.Parameter(torch.full((members, self.width, 1, 1), -0.7))

    def forward(self, x: Tensor, tape: Tape) -> Tensor:
        latent = tape.name(tape.linear(self.encoder, x))
        if self.training:
            latent = latent + torch.randn_like(latent) * self.log_spread.exp()
        tape.marks.append(latent)
        return latent

    def loss(self, tape: Tape, values: Tensor, measured: Tensor) -> Tensor:
        errors: Tensor = (self.decoder(tape.marks[0]) - values).square() * measured
        divergence = tape.nodes[0].square() + (2 * self.log_spread).exp() - 2 * self.log_spread - 1
        return _RECONSTRUCTION_WEIGHT * (errors.sum() + divergence.sum()) / 2 / values.shape[3]

    def constrain(self) -> None:
        # Otherwise an activity's sign would differ from member to member.
        self.decoder.layer.weight.data.clamp_(min=0)

    def activity(self, tape: Tape) -> Tensor:
        return tape.nodes[0][:, :, 0]


def find_strata(activity: Matrix, names: list[str], count: int) -> dict[str, Matrix]:
    """The centers of k-means, largest first, named for their highest and lowest pathways."""
    centers, stratum = kmeans2(activity, min(count, len(activity)), 30, minit="++", rng=0)
    ordered = centers[np.argsort(-np.bincount(stratum, minlength=len(centers)))]
    return {
        f"{n}: high {names[center.argmax()]}, low {names[center.argmin()]}": center
        for n, center in enumerate(ordered, start=1)
    }
