"""An encoder of convolutions, as in RT-DETR's line, which costs far less than a deformable one."""

from typing import Any

import torch
import torch.nn.functional as F
from detectron2.config import CfgNode, configurable
from torch import Tensor, nn

from ..layers import flatten_maps
from .encoder import ENCODER_REGISTRY, Encoder
from .layout import Layout


def _conv(channels: int, stride: int = 1) -> nn.Module:
    return nn.Sequential(
        nn.Conv2d(channels, channels, 3, stride, 1, bias=False),
        nn.BatchNorm2d(channels),
        nn.ReLU(inplace=True),
    )


class _Residual(nn.Module):
    def __init__(self, channels: int):
        super().__init__()
        self.conv = _conv(channels)

    def forward(self, x: Tensor) -> Tensor:
        return x + self.conv(x)


@ENCODER_REGISTRY.register()
class ConvEncoder(Encoder):
    """Adds each level to the next finer one, and then each to the next coarser one (PANet)."""

    @configurable
    def __init__(self, *, channels: int, levels: int, layers: int = 2):
        """On the way down a level gets ``layers`` convolutions, but the costly finest gets one."""
        super().__init__()
        self.top_down = nn.ModuleList(
            nn.Sequential(*(_Residual(channels) for _ in range(layers if level else 1)))
            for level in range(levels)
        )
        self.halve = nn.ModuleList(_conv(channels, stride=2) for _ in range(levels - 1))
        self.bottom_up = nn.ModuleList(_Residual(channels) for _ in range(levels - 1))

    @classmethod
    def from_config(cls, cfg: CfgNode) -> dict[str, Any]:
        return {
            "channels": cfg.MODEL.NECK.CHANNELS,
            "levels": cfg.MODEL.NECK.NUM_LEVELS,
            "layers": cfg.MODEL.TRANSFORMER.ENCODER_LAYERS,
        }

    def forward(self, maps: list[Tensor], position: Tensor | None, layout: Layout) -> Tensor:
        maps = [x.contiguous(memory_format=torch.channels_last) for x in maps]
        for level in reversed(range(len(maps))):
            if level + 1 < len(maps):
                maps[level] = maps[level] + F.interpolate(maps[level + 1], layout.shapes[level])
            maps[level] = self.top_down[level](maps[level])
        for finer, (halve, layer) in enumerate(zip(self.halve, self.bottom_up, strict=True)):
            maps[finer + 1] = layer(maps[finer + 1] + halve(maps[finer]))
        return flatten_maps(maps)
