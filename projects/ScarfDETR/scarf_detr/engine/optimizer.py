"""The optimizer, and the moving average of its weights."""

from collections import defaultdict
from copy import deepcopy

import torch
from detectron2.config import CfgNode
from torch import nn

from scarf_runtime.errors import InputError

from .muon import MuonAdamW

_NORMS = (nn.LayerNorm, nn.GroupNorm, nn.modules.batchnorm._BatchNorm)


def build_optimizer(cfg: CfgNode, model: nn.Module) -> torch.optim.AdamW:
    solver = cfg.SOLVER
    groups, backbone = defaultdict(list), getattr(model, "backbone", None)
    depths: dict[str, int] = getattr(backbone, "depths", dict)() if solver.LAYER_DECAY < 1 else {}
    if solver.LAYER_DECAY < 1 and not depths:
        raise InputError("SOLVER.LAYER_DECAY is for a Hugging Face host with a ViT. Remove it.")
    for name, parameter in model.named_parameters():
        if parameter.requires_grad:
            is_norm = isinstance(model.get_submodule(name.rpartition(".")[0]), _NORMS)
            part, _, within = name.partition(".")
            groups[part, is_norm, depths.get(within, 0)].append(parameter)
    multipliers = {"backbone": solver.BACKBONE_MULTIPLIER, "neck": solver.NECK_MULTIPLIER}
    options = [
        {
            "params": parameters,
            "lr": solver.BASE_LR * multipliers.get(part, 1) * solver.LAYER_DECAY**depth,
            "weight_decay": solver.WEIGHT_DECAY_NORM if is_norm else solver.WEIGHT_DECAY,
        }
        for (part, is_norm, depth), parameters in groups.items()
    ]
    if solver.OPTIMIZER == "Muon":
        return MuonAdamW(options, fused=True)
    return torch.optim.AdamW(options, fused=True)


class MovingAverage:
    """A copy of a model whose weights follow it: closely at first, to forget the start."""

    def __init__(self, model: nn.Module, decay: float):
        self.model, self.decay = deepcopy(model).requires_grad_(False), decay
        own = self.model.state_dict()
        changing = {name for name, weight in model.named_parameters() if weight.requires_grad}
        changing |= {name for name, _ in model.named_buffers()}
        pairs = [
            (own[name], tensor)
            for name, tensor in model.state_dict().items()
            if name in changing and tensor.is_floating_point()
        ]
        self._averages, self._sources = zip(*pairs, strict=True)

    def update(self, step: int) -> None:
        decay = min(self.decay, (1 + step) / (10 + step))
        torch._foreach_lerp_(self._averages, self._sources, 1 - decay)
