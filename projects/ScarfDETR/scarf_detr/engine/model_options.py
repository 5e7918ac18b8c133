"""Applies the training options that change how a model's parts run."""

import logging
from collections.abc import Sequence
from functools import partial

import torch
from torch import nn
from torch.utils.checkpoint import checkpoint

from scarf_runtime.errors import InputError, check_choice

from ..modeling import ScarfDETR

logger = logging.getLogger(__name__)

_FORMS_OF_A_BLOCK = 8


def freeze(model: nn.Module, parts: Sequence[str]) -> None:
    """Stop every module from training that has one of ``parts`` in its dotted name."""
    for part in parts:
        modules = [module for name, module in model.named_modules() if f".{part}." in f".{name}."]
        if not modules:
            raise InputError(
                f"MODEL.FREEZE names {part!r}, which is no part of the model. Name modules as in "
                "its weights, such as backbone, neck, encoder or decoder."
            )
        for module in modules:
            module.requires_grad_(False)
    if not any(weight.requires_grad for weight in model.parameters()):
        raise InputError("MODEL.FREEZE leaves nothing to train. Remove a part from it.")


def wrap_blocks(model: ScarfDETR, recompute: Sequence[str], compile_blocks: bool) -> None:
    """Recompute the blocks of some parts in the backward pass, and compile every block."""
    parts = model.repeated_blocks()
    for part in dict.fromkeys(recompute):
        check_choice("MODEL.ACTIVATION_CHECKPOINTING", part, parts)
        if not parts[part]:
            logger.warning(
                f"warning: this {part} names no repeated_blocks(), so none is recomputed."
            )
        for block in parts[part]:
            block.forward = partial(checkpoint, block.forward, use_reentrant=False)
    if compile_blocks:
        _compile([block for blocks in parts.values() for block in blocks])


def _compile(blocks: Sequence[nn.Module]) -> None:
    """Blocks of one class share their code, and so Dynamo's limit on its compiled forms.

    Past that limit they would run uncompiled, so each block gets as many as Dynamo gives to one.
    """
    config = torch._dynamo.config
    for limit in ("recompile_limit", "accumulated_recompile_limit"):
        setattr(config, limit, max(getattr(config, limit), _FORMS_OF_A_BLOCK * len(blocks)))
    for block in blocks:
        block.compile()
