"""Prediction with the backbone in bf16. Boxes and sampling positions need the digits of fp32."""

from functools import partial
from typing import Any

import torch
from torch import Tensor

from .meta_arch import ScarfDETR


def has_fast_bf16(device: torch.device) -> bool:
    """Emulated, as on a processor with AVX2 alone, bf16 is several times slower than fp32."""
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return device.type == "cpu" and torch.cpu._is_avx512_bf16_supported()


def _in_bf16(forward: Any, x: Tensor) -> dict[str, Tensor]:
    with torch.autocast(x.device.type, torch.bfloat16, cache_enabled=False):
        return {name: maps.float() for name, maps in forward(x).items()}


def lower_precision(model: ScarfDETR) -> None:
    """Run the model's backbone in bf16 from now on, if its device is fast in that."""
    if has_fast_bf16(model.device):
        model.backbone.forward = partial(_in_bf16, model.backbone.forward)
