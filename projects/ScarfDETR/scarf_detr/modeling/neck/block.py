"""The Scarf Block (Sec. 3.1) and its attention (Sec. 3.2), on tokens (B, S, H, W, C)."""

import torch
from torch import Tensor, nn

from ...ops import mada
from ..layers import MLP, ray_offsets, xavier_, zero_


def side_by_side(tokens: Tensor) -> Tensor:
    """(B, S, H, W, C) to (B, H, W, 2C). As in Sec. 3.1, a lone map fills both halves."""
    return torch.cat([tokens[:, 0], tokens[:, -1]], dim=-1)


class ModalityAgnosticAttention(nn.Module):
    """Eq. 1 and 2 on two maps, and Eq. 3 on one."""

    def __init__(self, *, channels: int, heads: int, points: int, double_sampling: bool):
        super().__init__()
        self.heads, self.points, self.double_sampling = heads, points, double_sampling
        self.offsets = nn.Linear(2 * channels, heads * 4 * points * 2)
        self.logits = nn.Linear(2 * channels, heads * 4 * points)
        self.value = nn.Linear(channels, channels)
        self.output = nn.Linear(channels, channels)

        xavier_(self.value)
        for layer in (self.offsets, self.logits, self.output):
            zero_(layer)
        # Each of a head's four sets starts on its own ray, so that double sampling sees more
        # places, and from the query's pixel, where an aligned camera has the same object.
        rays = ray_offsets(4 * heads, torch.arange(points))
        with torch.no_grad():
            self.offsets.bias.copy_(rays.unflatten(0, (4, heads)).transpose(0, 1).flatten())

    def offsets_and_logits(self, tokens: Tensor, slot: int | None) -> tuple[Tensor, Tensor]:
        """Where each pixel samples, and how much each sample counts, in the shapes of ``mada``.

        Args:
            slot: the modality of a lone map, or None for a pair.
        """
        query, shape = side_by_side(tokens), (self.heads, 2, 2, self.points)
        offsets = self.offsets(query).unflatten(-1, (*shape, 2))
        logits = self.logits(query).unflatten(-1, shape)
        if slot is None or self.double_sampling:
            return offsets, logits
        return offsets.narrow(4, slot, 1), logits.narrow(4, slot, 1)

    def forward(self, tokens: Tensor, slot: int | None) -> Tensor:
        value = self.value(tokens).unflatten(-1, (self.heads, -1))
        return self.output(mada(value, *self.offsets_and_logits(tokens, slot)))


class ScarfBlock(nn.Module):
    """A pre-norm transformer block that both modalities share. It starts as the identity."""

    def __init__(
        self, *, channels: int, heads: int, points: int, double_sampling: bool, ffn_ratio: float
    ):
        super().__init__()
        self.norm1 = nn.LayerNorm(channels)
        self.attention = ModalityAgnosticAttention(
            channels=channels, heads=heads, points=points, double_sampling=double_sampling
        )
        self.norm2 = nn.LayerNorm(channels)
        self.ffn = MLP(channels, round(ffn_ratio * channels), channels, gelu=True)
        zero_(self.ffn.layers[-1])

    def forward(self, tokens: Tensor, slot: int | None) -> Tensor:
        tokens = tokens + self.attention(self.norm1(tokens), slot)
        return tokens + self.ffn(self.norm2(tokens))
