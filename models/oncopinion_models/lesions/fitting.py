"""Fits the reader."""

import hashlib
from pathlib import Path

import torch
from safetensors.torch import load_file, save_file
from torch import nn

from oncopinion_models.lesions.batches import batches
from oncopinion_models.lesions.cohort import Example
from oncopinion_models.lesions.losses import total_loss
from oncopinion_models.lesions.reader import Reader
from oncopinion_models.lesions.recipe import LesionRecipe
from oncopinion_models.runs import Log, OnLoss

_LAYER_DECAY = 0.85
_WEIGHT_DECAY = 0.05
_REPORT_STEPS = 100


def fitted_reader(
    recipe: LesionRecipe, examples: list[Example], cache: Path | None, on_loss: OnLoss, log: Log
) -> Reader:
    torch.manual_seed(recipe.training.seed)
    reader = Reader(recipe)
    kept = cache and cache / f"{_fingerprint(recipe, examples)}.safetensors"
    if kept and kept.exists():
        log(f"using the reader in {kept}")
        reader.load_state_dict(load_file(kept))
        return reader.eval()
    _fit(reader.train(), recipe, examples, on_loss, log)
    if kept:
        kept.parent.mkdir(parents=True, exist_ok=True)
        save_file({name: t.contiguous() for name, t in reader.state_dict().items()}, kept)
    return reader.eval()


def _fit(
    reader: Reader, recipe: LesionRecipe, examples: list[Example], on_loss: OnLoss, log: Log
) -> None:
    training, blocks = recipe.training, list(reader.blocks)
    frozen = recipe.network.frozen_blocks
    if frozen:
        nn.ModuleList([reader.patches, *blocks[:frozen]]).requires_grad_(False)
    heads = [p for name, p in reader.named_parameters() if not name.startswith("blocks.")]
    groups = [{"params": heads, "lr": training.head_learning_rate}] + [
        {"params": list(block.parameters()), "lr": training.learning_rate * _LAYER_DECAY**below}
        for below, block in enumerate(reversed(blocks[frozen:]))
    ]
    optimizer = torch.optim.AdamW(groups, weight_decay=_WEIGHT_DECAY, fused=True)
    peaks = [group["lr"] for group in optimizer.param_groups]
    schedule = torch.optim.lr_scheduler.OneCycleLR(
        optimizer, peaks, training.steps, pct_start=0.15, cycle_momentum=False
    )
    recent = 0.0
    for step, batch in enumerate(batches(examples, recipe), start=1):
        with reader.quickly():
            outputs = reader(batch.views, batch.measured)
        loss = total_loss(outputs, batch, recipe)
        optimizer.zero_grad()
        torch.autograd.backward(loss)
        nn.utils.clip_grad_norm_(reader.parameters(), 1)
        optimizer.step()
        schedule.step()
        recent += loss.item() / _REPORT_STEPS
        if step % _REPORT_STEPS == 0:
            log(f"training: step {step} of {training.steps}, loss {recent:.3f}")
            on_loss(recent)
            recent = 0


def _fingerprint(recipe: LesionRecipe, examples: list[Example]) -> str:
    """Of all that the reader's weights depend on."""
    later = {"mirror", "shape_prior", "max_lesions"} | (
        set() if recipe.steps.measures_as_input else {"measures"}
    )
    parts = recipe.network, recipe.training, recipe.steps.model_dump(exclude=later)
    digest = hashlib.sha256(repr((*parts, recipe.descriptor_sizes)).encode())
    for example in examples:
        digest.update(example.scan.tobytes() + example.mask.tobytes())
        digest.update(repr((example.label, example.descriptors)).encode())
    return digest.hexdigest()[:16]
