"""Where the tokens of a padded batch of multi-scale maps lie, and their position codes."""

import math
from collections.abc import Sequence
from functools import cached_property, lru_cache
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from ..structures import Padding
from ..transfer import send


def sine_code(x: Tensor, channels: int, temperature: float = 10000) -> Tensor:
    """Code coordinates in [0, 1] as interleaved sines and cosines, on a new last axis."""
    periods = temperature ** (torch.arange(0, channels, 2, device=x.device) / channels)
    angles = (2 * math.pi * x)[..., None] / periods
    return torch.stack([angles.sin(), angles.cos()], dim=-1).flatten(-2)


def _grid(first: Tensor, second: Tensor) -> Tensor:
    """Join codes that broadcast to (B, H, W, C) each into (B, H * W, 2C)."""
    return torch.cat(torch.broadcast_tensors(first, second), dim=-1).flatten(1, 2)


def _is_padded(padding: Padding) -> bool:
    return any(tuple(size) != padding.padded_size for size in padding.image_sizes)


class Layout:
    """The N tokens of L levels, level after level and row by row.

    Attributes:
        shapes: each level's (height, width).
        valid_ratios: (B, L, 2), the unpadded share of each level's (width, height).
        centres: (B, N, 2) as (x, y), where the unpadded image spans [0, 1].
        padded: (B, N, 1), true on padding; None if there is none.
    """

    def __init__(self, shapes: Sequence[tuple[int, int]], padding: Padding, device: torch.device):
        self.shapes = list(shapes)
        valid = torch.stack([self._valid_size(shape, padding) for shape in shapes], dim=1)
        ratios = valid / torch.tensor([(width, height) for height, width in shapes])
        self.valid_ratios = send(ratios, device)
        self._valid = send(valid, device)
        self.centres = torch.cat(
            [_grid(x[..., None], y[..., None]) for x, y in self._coordinates(0.5)], dim=1
        )
        self.padded = (self.centres > 1).any(-1, keepdim=True) if _is_padded(padding) else None
        self._sines: dict[tuple[int, float, float], list[tuple[Tensor, Tensor]]] = {}

    @staticmethod
    def _valid_size(shape: tuple[int, int], padding: Padding) -> Tensor:
        """(B, 2) unpadded columns and rows, as a nearest-neighbour resize of the mask has them."""
        counts = []
        for axis in (1, 0):
            pixels = torch.arange(padding.padded_size[axis], dtype=torch.float32)
            sources = F.interpolate(pixels[None, None], size=shape[axis])[0]
            sides = torch.tensor([size[axis] for size in padding.image_sizes])
            counts.append((sources < sides[:, None]).sum(1))
        return torch.stack(counts, dim=1).float()

    def _coordinates(self, first: float) -> list[tuple[Tensor, Tensor]]:
        """For each level, (index + first) / unpadded length: x as (B, 1, W), y as (B, H, 1)."""
        levels = []
        for (height, width), valid in zip(self.shapes, self._valid.unbind(1), strict=True):
            x = (torch.arange(width, device=valid.device) + first) / valid[:, :1]
            y = (torch.arange(height, device=valid.device) + first) / valid[:, 1:]
            levels.append((x[:, None, :], y[:, :, None]))
        return levels

    def position_code(self, level_codes: Tensor, temperature: float, offset: float) -> Tensor:
        """(B, N, C): the sine codes of y and x, counted from 1 + offset, plus the level's code."""
        half = level_codes.shape[1] // 2
        if (key := (half, temperature, offset)) not in self._sines:
            self._sines[key] = self._make_sines(*key)
        levels = zip(self._sines[key], level_codes, strict=True)
        return torch.cat([_grid(y + own[:half], x + own[half:]) for (x, y), own in levels], dim=1)

    def _make_sines(
        self, half: int, temperature: float, offset: float
    ) -> list[tuple[Tensor, Tensor]]:
        codes, origin = [], sine_code(self._valid.new_zeros(()), half, temperature)
        shrink = self._valid / (self._valid + 1e-6)  # as MMDetection avoids dividing by 0
        levels = zip(self._coordinates(1 + offset), self._coordinates(0.5), strict=True)
        for index, (counts, (x_centre, y_centre)) in enumerate(levels):
            x_code, y_code = (
                sine_code(
                    count.clamp(max=1) * shrink[:, index, axis, None, None], half, temperature
                )
                for axis, count in enumerate(counts)
            )
            if self.padded is not None:
                # Co-DINO's convolutions see the padding. As in MMDetection's running sums, a count
                # stops there along its own axis, and is 0 in a row or column that is all padding.
                x_code = torch.where(y_centre[..., None] < 1, x_code, origin)
                y_code = torch.where(x_centre[..., None] < 1, y_code, origin)
            codes.append((x_code, y_code))
        return codes

    @cached_property
    def cells(self) -> Tensor:
        """(B, N, 4), the box that each token stands for."""
        sizes = [
            (1 / valid)[:, None].expand(-1, height * width, -1)
            for (height, width), valid in zip(self.shapes, self._valid.unbind(1), strict=True)
        ]
        return torch.cat([self.centres, torch.cat(sizes, dim=1)], dim=-1)

    @cached_property
    def anchor_logits(self) -> Tensor:
        """(B, N, 4) logits of a box on each token, twice as large at each level.

        They are +inf for a box that is unusable: too near the edge, too large, or on padding.
        """
        sizes = [
            self.centres.new_full((1, height * width, 2), 0.05 * 2**level)
            for level, (height, width) in enumerate(self.shapes)
        ]
        boxes = torch.cat([self.centres, torch.cat(sizes, dim=1).expand_as(self.centres)], dim=-1)
        unusable = ((boxes <= 0.01) | (boxes >= 0.99)).any(-1, keepdim=True)
        return boxes.logit().masked_fill(unusable, math.inf)

    def maps(self, tokens: Tensor) -> list[Tensor]:
        """(B, N, C) tokens as a (B, C, H, W) map for each level."""
        levels = tokens.split([height * width for height, width in self.shapes], dim=1)
        pairs = zip(levels, self.shapes, strict=True)
        return [level.unflatten(1, shape).permute(0, 3, 1, 2) for level, shape in pairs]


def layout_of(maps: Sequence[Tensor], padding: Padding) -> Layout:
    """The maps' layout. It is cached if there is no padding, as in a stream of equal images."""
    shapes, device = tuple((int(x.shape[2]), int(x.shape[3])) for x in maps), maps[0].device
    if _is_padded(padding) or torch.jit.is_tracing() or torch.compiler.is_compiling():
        return Layout(shapes, padding, device)
    sizes = [padding.padded_size] * len(padding.image_sizes)
    modes = torch.is_inference_mode_enabled(), torch.get_default_dtype()
    return _remembered(shapes, Padding(tuple(sizes), sizes[0]), device, modes)


@lru_cache(maxsize=4)
def _remembered(shapes: Any, padding: Padding, device: torch.device, modes: object) -> Layout:
    return Layout(shapes, padding, device)
