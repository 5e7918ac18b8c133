"""A ReLU between two linear layers, as one CPU kernel that skips what the ReLU turns to 0.

``relu_mlp(rows, weight1, bias1, weight2, bias2)`` never stores the hidden layer: as in fused
attention, ``relu_mlp_backward(grad, ...)`` makes each tile of it again, and returns the five
gradients.
"""

import torch
from torch import Tensor

from . import native

_FEWEST_ROWS = 768  # with fewer, laying out the weights costs more than the kernel saves


def suits_relu_mlp(x: Tensor, weight1: Tensor) -> bool:
    """Whether the kernel takes this (..., C) input, and is likely to beat torch's products."""
    return (
        "cpu" in native.KERNEL_DEVICES
        and x.element_size() == weight1.element_size() == 4
        and not torch.is_autocast_enabled("cpu")
        and x.shape[:-1].numel() >= _FEWEST_ROWS
        and x.shape[-1] % 128 == 0
        and len(weight1) % 64 == 0
        # Half of the backward pass would go to gradients that frozen weights do not take.
        and (weight1.requires_grad or not torch.is_grad_enabled())
        and torch.ops.scarf_detr.instruction_set() != "portable"
    )
