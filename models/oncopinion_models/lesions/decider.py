"""The additive head: its contributions are the terms of the sum that it answers with."""

import torch
from torch import Tensor, nn

from oncopinion.bundle.lesions.reading import Decision
from oncopinion.bundle.runtime import Tensors
from oncopinion.bundle.steps.outlines import ZONES
from oncopinion_models.lesions.reader import zone_weights
from oncopinion_models.lesions.recipe import LesionRecipe

METHOD = (
    "Additive head: the log odds are the sum of a baseline, the pooled evidence of each zone, and "
    "a term for each measure, each against an average lesion."
)


class Decider(nn.Module):
    """A view is 0 for the whole image and 1 for the close one."""

    def __init__(self, recipe: LesionRecipe) -> None:
        super().__init__()
        self.mask_attention, self.sizes = recipe.network.mask_attention, recipe.descriptor_sizes
        measures = len(recipe.steps.measures)

        def fitted(*shape: int) -> Tensor:
            return nn.Buffer(torch.zeros(shape))

        self.usual_evidence, self.zone_gains = fitted(2, len(ZONES)), fitted(2, len(ZONES))
        self.least, self.most = fitted(measures), fitted(measures)
        self.usual_measures, self.measure_gains = fitted(measures), fitted(measures)
        self.presence_gains, self.presence_bias = fitted(5), fitted(1)
        self.usual_log_odds = fitted(1)
        self.descriptor_gains, self.descriptor_biases = (fitted(sum(self.sizes)) for _ in range(2))

    def forward(
        self, evidence: Tensor, zones: Tensor, measured: Tensor, presence: Tensor
    ) -> tuple[Tensor, ...]:
        weights = zone_weights(zones, mask_attention=self.mask_attention)
        unusual = evidence[:, :, 0] - self.usual_evidence[..., None, None]
        cells = weights * unusual * self.zone_gains[..., None, None]
        by_zone = cells.sum((3, 4))
        zone_parts = torch.cat([by_zone[:, 1], by_zone[:, 0].sum(1, keepdim=True)], 1)
        feature_parts = (self.bounded(measured) - self.usual_measures) * self.measure_gains
        malignancy = self.usual_log_odds + zone_parts.sum(1) + feature_parts.sum(1)
        lesion = ((presence * self.presence_gains).sum(1) + self.presence_bias).sigmoid()
        malignant = lesion * malignancy.sigmoid()
        said = self.pooled(evidence, zones)[:, :, 1:].sum((1, 3))
        logits = said * self.descriptor_gains + self.descriptor_biases
        groups = (
            [group.softmax(1) for group in logits.split_with_sizes(self.sizes, 1)]
            if self.sizes
            else []
        )
        return (
            torch.stack([lesion - malignant, malignant, 1 - lesion], 1),
            malignancy,
            self.usual_log_odds.expand(len(measured)),
            zone_parts,
            feature_parts,
            cells[:, 1].sum(1),
            torch.cat([measured[:, :0], *groups], 1),
        )

    def bounded(self, measured: Tensor) -> Tensor:
        """A measure beyond those seen in training adds no more certainty."""
        return measured.maximum(self.least).minimum(self.most)

    def pooled(self, evidence: Tensor, zones: Tensor) -> Tensor:
        """[batch, views, questions, zones]"""
        weights = zone_weights(zones, mask_attention=self.mask_attention)
        return (evidence * weights[:, :, None]).sum((4, 5))

    @torch.inference_mode()
    def decide(self, inputs: Tensors) -> Decision:
        outputs = self(**{name: torch.from_numpy(tensor) for name, tensor in inputs.items()})
        return Decision(*(output.numpy() for output in outputs))
