"""Small layers that several parts of the model use."""

import math
from itertools import pairwise

import torch
from torch import Tensor, nn


class MLP(nn.Module):
    """Linear layers through ``widths``, with a ReLU or a GELU between each two."""

    def __init__(self, *widths: int, gelu: bool = False):
        super().__init__()
        self.widths = widths
        self.layers = nn.ModuleList(nn.Linear(a, b) for a, b in pairwise(widths))
        self.activation = nn.GELU() if gelu else nn.ReLU()

    def forward(self, x: Tensor) -> Tensor:
        first, *others = self.layers
        x = first(x)
        for layer in others:
            x = layer(self.activation(x))
        return x


def concatenate(batches: list[Tensor]) -> Tensor:
    """``torch.cat``, which copies nothing if there is only one batch."""
    return batches[0] if len(batches) == 1 else torch.cat(batches)


def flatten_maps(maps: list[Tensor]) -> Tensor:
    """(B, C, H, W) maps as (B, N, C) tokens, level after level and row by row."""
    return torch.cat([x.permute(0, 2, 3, 1).flatten(1, 2) for x in maps], dim=1)


def zero_(module: nn.Module) -> None:
    for parameter in module.parameters():
        nn.init.zeros_(parameter)


def xavier_(layer: nn.Linear | nn.Conv2d) -> None:
    nn.init.xavier_uniform_(layer.weight)
    if layer.bias is not None:
        nn.init.zeros_(layer.bias)


def ray_offsets(rays: int, distances: Tensor) -> Tensor:
    """(rays, len(distances), 2) offsets in evenly spread directions, at max-norm ``distances``."""
    angles = torch.arange(rays) * (2 * math.pi / rays)
    directions = torch.stack([angles.cos(), angles.sin()], dim=-1)
    directions = directions / directions.abs().amax(-1, keepdim=True)
    return directions[:, None] * distances[:, None]


def zero_from_every_weight(module: nn.Module) -> Tensor | float:
    """Added to a result, this gives each weight a gradient, for which DDP would wait."""
    return 0.0 * sum(weight.flatten()[0] for weight in module.parameters() if weight.requires_grad)
