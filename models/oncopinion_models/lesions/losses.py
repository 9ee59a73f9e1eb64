"""What the reader is taught."""

import torch
from torch import Tensor
from torch.nn import functional

from oncopinion_models.lesions.batches import Batch
from oncopinion_models.lesions.cohort import UNKNOWN
from oncopinion_models.lesions.reader import zone_weights
from oncopinion_models.lesions.recipe import LesionRecipe

_MALIGNANCY, _PRESENCE, _SMOOTHING = 0.3, 0.2, 0.1


def total_loss(outputs: tuple[Tensor, ...], batch: Batch, recipe: LesionRecipe) -> Tensor:
    coarse, presence, evidence, _ = (output.float() for output in outputs)
    logits = functional.interpolate(coarse[:, None], batch.masks.shape[1:], mode="bilinear")[:, 0]
    chance, shown = logits.sigmoid(), (batch.masks.amax((1, 2)) > 0.5).float()
    training = recipe.training
    for_lesions = (
        dice_loss(chance, batch.masks)
        + training.boundary_loss * boundary_loss(chance, batch.masks, batch.distances)
        + training.shape_loss * shape_loss(chance, batch.masks)
        + _judgment_loss(evidence, batch, recipe)
    )
    return (
        functional.binary_cross_entropy_with_logits(logits, batch.masks)
        + _PRESENCE * functional.binary_cross_entropy_with_logits(presence, shown)
        + (for_lesions * shown).mean()
    )


def _judgment_loss(evidence: Tensor, batch: Batch, recipe: LesionRecipe) -> Tensor:
    """For each view, the mean over the probes, whose evidence lies end to end."""
    weights = zone_weights(batch.zones, mask_attention=recipe.network.mask_attention)
    probes = len(evidence) // len(weights)
    answers = (evidence * weights.repeat(probes, 1, 1, 1)[:, None]).sum((2, 3, 4))
    malignant = (batch.labels == 1).repeat(probes) * (1 - _SMOOTHING) + _SMOOTHING / 2
    first, *groups = answers.split_with_sizes([1, *recipe.descriptor_sizes], dim=1)
    loss = _MALIGNANCY * functional.binary_cross_entropy_with_logits(
        first[:, 0], malignant, reduction="none"
    )
    for group, described in zip(groups, batch.descriptors.T.repeat(1, probes), strict=True):
        loss = loss + recipe.training.descriptor_loss * functional.cross_entropy(
            group, described, ignore_index=UNKNOWN, reduction="none", label_smoothing=_SMOOTHING
        )
    return loss.reshape(probes, -1).mean(0)


def dice_loss(chance: Tensor, masks: Tensor) -> Tensor:
    shared, both = (chance * masks).flatten(1).sum(1), (chance + masks).flatten(1).sum(1)
    return 1 - (2 * shared + 1) / (both + 1)


def boundary_loss(chance: Tensor, masks: Tensor, distances: Tensor) -> Tensor:
    """A wrong pixel costs its distance from the true outline (Kervadec et al., 2019)."""
    return ((chance - masks) * distances).flatten(1).mean(1)


def shape_loss(chance: Tensor, masks: Tensor) -> Tensor:
    """The shape prior: the share by which the outline is longer than the true one."""

    def perimeter(maps: Tensor) -> Tensor:
        steps = (maps.diff(dim=axis).abs().flatten(1).sum(1) for axis in range(1, maps.dim()))
        return torch.stack(list(steps)).sum(0) + 1

    return (perimeter(chance) / perimeter(masks)).log().relu()
