"""Our models as they would be without our op."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from unittest.mock import patch

import torch
from torch import Tensor

from scarf_detr.ops import twin


@cache
def _tables(shapes: tuple[tuple[int, int], ...], device: torch.device) -> list[Tensor]:
    return [torch.tensor(table, device=device) for table in (shapes, twin.level_starts(shapes))]


@contextmanager
def sampling_by(peer: Callable[..., Tensor] | None) -> Iterator[None]:
    """Sample with Deformable DETR's kernel, in float32 as others do, or else ``grid_sample``."""

    def sample(maps: Sequence[Tensor], places: Tensor, weights: Tensor) -> Tensor:
        assert peer
        value = torch.cat([x.flatten(1, 2) for x in maps], dim=1)
        levels = _tables(tuple(x.shape[1:3] for x in maps), value.device)
        with torch.autocast(value.device.type, enabled=False):
            summed = peer(value.float(), *levels, places.contiguous(), weights.contiguous())
        return summed.to(value.dtype)

    with (
        patch("scarf_detr.ops.sampling.has_kernel", lambda _: False),
        patch.object(twin, "_sample", sample if peer else twin._sample),
    ):
        yield
