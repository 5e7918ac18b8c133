"""The public operators. Each runs on the native kernel if the device has one, else on the twin.

All three sample bilinearly and read 0 outside the map. They accumulate in float32 (float64 for
float64 values) and return the dtype of ``value``, with or without autocast.
"""

from collections.abc import Sequence

import torch
from torch import Tensor

from . import twin
from .native import has_kernel


def mada(value: Tensor, offsets: Tensor, logits: Tensor) -> Tensor:
    """Modality-agnostic deformable attention: the bracketed term of Eq. 1-3.

    With two maps, each updated modality takes a softmax over its 2K samples (Eq. 1, 2). With one,
    the softmax is over all 4K, every one taken from that map (Eq. 3). The updated-modality axis
    may then have size 1, which leaves 2K samples (Table 7).

    Args:
        value: (B, S, H, W, M, D), S = 1 or 2 maps and M heads of width D.
        offsets: (B, H, W, M, 2, 2, K, 2) as (x, y), in pixels from the query's own pixel. The two
            axes of size 2 are the updated modality and the sampled one.
        logits: (B, H, W, M, 2, 2, K).

    Returns:
        (B, S, H, W, M * D).
    """
    op = torch.ops.scarf_detr if has_kernel(str(value.device)) else twin
    return op.mada(value, offsets, logits)


def ms_deform_attn(
    value: Tensor,
    spatial_shapes: Tensor,
    level_start_index: Tensor,
    sampling_locations: Tensor,
    attention_weights: Tensor,
) -> Tensor:
    """Multi-scale deformable attention, with the shapes and meaning of Deformable DETR's.

    Args:
        value: (B, N, M, D), the tokens of L maps, each row by row.
        spatial_shapes: (L, 2) integers, (height, width).
        level_start_index: (L,) integers, each map's first token.
        sampling_locations: (B, Q, M, L, K, 2) as (x, y). A map spans [0, 1], so column j is
            centred at (j + 0.5) / width.
        attention_weights: (B, Q, M, L, K), normalised by the caller.

    Returns:
        (B, Q, M * D).
    """
    op = torch.ops.scarf_detr if has_kernel(str(value.device)) else twin
    return op.ms_deform_attn(
        value, sampling_locations, attention_weights, spatial_shapes, level_start_index
    )


def fused_deform_attn(
    value: Tensor,
    shapes: Sequence[tuple[int, int]],
    references: Tensor,
    valid_ratios: Tensor,
    offsets: Tensor,
    logits: Tensor,
) -> Tensor:
    """:func:`ms_deform_attn` straight from a layer's projections, storing no locations or weights.

    Args:
        value: (B, N, M, D), the tokens of L <= 16 maps, each row by row.
        shapes: each map's (height, width).
        references: (B, Q, 2) points or (B, Q, 4) boxes (cx, cy, w, h), where the unpadded image
            spans [0, 1]. They take no gradient, and must not ask for one.
        valid_ratios: (B, L, 2), the unpadded share of each map's (width, height).
        offsets: (B, Q, M, L, K, 2) as (x, y): from a point, in the level's pixels; from a box's
            centre, in units of its size / 2K.
        logits: (B, Q, M, L, K), normalised by a softmax over L * K.

    Returns:
        (B, Q, M * D).
    """
    if torch.is_grad_enabled() and (references.requires_grad or valid_ratios.requires_grad):
        raise ValueError(
            "fused_deform_attn has no gradient for references or valid_ratios. "
            "Detach them, or call ms_deform_attn."
        )
    op = torch.ops.scarf_detr if has_kernel(str(value.device)) else twin
    sides = [side for shape in shapes for side in shape]
    return op.fused_deform_attn(value, offsets, logits, references, valid_ratios, sides)
