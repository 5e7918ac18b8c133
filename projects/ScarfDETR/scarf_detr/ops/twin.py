"""The native operators in plain PyTorch, with their signatures, for wherever there is no kernel."""

from collections.abc import Sequence
from itertools import accumulate

import torch
import torch.nn.functional as F
from torch import Tensor


def _real(tensor: Tensor, value: Tensor) -> Tensor:
    """``tensor`` in the dtype that ``value`` is accumulated in."""
    return tensor.to(torch.promote_types(value.dtype, torch.float32))


def _sample(maps: list[Tensor], locations: Tensor, weights: Tensor) -> Tensor:
    """L maps (B, H, W, M, D), locations (B, Q, M, L, K, 2) and weights to (B, Q, M * D)."""
    batch, queries, heads, levels, points = weights.shape
    if locations.shape != (maps[0].shape[0], queries, maps[0].shape[3], len(maps), points, 2):
        raise ValueError(
            f"Sampling points {tuple(locations.shape)} and weights {tuple(weights.shape)} do not "
            f"fit {len(maps)} maps like {tuple(maps[0].shape)}."
        )
    # The clamp moves far samples to just outside, where grid_sample cannot overflow.
    grids = _real(locations, maps[0]).clamp(-1, 2).transpose(1, 2).flatten(0, 1) * 2 - 1
    weights = _real(weights, maps[0]).transpose(1, 2).flatten(0, 1)
    total = weights.new_zeros(batch * heads, maps[0].shape[-1], queries)
    for level in range(levels):
        planes = _real(maps[level], maps[0]).permute(0, 3, 4, 1, 2).flatten(0, 1)
        samples = F.grid_sample(planes, grids[:, :, level], align_corners=False)
        total = total + (samples * weights[:, None, :, level]).sum(-1)
    return total.unflatten(0, (batch, heads)).permute(0, 3, 1, 2).flatten(2).to(maps[0].dtype)


def _maps(value: Tensor, shapes: list[tuple[int, int]], starts: list[int]) -> list[Tensor]:
    if sum(height * width for height, width in shapes) != value.shape[1] or min(starts) < 0:
        raise ValueError(f"Levels {shapes} at {starts} do not fit value's {value.shape[1]} tokens.")
    return [
        value.narrow(1, start, height * width).unflatten(1, (height, width))
        for (height, width), start in zip(shapes, starts, strict=True)
    ]


def level_starts(shapes: Sequence[tuple[int, int]]) -> list[int]:
    """The first token of each (height, width) map, when they are laid end to end."""
    return [0, *accumulate(height * width for height, width in shapes)][:-1]


def _softmax(logits: Tensor, value: Tensor) -> Tensor:
    return _real(logits, value).flatten(-2).softmax(-1).view(logits.shape)


def ms_deform_attn(
    value: Tensor,
    locations: Tensor,
    weights: Tensor,
    spatial_shapes: Tensor,
    level_start_index: Tensor,
) -> Tensor:
    maps = _maps(value, spatial_shapes.tolist(), level_start_index.tolist())
    return _sample(maps, locations, weights)


def fused_deform_attn(
    value: Tensor,
    offsets: Tensor,
    logits: Tensor,
    references: Tensor,
    valid_ratios: Tensor,
    sides: list[int],
) -> Tensor:
    shapes = list(zip(sides[::2], sides[1::2], strict=True))
    starts = level_starts(shapes)
    offsets = _real(offsets, value)
    references = _real(references, value)[:, :, None, None, None]
    ratios = _real(valid_ratios, value)[:, None, None, :, None]
    if references.shape[-1] == 4:
        steps = offsets * references[..., 2:] * ratios / (2 * offsets.shape[-2])
    else:
        steps = offsets / offsets.new_tensor([(w, h) for h, w in shapes])[:, None]
    locations = references[..., :2] * ratios + steps
    return _sample(_maps(value, shapes, starts), locations, _softmax(logits, value))


def mada(value: Tensor, offsets: Tensor, logits: Tensor) -> Tensor:
    _, count, height, width, _, _ = value.shape
    if offsets.shape[1:3] != (height, width) or offsets.shape[4:6] not in [(2, 2), (count, 2)]:
        raise ValueError(f"Offsets {tuple(offsets.shape)} do not fit value {tuple(value.shape)}.")
    offsets = _real(offsets, value)
    columns, rows = (torch.arange(side, device=value.device) for side in (width, height))
    centres = torch.stack(torch.meshgrid(columns, rows, indexing="xy"), dim=-1) + 0.5
    locations = (centres[:, :, None, None, None, None] + offsets) / offsets.new_tensor(
        [width, height]
    )
    if count == 1:  # one update from one map, which takes every sample
        locations = locations.flatten(4, 6)[:, :, :, :, None, None]
        logits = logits.flatten(4, 6)[:, :, :, :, None, None]
    locations, weights = locations.flatten(1, 2), _softmax(logits, value).flatten(1, 2)
    maps = list(value.unbind(1))
    updates = [_sample(maps, locations[:, :, :, s], weights[:, :, :, s]) for s in range(count)]
    return torch.stack(updates, dim=1).unflatten(2, (height, width))
