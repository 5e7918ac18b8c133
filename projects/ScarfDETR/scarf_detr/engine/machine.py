"""What a machine can do: the precision to train in, and how much memory is in use or lacking."""

import math
import sys
from collections.abc import Iterator
from contextlib import contextmanager

import torch
from detectron2.config import CfgNode

from scarf_runtime.errors import InputError

from ..modeling.precision import has_fast_bf16

_OUT_OF_MEMORY = (
    "Out of memory. Raise SOLVER.ACCUMULATION_STEPS, which leaves the batch as it is; set "
    "MODEL.ACTIVATION_CHECKPOINTING to \"['backbone', 'neck', 'encoder']\"; set SOLVER.PRECISION "
    "to auto; or lower SOLVER.IMS_PER_BATCH or INPUT.MIN_SIZE_TRAIN."
)


@contextmanager
def explaining_memory() -> Iterator[None]:
    try:
        yield
    except (RuntimeError, MemoryError) as error:
        is_memory = isinstance(error, MemoryError | torch.OutOfMemoryError)
        if is_memory or "DefaultCPUAllocator" in str(error):
            raise InputError(_OUT_OF_MEMORY) from error
        raise


def peak_gigabytes(device: torch.device) -> float:
    """The most memory that this process has held on the device; NaN on a Windows CPU."""
    if device.type == "cuda":
        return torch.cuda.max_memory_reserved(device) / 1e9
    if sys.platform == "win32":
        return math.nan
    import resource

    unit = 1 if sys.platform == "darwin" else 1024
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit / 1e9


def training_dtype(cfg: CfgNode) -> torch.dtype:
    name = cfg.SOLVER.PRECISION
    if name == "fp32" and cfg.SOLVER.AMP.ENABLED:  # Detectron2's own switch
        name = "fp16" if cfg.MODEL.DEVICE.startswith("cuda") else "auto"
    if name == "auto":
        name = "bf16" if has_fast_bf16(torch.device(cfg.MODEL.DEVICE)) else "fp32"
    return {"fp32": torch.float32, "bf16": torch.bfloat16, "fp16": torch.float16}[name]
