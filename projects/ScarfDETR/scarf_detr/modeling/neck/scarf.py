"""The Scarf Neck (Sec. 3.1): at each scale, Scarf Blocks and then a convolution that merges."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import torch
from detectron2.config import CfgNode, configurable
from detectron2.layers import ShapeSpec
from torch import Tensor, nn

from scarf_runtime.errors import InputError

from .base import NECK_REGISTRY, Maps
from .block import ScarfBlock, side_by_side
from .merge import MergingNeck


def _choose_head_count(channels: int) -> int:
    """Return the largest divisor of ``channels`` that leaves a head at least 32 of them, or 1."""
    return max(count for count in range(1, max(1, channels // 32) + 1) if channels % count == 0)


@NECK_REGISTRY.register()
class ScarfNeck(MergingNeck):
    """Each scale has its own blocks, which are as wide as the backbone's map at that scale."""

    @configurable
    def __init__(
        self,
        *,
        in_channels: Sequence[int],
        heads: Sequence[int],
        channels: int = 256,
        levels: int = 5,
        bias: bool = False,
        hosted: bool = False,
        blocks: int = 2,
        skipped_scales: int = 0,
        points: int = 4,
        double_sampling: bool = True,
        ffn_ratio: float = 4.0,
    ):
        block = partial(
            ScarfBlock, points=points, double_sampling=double_sampling, ffn_ratio=ffn_ratio
        )
        groups = [
            nn.ModuleList(
                block(channels=width, heads=count)
                for _ in range(blocks if scale >= skipped_scales else 0)
            )
            for scale, (width, count) in enumerate(zip(in_channels, heads, strict=True))
        ]
        pairs = [2 * width for width in in_channels]
        super().__init__(
            in_channels=pairs, channels=channels, levels=levels, bias=bias, hosted=hosted
        )
        self.groups = nn.ModuleList(groups)

    @classmethod
    def from_config(cls, cfg: CfgNode, input_shape: dict[str, ShapeSpec]) -> dict[str, Any]:
        scarf, widths = cfg.MODEL.SCARF_NECK, [shape.channels for shape in input_shape.values()]
        heads = list(scarf.NUM_HEADS) or list(map(_choose_head_count, widths))
        if len(heads) != len(widths) or any(
            count < 1 or width % count for width, count in zip(widths, heads, strict=True)
        ):
            raise InputError(
                f"MODEL.SCARF_NECK.NUM_HEADS is {heads}. Give a divisor of each of the backbone's "
                f"widths, {widths}."
            )
        return super().from_config(cfg, input_shape) | {
            "heads": heads,
            "blocks": scarf.NUM_BLOCKS,
            "skipped_scales": scarf.SKIPPED_SCALES,
            "points": scarf.NUM_POINTS,
            "double_sampling": scarf.DOUBLE_SAMPLING,
            "ffn_ratio": scarf.FFN_RATIO,
        }

    def forward(self, first: Maps | None, second: Maps | None) -> Maps:
        present = [maps for maps in (first, second) if maps is not None]
        slot = None if len(present) == 2 else int(first is None)
        scales = []
        for scale, blocks in enumerate(self.groups):
            if not blocks:
                scales.append(torch.cat([present[0][scale], present[-1][scale]], dim=1))
                continue
            tokens = torch.stack([maps[scale].permute(0, 2, 3, 1) for maps in present], dim=1)
            for block in blocks.children():
                tokens = block(tokens, slot)
            scales.append(side_by_side(tokens).permute(0, 3, 1, 2))
        return self.merge(scales)

    def repeated_blocks(self) -> list[nn.Module]:
        return [block for blocks in self.groups for block in blocks.children()]

    def from_plain(self, weights: dict[str, Tensor]) -> dict[str, Tensor]:
        """The blocks start as the identity, and a merge's W becomes [W/2, W/2]."""
        own, weights = self.state_dict(), dict(weights)
        for name, tensor in weights.items():
            if tensor.dim() == 4 and name in own and own[name].shape[1] == 2 * tensor.shape[1]:
                weights[name] = torch.cat([tensor, tensor], dim=1) / 2
        return self.groups.state_dict(prefix="groups.") | weights
