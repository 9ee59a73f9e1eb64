"""The network that reads a view. The whole view and the close one share it."""

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional
from transformers import Dinov2Config, Dinov2Model

from oncopinion.bundle.runtime import Tensors
from oncopinion.bundle.steps.looking import ReaderOutputs
from oncopinion.bundle.steps.outlines import ZONES
from oncopinion.platform.errors import ConfigurationError
from oncopinion_models.lesions.recipe import PATCH, LesionRecipe, Network

_HEAD_WIDTH = 128
_OUTLINE_CELLS = 4  # To a patch's side.
_SHRINKAGE = 0.1


class Reader(nn.Module):
    places: Tensor
    summary_token: Tensor
    usual: Tensor
    whitening: Tensor

    def __init__(self, recipe: LesionRecipe) -> None:
        super().__init__()
        network, side = recipe.network, recipe.steps.view_side
        self.cells, width = side // PATCH, network.width
        self.in_bfloat16 = recipe.training.bfloat16
        backbone = _backbone(network, side)
        embeddings = backbone.embeddings
        colored = embeddings.patch_embeddings.projection
        self.patches = nn.Conv2d(1, width, PATCH, PATCH)
        self.patches.load_state_dict({"weight": colored.weight.sum(1, True), "bias": colored.bias})
        blank = torch.zeros(1, self.cells**2 + 1, width)
        places = embeddings.interpolate_pos_encoding(blank, side, side).detach()
        self.register_buffer("places", places[:, 1:].clone())
        self.register_buffer("summary_token", (places[:, :1] + embeddings.cls_token).detach())
        self.blocks = backbone.encoder.layer[: network.blocks]
        self.taps = [network.blocks * third // 3 for third in (1, 2, 3)]
        self.measures = None
        if recipe.steps.measures_as_input:
            self.measures = nn.Conv1d(len(recipe.steps.measures), width, 1, bias=False)
            nn.init.zeros_(self.measures.weight)
        self.mix = nn.Sequential(nn.Dropout2d(0.1), nn.Conv2d(3 * width, _HEAD_WIDTH, 1), nn.GELU())
        self.context = nn.Sequential(nn.Conv2d(_HEAD_WIDTH, _HEAD_WIDTH, 3, padding=1), nn.GELU())
        self.outline = nn.Conv2d(_HEAD_WIDTH, _OUTLINE_CELLS**2, 3, padding=1)
        self.presence = nn.Conv2d(_HEAD_WIDTH, 1, 1)
        self.questions = 1 + sum(recipe.descriptor_sizes)
        zones = len(ZONES) if network.mask_attention else 1
        # Early features travel between sites as well as late ones do, and err differently.
        self.evidence = nn.ModuleList(_probe(width, self.questions * zones) for _ in self.taps)
        self.register_buffer("usual", torch.zeros(width))
        self.register_buffer("whitening", torch.eye(width))

    def forward(self, view: Tensor, measured: Tensor | None = None) -> tuple[Tensor, ...]:
        maps = self.feature_maps(view, measured)
        mixed = self.mix(torch.cat(maps, 1))
        mixed = mixed + self.context(mixed)
        outline = functional.pixel_shuffle(self.outline(mixed), _OUTLINE_CELLS)[:, 0]
        presence = self.presence(mixed.amax((2, 3), keepdim=True))[:, 0, 0, 0]
        votes = torch.stack(
            [probe(cells) for probe, cells in zip(self.evidence, maps, strict=True)]
        )
        # In training each probe answers for itself, so that none leans on the others.
        evidence = votes.flatten(0, 1) if self.training else votes.mean(0)
        evidence = evidence.reshape(len(evidence), self.questions, -1, self.cells, self.cells)
        unusual = ((self.texture(maps) - self.usual)[:, None] * self.whitening).sum(2)
        strangeness = unusual.square().mean(1).sqrt()
        return outline, presence, evidence.expand(-1, -1, len(ZONES), -1, -1), strangeness

    def feature_maps(self, view: Tensor, measured: Tensor | None = None) -> list[Tensor]:
        tokens = self.patches(view[:, None]).flatten(2).transpose(1, 2) + self.places
        if self.measures is not None and measured is not None:
            tokens = tokens + self.measures(measured[..., None]).transpose(1, 2)
        tokens, maps = torch.cat([self.summary_token.expand(len(view), -1, -1), tokens], 1), []
        for depth, block in enumerate(self.blocks, start=1):
            tokens = block(tokens)
            if depth in self.taps:
                cells = functional.layer_norm(tokens[:, 1:], tokens.shape[-1:])
                maps.append(torch.unflatten(cells.transpose(1, 2), 2, (self.cells, self.cells)))
        return maps

    @staticmethod
    def texture(maps: list[Tensor]) -> Tensor:
        """The middle map tells other images best from other scanners."""
        return maps[1].float().mean((2, 3))

    def learn_what_is_usual(self, textures: Tensor) -> None:
        """Strangeness becomes the Mahalanobis distance from these."""
        spreads, axes = torch.linalg.eigh(textures.T.cov())
        self.usual = textures.mean(0)
        self.whitening = (axes / (spreads + _SHRINKAGE * spreads.mean()).sqrt()).T.contiguous()

    def quickly(self) -> torch.autocast:
        return torch.autocast("cpu", torch.bfloat16, enabled=self.in_bfloat16)

    @torch.no_grad()
    def read(self, inputs: Tensors) -> ReaderOutputs:
        outputs = self(*map(torch.from_numpy, inputs.values()))
        return ReaderOutputs(*(np.ascontiguousarray(output.float().numpy()) for output in outputs))


def zone_weights(zones: Tensor, *, mask_attention: bool) -> Tensor:
    """With attention each zone has one vote, however small it is; without, each cell has."""
    if not mask_attention:
        return zones / (zones.shape[-1] * zones.shape[-2])
    return zones / (zones.sum((-2, -1), keepdim=True) + 0.1)


def _probe(width: int, outputs: int) -> nn.Module:
    linear = nn.Conv2d(width, outputs, 1)
    nn.init.zeros_(linear.weight)
    return nn.Sequential(nn.BatchNorm2d(width, affine=False), linear)


def _backbone(network: Network, side: int) -> Dinov2Model:
    if not network.transfer:
        config = Dinov2Config(
            hidden_size=network.width,
            num_hidden_layers=network.blocks,
            num_attention_heads=network.width // 64,
            patch_size=PATCH,
            image_size=side,
        )
        return Dinov2Model(config)
    try:
        model = Dinov2Model.from_pretrained(network.transfer, use_safetensors=True)
    except OSError as error:
        raise ConfigurationError(f"cannot load {network.transfer}: {error}") from None
    if model.config.hidden_size != network.width or len(model.encoder.layer) < network.blocks:
        raise ConfigurationError(f"{network.transfer} has another width, or too few blocks")
    return model
