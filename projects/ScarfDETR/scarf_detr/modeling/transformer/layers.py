"""The post-norm encoder and decoder layers of Deformable DETR (Zhu et al., 2021)."""

import torch
import torch.nn.functional as F
from detectron2.config import CfgNode
from torch import Tensor, nn

from scarf_runtime.errors import InputError

from ...ops import fused_deform_attn
from ..layers import MLP, ray_offsets, xavier_, zero_
from .layout import Layout


def layer_sizes(cfg: CfgNode) -> dict[str, int]:
    """The arguments of an encoder or decoder layer."""
    options, channels = cfg.MODEL.TRANSFORMER, cfg.MODEL.NECK.CHANNELS
    if channels % options.NUM_HEADS:
        raise InputError(
            f"MODEL.TRANSFORMER.NUM_HEADS is {options.NUM_HEADS}. Give a divisor of "
            f"MODEL.NECK.CHANNELS, {channels}."
        )
    return {
        "channels": channels,
        "heads": options.NUM_HEADS,
        "levels": cfg.MODEL.NECK.NUM_LEVELS,
        "points": options.NUM_POINTS,
        "ffn_channels": options.FFN_CHANNELS,
    }


class DeformableAttention(nn.Module):
    def __init__(self, channels: int, heads: int, levels: int, points: int):
        super().__init__()
        self.samples = (heads, levels, points)
        self.offsets = nn.Linear(channels, heads * levels * points * 2)
        self.logits = nn.Linear(channels, heads * levels * points)
        self.value = nn.Linear(channels, channels)
        self.output = nn.Linear(channels, channels)

        xavier_(self.value)
        xavier_(self.output)
        zero_(self.offsets)
        zero_(self.logits)
        rays = ray_offsets(heads, torch.arange(1, points + 1))
        with torch.no_grad():
            self.offsets.bias.copy_(rays[:, None].expand(-1, levels, -1, -1).flatten())

    def sample(self, query: Tensor, references: Tensor, tokens: Tensor, layout: Layout) -> Tensor:
        """For each query, the weighted sum of the values around its reference point or box."""
        value = self.value(tokens)
        if layout.padded is not None:
            value = value.masked_fill(layout.padded, 0)
        return fused_deform_attn(
            value.unflatten(-1, (self.samples[0], -1)),
            layout.shapes,
            references,
            layout.valid_ratios,
            self.offsets(query).unflatten(-1, (*self.samples, 2)),
            self.logits(query).unflatten(-1, self.samples),
        )

    def forward(self, query: Tensor, references: Tensor, tokens: Tensor, layout: Layout) -> Tensor:
        return self.output(self.sample(query, references, tokens, layout))


class SelfAttention(nn.Module):
    def __init__(self, channels: int, heads: int):
        super().__init__()
        self.heads = heads
        self.qkv = nn.Linear(channels, 3 * channels)
        self.output = nn.Linear(channels, channels)
        xavier_(self.qkv)
        xavier_(self.output)

    def forward(self, x: Tensor, position: Tensor, attn_mask: Tensor | None) -> Tensor:
        """Query i may read query j where ``attn_mask[..., i, j]`` is true."""
        query, key, _ = self.qkv(x + position).chunk(3, dim=-1)
        value = self.qkv(x).chunk(3, dim=-1)[2]  # values carry no position
        query, key, value = (
            part.unflatten(-1, (self.heads, -1)).transpose(1, 2) for part in (query, key, value)
        )
        x = F.scaled_dot_product_attention(query, key, value, attn_mask)
        return self.output(x.transpose(1, 2).flatten(2))


def xavier_mlp(*widths: int) -> MLP:
    mlp = MLP(*widths)
    for parameter in mlp.parameters():
        if parameter.dim() > 1:
            nn.init.xavier_uniform_(parameter)
    return mlp


class EncoderLayer(nn.Module):
    def __init__(self, channels: int, heads: int, levels: int, points: int, ffn_channels: int):
        super().__init__()
        self.attention = DeformableAttention(channels, heads, levels, points)
        self.norm1 = nn.LayerNorm(channels)
        self.ffn = xavier_mlp(channels, ffn_channels, channels)
        self.norm2 = nn.LayerNorm(channels)

    def forward(self, x: Tensor, position: Tensor, layout: Layout) -> Tensor:
        return self.update(x, self.attention(x + position, layout.centres, x, layout))

    def update(self, x: Tensor, attended: Tensor) -> Tensor:
        """The part of the layer that treats each token by itself."""
        x = self.norm1(x + attended)
        return self.norm2(x + self.ffn(x))


class DecoderLayer(nn.Module):
    def __init__(self, channels: int, heads: int, levels: int, points: int, ffn_channels: int):
        super().__init__()
        self.self_attention = SelfAttention(channels, heads)
        self.norm1 = nn.LayerNorm(channels)
        self.attention = DeformableAttention(channels, heads, levels, points)
        self.norm2 = nn.LayerNorm(channels)
        self.ffn = xavier_mlp(channels, ffn_channels, channels)
        self.norm3 = nn.LayerNorm(channels)

    def forward(
        self,
        x: Tensor,
        position: Tensor,
        boxes: Tensor,
        attn_mask: Tensor | None,
        tokens: Tensor,
        layout: Layout,
    ) -> Tensor:
        x = self.norm1(x + self.self_attention(x, position, attn_mask))
        x = self.norm2(x + self.attention(x + position, boxes, tokens, layout))
        return self.norm3(x + self.ffn(x))
