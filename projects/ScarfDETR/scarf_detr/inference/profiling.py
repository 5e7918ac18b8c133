"""What each of a model's three steps costs: weights, arithmetic and time."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import torch
from torch import Size as Shape
from torch import Tensor
from torch.utils.flop_counter import FlopCounterMode

from scarf_runtime.images import Size
from scarf_runtime.timing import milliseconds

from ..modeling import ScarfDETR

PARTS = ("backbone", "neck", "detector")


def _attention(query: Shape, key: Shape, value: Shape, *_: Any, **__: Any) -> int:
    return 2 * query[:-1].numel() * key[-2] * (query[-1] + value[-1])


def _grid_sample(*_: Any, out_shape: Shape, **__: Any) -> int:
    return 2 * 4 * out_shape.numel()  # as our operators count it


# Torch's counter passes over these two.
_FORMULAS = {
    torch.ops.aten._scaled_dot_product_flash_attention_for_cpu: _attention,
    torch.ops.aten.grid_sampler_2d: _grid_sample,
}


def _steps(model: ScarfDETR, images: list[Tensor]) -> Iterator[Callable[[], object]]:
    """For each of PARTS, a function that runs it on what the one before gave."""
    yield lambda: model.encode(images)
    maps, padding = model.encode(images)
    first, second = (
        [x[slot : slot + 1] for x in maps] if slot < len(images) else None for slot in (0, 1)
    )
    yield lambda: model.fuse(first, second)
    fused, padding = (
        model.fuse(first, second),
        padding._replace(image_sizes=padding.image_sizes[:1]),
    )
    yield lambda: model.detect(fused, padding, padding.image_sizes)


def _images(model: ScarfDETR, size: Size, count: int) -> list[Tensor]:
    pixels = torch.randint(256, (count, 3, *size), generator=torch.Generator().manual_seed(0))
    return list(pixels.to(model.device, torch.uint8))


def count_weights(model: ScarfDETR) -> list[int]:
    return [sum(x.numel() for x in model.get_submodule(part).parameters()) for part in PARTS]


@torch.no_grad()
def count_flops(model: ScarfDETR, size: Size, cameras: int) -> list[int]:
    """In products, convolutions, attention and sampling. A multiply-add counts as two."""
    counts = []
    for step in _steps(model, _images(model, size, cameras)):
        with FlopCounterMode(display=False, custom_mapping=_FORMULAS) as counter:
            step()
        counts.append(counter.get_total_flops())
    return counts


@torch.no_grad()
def time_parts(model: ScarfDETR, size: Size, cameras: int, seconds: float = 2) -> list[float]:
    """Each part's median in milliseconds. They run in turn, as they do in use."""

    def to_its_end(step: Callable[[], object]) -> None:
        step()
        if model.device.type == "cuda":
            torch.cuda.synchronize(model.device)

    steps = _steps(model, _images(model, size, cameras))
    return milliseconds([partial(to_its_end, step) for step in steps], seconds)
