"""Copies from the host to a device that do not wait for it, as ``to`` and ``new_tensor`` would."""

from typing import Any

import torch
from torch import Tensor


def send(tensor: Tensor, device: torch.device) -> Tensor:
    """A tensor that is on a GPU already is copied as ever: the host might read it too soon."""
    return tensor.to(device, non_blocking=tensor.is_cpu)


def constant(values: Any, like: Tensor) -> Tensor:
    return send(torch.tensor(values, dtype=like.dtype), like.device)
