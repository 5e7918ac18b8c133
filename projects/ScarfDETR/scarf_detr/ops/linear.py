"""Linear layers through oneDNN, on the processors where that is twice as fast as torch's choice.

Torch multiplies matrices with MKL, which leaves AVX-512 unused unless the processor is Intel's. It
convolves with oneDNN, which uses it on any.
"""

import sys
from functools import cache
from pathlib import Path

import torch
import torch.nn.functional as F
from torch import Tensor

_FEWEST_ROWS, _NARROWEST = 256, 96  # below these, a convolution's set-up costs more than it saves


@cache
def mkl_is_slow() -> bool:
    return (
        sys.platform == "linux"
        and torch.backends.mkl.is_available()
        and torch.backends.mkldnn.is_available()
        and torch.backends.cpu.get_cpu_capability() == "AVX512"
        and "AuthenticAMD" in Path("/proc/cpuinfo").read_text()
    )


def suits_convolution(x: Tensor, weight: Tensor) -> bool:
    """In bf16, torch takes oneDNN by itself."""
    return (
        x.shape[:-1].numel() >= _FEWEST_ROWS
        and min(weight.shape) >= _NARROWEST
        and x.dtype == weight.dtype == torch.float32
        and not torch.is_autocast_enabled("cpu")
    )


def linear_by_convolution(x: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """``F.linear``, with the rows as the pixels of a picture that is one pixel wide."""
    picture = x.reshape(1, -1, 1, x.shape[-1]).permute(0, 3, 1, 2)
    # A dilation changes nothing in a 1x1 kernel, but keeps torch from going back to MKL.
    result = F.conv2d(picture, weight[:, :, None, None], bias, dilation=2)
    return result.permute(0, 2, 3, 1).reshape(*x.shape[:-1], len(weight))
