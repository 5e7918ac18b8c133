"""The convolutions that end a neck, and bring its maps to the detector's width and levels."""

from collections.abc import Sequence
from typing import Any

import torch
from detectron2.config import CfgNode
from detectron2.layers import ShapeSpec
from torch import Tensor, nn

from scarf_runtime.errors import InputError

from ..layers import xavier_
from .base import DetectorInput, Maps, Neck


class Merge(nn.Module):
    """A convolution and a GroupNorm. It is 1x1, or with ``halve`` 3x3 with a stride of 2."""

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        *,
        bias: bool,
        halve: bool = False,
        norm: bool = True,
    ):
        super().__init__()
        kernel, stride, padding = (3, 2, 1) if halve else (1, 1, 0)
        self.conv = nn.Conv2d(in_channels, out_channels, kernel, stride, padding, bias=bias)
        self.norm = nn.GroupNorm(32, out_channels) if norm else nn.Identity()
        xavier_(self.conv)

    def forward(self, x: Tensor) -> Tensor:
        return self.norm(self.conv(x))


class MergingNeck(Neck):
    """A merge for each scale. Levels beyond those each halve the one before."""

    def __init__(
        self,
        *,
        in_channels: Sequence[int],
        channels: int,
        levels: int,
        bias: bool,
        hosted: bool = False,
    ):
        """
        Args:
            hosted: the maps already are a trained detector's input. The merges then have no norm,
                and start as the mean of the modalities.
        """
        super().__init__()
        self.merges = nn.ModuleList(
            Merge(width, channels, bias=bias, norm=not hosted) for width in in_channels
        )
        self.extras = nn.ModuleList(
            Merge(channels if index else in_channels[-1], channels, bias=bias, halve=True)
            for index in range(levels - len(in_channels))
        )
        if hosted:
            with torch.no_grad():
                for merge, width in zip(self.merges, in_channels, strict=True):
                    mean = torch.eye(channels).repeat(1, width // channels) * channels / width
                    merge.get_parameter("conv.weight")[..., 0, 0] = mean

    @classmethod
    def from_config(cls, cfg: CfgNode, input_shape: dict[str, ShapeSpec]) -> dict[str, Any]:
        neck, widths = cfg.MODEL.NECK, [shape.channels for shape in input_shape.values()]
        if all(isinstance(shape, DetectorInput) for shape in input_shape.values()):
            host = {"channels": widths[0], "levels": len(widths), "bias": False, "hosted": True}
            return {"in_channels": widths, **host}
        if len(widths) > neck.NUM_LEVELS:
            raise InputError(
                f"MODEL.NECK.NUM_LEVELS is {neck.NUM_LEVELS}, but the backbone has {len(widths)} "
                "outputs. Raise it, or shorten the backbone's OUT_FEATURES."
            )
        return {
            "in_channels": widths,
            "channels": neck.CHANNELS,
            "levels": neck.NUM_LEVELS,
            "bias": neck.BIAS,
        }

    def merge(self, scales: Maps) -> Maps:
        """The detector's levels, from one map for each of the backbone's scales."""
        maps, x = [merge(x) for merge, x in zip(self.merges, scales, strict=True)], scales[-1]
        for extra in self.extras:
            x = extra(x)
            maps.append(x)
        return maps
