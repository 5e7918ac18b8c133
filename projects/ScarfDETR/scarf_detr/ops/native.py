"""Loads the library built from csrc/, and tells torch how to trace and differentiate it."""

import os
import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import torch
from torch import Tensor
from torch.utils.flop_counter import register_flop_formula

from .building import BuildError, build, cached_library
from .self_check import compare_with_twin

_HOW_TO_BUILD = (
    "Then run `pip install --no-build-isolation --force-reinstall --no-deps .` in Scarf-DETR's "
    "source folder."
)


def _register(
    name: str, output_shape: Callable[..., Sequence[int]], differentiable: int = 3
) -> None:
    """The first ``differentiable`` arguments of an operator have gradients."""

    def fake(first: Tensor, second: Tensor, *_: Any) -> Tensor:
        return first.new_empty(output_shape(first, second))

    def fake_backward(_: Tensor, *inputs: Any) -> tuple[Tensor, ...]:
        return tuple(tensor.new_empty(tensor.shape) for tensor in inputs[:differentiable])

    def setup_context(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
        ctx.save_for_backward(*(item for item in inputs if isinstance(item, Tensor)))
        ctx.others = [item for item in inputs if not isinstance(item, Tensor)]

    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        inputs = (*ctx.saved_tensors, *ctx.others)
        gradients = getattr(torch.ops.scarf_detr, f"{name}_backward")(grad, *inputs)
        return (*gradients, *[None] * (len(inputs) - differentiable))

    torch.library.register_fake(f"scarf_detr::{name}", fake)
    torch.library.register_fake(f"scarf_detr::{name}_backward", fake_backward)
    torch.library.register_autograd(f"scarf_detr::{name}", backward, setup_context=setup_context)


def _register_flops() -> None:
    """Tell torch's FlopCounterMode what our operators cost. A multiply-add counts as two."""
    ops = torch.ops.scarf_detr

    @register_flop_formula(ops.relu_mlp)
    def mlp(rows: torch.Size, weight1: torch.Size, *_: Any, **__: Any) -> int:
        return 2 * 2 * rows[0] * weight1.numel()

    @register_flop_formula(ops.relu_mlp_backward)
    def mlp_backward(_: torch.Size, *inputs: Any, **__: Any) -> int:
        return 2 * 4 * inputs[0][0] * inputs[1].numel()

    @register_flop_formula([ops.mada, ops.ms_deform_attn, ops.fused_deform_attn])
    def sampling(value: torch.Size, points: torch.Size, *_: Any, **__: Any) -> int:
        return 2 * 4 * (points.numel() // 2) * value[-1]  # four pixels for each (x, y)


def _libraries() -> Iterator[Path]:
    """The install's, if it is named for this torch, and then the cache's."""
    release = torch.__version__.partition("+")[0].replace(".", "_")
    yield from Path(__file__).parent.glob(f"_kernels_{release}.*")
    if (cached := cached_library()).exists():
        yield cached


def _load(libraries: Iterable[Path]) -> frozenset[str]:
    """Load the first that will, and return the device types that have a kernel."""
    for library in libraries:
        with suppress(OSError):  # it is for another CUDA or C++ library
            torch.ops.load_library(library)
            break
    else:
        return frozenset()
    _register("mada", lambda value, _: (*value.shape[:4], value.shape[4] * value.shape[5]))
    for name in ("ms_deform_attn", "fused_deform_attn"):
        _register(name, lambda value, points: (*points.shape[:2], value.shape[2] * value.shape[3]))
    _register("relu_mlp", lambda rows, _: rows.shape, differentiable=5)
    _register_flops()
    return frozenset(["cpu", "meta", *["cuda"] * torch.ops.scarf_detr.has_cuda()])


def chose_the_twin() -> bool:
    return os.getenv("SCARF_DETR_TWIN") == "1"


KERNEL_DEVICES = _load([] if chose_the_twin() else _libraries())


@cache
def _build_and_load() -> str:
    """Returns why that failed, if it did."""
    global KERNEL_DEVICES
    try:
        library = build()
    except BuildError as error:
        return str(error)
    KERNEL_DEVICES = _load([library])
    return "" if KERNEL_DEVICES else f"{library} does not load; remove it"


def _lack(device: torch.device) -> str:
    """Why a device has no kernel, and what to do about it; nothing if it has one."""
    if device.type not in ("cpu", "cuda", *KERNEL_DEVICES):
        return "None is written for it."
    if not KERNEL_DEVICES and (why := _build_and_load()):
        switch = " SCARF_DETR_CUDA=0 leaves CUDA out." if torch.version.cuda else ""
        return f"To get one, install a C++ compiler and ninja: {why}.{switch}"
    if device.type not in KERNEL_DEVICES:
        from .recipe import why_no_cuda

        return (
            f"The op was built without CUDA: {why_no_cuda() or 'nvcc was lacking'}. {_HOW_TO_BUILD}"
        )
    if device.type == "cuda":  # these kernels have not yet been run on any GPU
        try:
            compare_with_twin(torch.ops.scarf_detr, str(device))
        except RuntimeError as error:
            return f"{error} Please report this, naming your GPU."
    return ""


@cache
def _is_ready(device: str) -> bool:
    if lack := _lack(torch.device(device)):
        warnings.warn(
            f"Scarf-DETR has no native kernel for {device}, so deformable attention runs in plain "
            f"PyTorch, which is several times slower. {lack}",
            stacklevel=4,
        )
    return not lack


@torch.compiler.assume_constant_result
def has_kernel(device: str) -> bool:
    """Whether the native operators run on a device, such as cuda:1. If not, that is said once."""
    # A trace is for ONNX, which takes standard operators only.
    if torch.jit.is_tracing() or chose_the_twin():
        return False
    # The comparison waits for the device, which the capture of a CUDA graph forbids.
    if device.startswith("cuda") and torch.cuda.is_current_stream_capturing():
        return "cuda" in KERNEL_DEVICES
    return _is_ready(device)
