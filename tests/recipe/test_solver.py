"""Muon, and the warmup-stable-decay schedule."""

import copy

import pytest
import torch
from torch import nn

from helpers import tiny_config
from scarf_detr.engine.muon import MuonAdamW, orthogonalize
from scarf_detr.engine.schedule import build_schedule


@pytest.mark.parametrize("shape", [(32, 96), (96, 32)])
def test_orthogonalize_approximates_the_polar_factor(shape):
    torch.manual_seed(0)
    matrices = torch.randn(2, *shape) * torch.tensor([1e-4, 1e2])[:, None, None]
    left, _, right = torch.linalg.svd(matrices, full_matrices=False)
    in_singular_basis = left.mT @ orthogonalize(matrices) @ right.mT
    diagonal = in_singular_basis.diagonal(dim1=1, dim2=2)
    assert diagonal.min() > 0.65 and diagonal.max() < 1.25
    torch.testing.assert_close(in_singular_basis, diagonal.diag_embed(), rtol=0, atol=1e-3)


def take_steps(parameters, optimizers, seeds):
    for seed in seeds:
        torch.manual_seed(seed)
        for parameter in parameters:
            parameter.grad = torch.randn(parameter.numel()).view(parameter.shape)
        for optimizer in optimizers:
            optimizer.step()


def test_muon_matches_torch_on_a_flattened_kernel_and_adamw_on_its_bias():
    torch.manual_seed(0)
    convolution, options = nn.Conv2d(32, 48, 3), {"lr": 0.01, "weight_decay": 0.1}
    initial = convolution.weight.detach().flatten(1).clone()
    matrix, bias = nn.Parameter(initial.clone()), copy.deepcopy(convolution.bias)
    references = [
        torch.optim.Muon([matrix], adjust_lr_fn="match_rms_adamw", **options),
        torch.optim.AdamW([bias], **options),
    ]
    take_steps([matrix, bias], references, range(3))
    parameters = list(convolution.parameters())
    take_steps(parameters, [MuonAdamW(parameters, **options)], range(3))
    error = (convolution.weight.flatten(1) - matrix).norm() / (matrix - initial).norm()
    assert error < 0.05  # torch's orthogonalizes in bfloat16
    torch.testing.assert_close(convolution.bias, bias)


def test_muon_resumes_exactly_from_its_state_dict():
    layer = nn.Linear(32, 32)
    optimizer = MuonAdamW(layer.parameters(), fused=True)
    take_steps(list(layer.parameters()), [optimizer], range(2))
    resumed_layer = copy.deepcopy(layer)
    resumed = MuonAdamW(resumed_layer.parameters(), fused=True)
    resumed.load_state_dict(copy.deepcopy(optimizer.state_dict()))
    take_steps(list(layer.parameters()), [optimizer], [2])
    take_steps(list(resumed_layer.parameters()), [resumed], [2])
    torch.testing.assert_close(resumed_layer.state_dict(), layer.state_dict(), rtol=0, atol=0)


def test_stable_decay_schedule_is_constant_and_then_linear():
    cfg = tiny_config(
        *("SOLVER.LR_SCHEDULER_NAME", "WarmupStableDecayLR", "SOLVER.DECAY_FRACTION", 0.2),
        *("SOLVER.MAX_ITER", 100, "SOLVER.WARMUP_ITERS", 10, "SOLVER.WARMUP_FACTOR", 0.0),
    )
    factors = list(map(build_schedule(cfg), [5, 10, 80, 90, 99]))
    assert factors == pytest.approx([0.5, 1, 1, 0.5, 0.05])
