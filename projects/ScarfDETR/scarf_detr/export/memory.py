"""Rejects an export size that cannot fit in memory, before the kernel would kill the process."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor

from scarf_runtime.errors import InputError
from scarf_runtime.images import Size, describe

from ..modeling import ScarfDETR

_PROBE_SIDE = 192  # a multiple of every backbone's stride and window
_INPUT_COPY_COUNT = 4  # as floats: converted, concatenated, normalized and padded
_ALLOCATION_ERRORS = ("can't allocate memory", "Failed to allocate memory", "bad_alloc")
_HINT = "Give a smaller --size. Larger frames are resized to it."


@torch.no_grad()
def estimate_min_bytes(model: ScarfDETR, size: Size, image_count: int) -> int:
    """Return a lower bound: the input, and the largest input and output of one backbone layer."""
    layer_bytes = [0]

    def record_layer_bytes(_: Any, inputs: tuple[Any, ...], output: Any) -> None:
        tensors = {id(x): x for x in (*inputs, output) if isinstance(x, Tensor)}
        layer_bytes.append(sum(tensor.nbytes for tensor in tensors.values()))

    probe = torch.zeros(1, 3, _PROBE_SIDE, _PROBE_SIDE)
    hooks = [x.register_forward_hook(record_layer_bytes) for x in model.backbone.modules()]
    try:
        model.backbone_maps(probe)
    finally:
        for hook in hooks:
            hook.remove()
    bytes_per_pixel = (_INPUT_COPY_COUNT * probe.nbytes + max(layer_bytes)) / _PROBE_SIDE**2
    return round(bytes_per_pixel * size[0] * size[1] * image_count)


@contextmanager
def guard_memory(model: ScarfDETR, size: Size, image_count: int) -> Iterator[None]:
    """Raise InputError now if ``image_count`` images cannot fit, or when an allocation fails."""
    if hasattr(os, "sysconf") and max(size) > 1024:  # a smaller size is not worth the probe
        installed_bytes = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
        if (min_bytes := estimate_min_bytes(model, size, image_count)) > installed_bytes:
            raise InputError(
                f"An export for {describe(size)} images needs at least {min_bytes / 1e9:.0f} GB of "
                f"memory, and this computer has {installed_bytes / 1e9:.0f} GB. {_HINT}"
            )
    try:
        yield
    except Exception as error:  # neither torch nor ONNX Runtime raises MemoryError
        if isinstance(error, MemoryError) or any(x in str(error) for x in _ALLOCATION_ERRORS):
            raise InputError(
                f"The export for {describe(size)} images ran out of memory. {_HINT}"
            ) from error
        raise
