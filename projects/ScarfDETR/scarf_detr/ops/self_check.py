"""Compares a device's kernels with the twin on small cases, before they are trusted."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import torch
from torch import Tensor

from . import twin

_TOLERANCE = {torch.float32: 1e-4, torch.float16: 5e-3, torch.bfloat16: 4e-2}


def _cases(dtype: torch.dtype) -> Iterator[tuple[str, list[Any]]]:
    generator = torch.Generator().manual_seed(0)

    def draw(*shape: int) -> Tensor:
        return torch.randn(shape, generator=generator, device="cpu").to(dtype)

    def within_cells(*shape: int) -> Tensor:
        """Offsets off the pixel grid's lines, on which two right slopes can differ."""
        return (draw(*shape) * 2).round() + 0.375

    points: tuple[int, ...]
    for maps in (1, 2):
        points = (2, 3, 5, 2, 2, 2, 3)
        yield "mada", [draw(2, maps, 3, 5, 2, 32), within_cells(*points, 2), draw(*points)]
    value, points = draw(2, 40, 3, 6), (2, 9, 3, 2, 4)
    shapes, ratios = torch.tensor([[4, 8], [2, 4]], device="cpu"), torch.ones(2, 2, 2, device="cpu")
    locations = (within_cells(*points, 2) + 2.5) / shapes.flip(1)[:, None].to(dtype)
    yield "ms_deform_attn", [value, locations, draw(*points), shapes, shapes.new_tensor([0, 32])]
    for size in (2, 4):
        references = ratios.new_full((2, 9, size), 0.5)
        rest = [references, ratios, shapes.flatten().tolist()]
        yield "fused_deform_attn", [value, within_cells(*points, 2), draw(*points), *rest]


def _compare(kernels: Any, device: torch.device) -> None:
    for dtype, tolerance in _TOLERANCE.items():
        for name, inputs in _cases(dtype):
            leaves = [tensor.detach().float().requires_grad_() for tensor in inputs[:3]]
            output = getattr(twin, name)(*leaves, *inputs[3:])
            upstream = output.detach().sin().to(dtype)
            expected = [output, *torch.autograd.grad(output, leaves, upstream.float())]

            moved = [item.to(device) if isinstance(item, Tensor) else item for item in inputs]
            actual = [getattr(kernels, name)(*moved)]
            # Under deterministic algorithms this backward pass is refused, and so needs no check.
            if not torch.are_deterministic_algorithms_enabled() or (
                torch.is_deterministic_algorithms_warn_only_enabled()
            ):
                actual += getattr(kernels, f"{name}_backward")(upstream.to(device), *moved)
            for ours, theirs in zip(actual, expected, strict=False):
                if not (ours.cpu() - theirs).abs().max() <= tolerance * theirs.abs().max():
                    raise RuntimeError(f"Its {name} in {dtype} disagrees with the PyTorch twin.")


def compare_with_twin(kernels: Any, name: str) -> None:
    """Raise RuntimeError if the outputs or the gradients differ."""
    device = torch.empty(0, device=name).device
    # A new thread is outside the caller's autocast, inference mode and tracing.
    with ThreadPoolExecutor(1) as pool:
        pool.submit(_compare, kernels, device).result()
