"""Muon (Jordan et al., 2024): momentum whose update of each weight matrix is orthogonalized.

``torch.optim.Muon`` takes no convolution kernels, and computes in bfloat16, which most CPUs only
emulate.
"""

from collections import defaultdict
from typing import Any

import torch
from torch import Tensor

_MOMENTUM = 0.95
_NEWTON_SCHULZ_STEPS = 5
_NEWTON_SCHULZ_COEFFICIENTS = (3.4445, -4.7750, 2.0315)
_ADAMW_UPDATE_RMS = 0.2  # updates are scaled to this, so that AdamW's hyperparameters carry over
_MIN_MATRIX_SIDE = 32


def is_hidden_matrix(parameter: Tensor) -> bool:
    """Whether Muon suits a parameter: not a bias, norm, depthwise kernel or narrow output layer."""
    return parameter.dim() >= 2 and min(parameter.shape[:2]) >= _MIN_MATRIX_SIDE


def orthogonalize(matrices: Tensor) -> Tensor:
    """Move the singular values of (N, rows, columns) matrices close to 1, keeping their vectors."""
    is_tall = matrices.shape[1] > matrices.shape[2]
    result = matrices.mT if is_tall else matrices
    result = result / result.norm(dim=(1, 2), keepdim=True).clamp(min=1e-12)
    result = result.bfloat16() if result.is_cuda else result
    linear, cubic, quintic = _NEWTON_SCHULZ_COEFFICIENTS
    for _ in range(_NEWTON_SCHULZ_STEPS):
        gram = result @ result.mT
        polynomial = torch.baddbmm(gram, gram, gram, beta=cubic, alpha=quintic)
        result = torch.baddbmm(result, polynomial, result, beta=linear)
    return (result.mT if is_tall else result).to(matrices.dtype)


class MuonAdamW(torch.optim.AdamW):
    """Muon for hidden weight matrices and convolution kernels, and AdamW for other parameters."""

    @torch.no_grad()
    def step(self, closure: None = None) -> None:  # type: ignore[override]
        matrices = []
        for group in self.param_groups:
            own = [p for p in group["params"] if p.grad is not None and is_hidden_matrix(p)]
            if own:
                self._update_matrices(own, group)
            matrices += own
        # AdamW skips a parameter that has no gradient.
        gradients = [matrix.grad for matrix in matrices]
        for matrix in matrices:
            matrix.grad = None
        super().step()
        for matrix, gradient in zip(matrices, gradients, strict=True):
            matrix.grad = gradient

    def _update_matrices(self, parameters: list[Any], group: dict[str, Any]) -> None:
        for parameter in parameters:
            if not self.state[parameter]:
                # AdamW expects a step count in every state that it loads.
                self.state[parameter].update(
                    step=torch.zeros(()), momentum=torch.zeros_like(parameter)
                )
        gradients = [parameter.grad for parameter in parameters]
        momenta = [self.state[parameter]["momentum"] for parameter in parameters]
        torch._foreach_lerp_(momenta, gradients, 1 - _MOMENTUM)
        directions = torch._foreach_lerp(gradients, momenta, _MOMENTUM)  # Nesterov's look-ahead
        torch._foreach_mul_(parameters, 1 - group["lr"] * group["weight_decay"])

        indices_by_shape = defaultdict(list)
        for index, parameter in enumerate(parameters):
            indices_by_shape[parameter.shape].append(index)
        for shape, indices in indices_by_shape.items():
            updates = orthogonalize(torch.stack([directions[i] for i in indices]).flatten(2))
            step_size = group["lr"] * _ADAMW_UPDATE_RMS * max(updates.shape[1:]) ** 0.5
            targets = [parameters[index] for index in indices]
            torch._foreach_add_(targets, updates.reshape(-1, *shape).unbind(), alpha=-step_size)
