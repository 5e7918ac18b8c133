"""Single training steps, and waiting for the steps of another process."""

import time

import torch

from helpers import tiny_config
from scarf_detr.engine import Trainer
from scarf_detr.engine.step import Step

FROZEN_NORMS = ["MODEL.RESNETS.NORM", "FrozenBN"]  # others make one image depend on the rest


def fixed_draws(_, copies, targets):
    """Noise that depends on an object alone, and not on the batch that it is in."""
    phases = (
        targets.boxes.sum(1)[:, None] * torch.arange(1, 11) + torch.arange(copies)[:, None, None]
    )
    return (phases * 7).frac()


def step_of(model, *settings):
    cfg = tiny_config(*settings)
    return Step(cfg, model, Trainer.build_optimizer(cfg, model))


def gradients(model, batch, *settings):
    step_of(model, *settings).gradients(batch)
    return {name: weight.grad for name, weight in model.named_parameters()}


def wait_until(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.0005)
