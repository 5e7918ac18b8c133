"""A GPU for machines that have none. It computes on the CPU, and tags the storages that it holds.

It raises where CUDA would refuse tensors of two devices, and counts where the host would wait. It
sees what Python calls, and so nothing within an operator, or in a backward pass.
"""

import traceback
from collections import Counter
from contextlib import ExitStack
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import patch

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves

GPU = torch.device("cuda:0")
# Their results, or the shapes of their results, are read by the host.
WAITING = set(
    """item tolist __bool__ __int__ __float__ __index__ __format__ __repr__ __contains__ equal
    allclose is_nonzero nonzero argwhere masked_select unique unique_consecutive bincount one_hot
    repeat_interleave nms""".split()  # noqa: SIM905
)
MIXING = {"expand_as", "view_as", "reshape_as", "_has_compatible_shallow_copy_type"}
INDEXING = {"__getitem__", "__setitem__", "index_put", "index_put_"}


def on_gpu(tensor):
    return getattr(tensor.untyped_storage(), "on_gpu", False)


def tag(tensor):
    tensor.untyped_storage().on_gpu = True
    return tensor


def tensors_in(tree):
    return [x for x in tree_leaves(tree) if isinstance(x, Tensor)]


class SimulatedGpu(TorchFunctionMode):
    """``waits`` are counted by the line of our source, and ``pinned`` tensors in all."""

    def __init__(self):
        super().__init__()
        self.waits, self.pinned, self._patches = Counter(), 0, ExitStack()

    def __enter__(self):
        empty_like, group = torch.empty_like, torch._C._group_tensors_by_device_and_dtype

        def pinning(*args, pin_memory=False, **kwargs):  # in any thread, as a mode is not
            self.pinned += pin_memory
            return empty_like(*args, **kwargs)

        def grouping(lists, *args):  # for optimisers and clipping
            device = lists[0][0].device
            return {(device, dtype): x for (_, dtype), x in group(lists, *args).items()}

        for name, stand_in in {
            "torch.empty_like": pinning,
            "torch._C._group_tensors_by_device_and_dtype": grouping,
            "scarf_detr.ops.sampling.has_kernel": lambda _: True,
            "torch.accelerator.is_available": lambda: True,
            "torch.accelerator.current_accelerator": lambda **_: torch.device("cuda"),
            "torch.accelerator.current_stream": lambda: SimpleNamespace(is_capturing=lambda: False),
            "torch.cuda.max_memory_reserved": lambda _: 0,
            "torch.cuda.synchronize": lambda *_: self._wait(),
        }.items():
            self._patches.enter_context(patch(name, stand_in))
        return super().__enter__()

    def __exit__(self, *error):
        self._patches.close()
        return super().__exit__(*error)

    def _wait(self):
        frames = [x for x in traceback.extract_stack() if "/scarf_detr/" in x.filename]
        self.waits[f"{Path(frames[-1].filename).name}:{frames[-1].lineno}" if frames else ""] += 1

    def __torch_function__(self, func, types, args=(), kwargs=None):
        kwargs, name = dict(kwargs or {}), func.__name__.removesuffix(".default")
        if name == "__get__" and on_gpu(args[0]):
            about = {"device": GPU, "is_cuda": True, "is_cpu": False}
            if (attribute := func.__self__.__name__) in about:
                return about[attribute]
        if name in ("to", "cpu", "cuda", "type_as"):
            return self._move(name, *args, **kwargs)
        if name == "_parse_to":
            return func(*args, **kwargs)
        tensors, device = tensors_in([args, kwargs]), kwargs.get("device")
        uses_gpu = any(map(on_gpu, tensors))
        is_for_gpu = uses_gpu if device is None else torch.device(device).type == "cuda"
        if is_for_gpu and device is not None:
            kwargs["device"] = "cpu"
        if name in ("tensor", "as_tensor", "new_tensor") and is_for_gpu:
            if not any(map(on_gpu, tensors_in(args[name == "new_tensor" :]))):
                self._wait()
                return tag(func(*args, **kwargs).clone())
        elif name == "copy_":
            if on_gpu(args[0]) != on_gpu(args[1]) and not kwargs.get("non_blocking"):
                self._wait()
            return func(*args, **kwargs)
        elif uses_gpu:
            self._check(name, args, kwargs, tensors)
        result = func(*args, **kwargs)
        for tensor in tensors_in(result) if is_for_gpu else []:
            tag(tensor)
        return result

    def _check(self, name, args, kwargs, tensors):
        if name in ("numpy", "__array__"):
            raise TypeError("A tensor on the GPU cannot become a NumPy array.")
        if name in WAITING or (name == "where" and len(args) == 1):
            self._wait()
        if name in INDEXING and on_gpu(args[0]):
            parts = args[1] if isinstance(args[1], tuple) else [args[1]]
            indices = [x for x in parts if isinstance(x, Tensor | list)]
            # A mask has its length read, and a host's index or value is copied.
            is_copied = [isinstance(x, list) or not on_gpu(x) for x in indices]
            is_copied += [not isinstance(x, Tensor) for x in args[2:3] if indices]
            if any(is_copied) or any(x.dtype == torch.bool or not x.dim() for x in indices):
                self._wait()
            tensors = tensors_in(args[2:])
        if (
            name not in MIXING
            and name != "__set__"
            and any(x.dim() and not on_gpu(x) for x in tensors)
        ):
            raise RuntimeError(f"{name} got tensors on two devices, {GPU} and cpu.")

    def _move(self, name, tensor, *args, **kwargs):
        if name in ("cpu", "cuda"):
            args = (name,)
        if args and isinstance(like := args[0], Tensor):
            args = (GPU if on_gpu(like) else "cpu", like.dtype, *args[1:])
        copy = kwargs.pop("copy", False)
        device, dtype, non_blocking, layout = torch._C._nn._parse_to(*args, **kwargs)
        to_gpu = on_gpu(tensor) if device is None else device.type == "cuda"
        moves = to_gpu != on_gpu(tensor)
        if moves and not (non_blocking and to_gpu):
            self._wait()
        options = {"copy": copy or moves, "memory_format": layout or torch.preserve_format}
        result = tensor.to(dtype or tensor.dtype, **options)
        return tag(result) if to_gpu else result
