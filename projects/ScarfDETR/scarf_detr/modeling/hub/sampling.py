"""Puts our op in place of a host's ``grid_sample`` loops."""

from inspect import signature
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ...ops import ms_deform_attn
from ...ops.twin import level_starts
from ..transfer import send

_SAMPLER_TAKES = """value value_spatial_shapes value_spatial_shapes_list level_start_index
    sampling_locations attention_weights im2col_step"""
_D_FINE_TAKES = (
    "value value_spatial_shapes sampling_locations attention_weights num_points_list method"
)


class _Sampler(nn.Module):
    """Our op, with the signature of Deformable DETR's and RT-DETR's sampling module."""

    def forward(
        self,
        value: Tensor,
        shapes: Tensor,
        _: Any,
        starts: Tensor,
        places: Tensor,
        weights: Tensor,
        *__: Any,
    ) -> Tensor:
        return ms_deform_attn(value, shapes, starts, places, weights)


def _d_fine_sampler(
    value: Tensor,
    shapes: list[tuple[int, int]],
    places: Tensor,
    weights: Tensor,
    points: list[int],
    _: str,
) -> Tensor:
    """D-FINE's levels differ in their numbers of points, so the fewer are padded with weight 0."""

    def by_level(samples: Tensor) -> Tensor:
        levels = zip(samples.split(points, dim=3), points, strict=True)
        spare = [0, 0] * (samples.dim() - 4)
        return torch.stack([F.pad(x, [*spare, 0, max(points) - own]) for x, own in levels], dim=3)

    starts = level_starts(shapes)
    sizes, firsts = (send(torch.tensor(table), value.device) for table in (shapes, starts))
    return ms_deform_attn(value, sizes, firsts, by_level(places), by_level(weights))


def _takes(function: Any, parameters: str) -> bool:
    return callable(function) and list(signature(function).parameters) == parameters.split()


def use_our_op(host: nn.Module) -> None:
    """A sampler that is not just as we know it stays, which costs only time."""
    for module in list(host.modules()):
        if _takes(getattr(getattr(module, "attn", None), "forward", None), _SAMPLER_TAKES):
            module.attn = _Sampler()
        is_bilinear = getattr(module, "decoder_method", None) == "default"
        if is_bilinear and _takes(getattr(module, "ms_deformable_attn_core", None), _D_FINE_TAKES):
            vars(module)["ms_deformable_attn_core"] = _d_fine_sampler
