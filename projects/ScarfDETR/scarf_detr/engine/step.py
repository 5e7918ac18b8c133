"""One optimiser step: mixed precision, accumulation, clipping, and skipping what is not finite."""

import math
from collections.abc import Iterable
from contextlib import nullcontext
from typing import Any, NamedTuple

import torch
from detectron2.config import CfgNode
from detectron2.utils import comm
from torch import Tensor, nn
from torch.nn.parallel import DistributedDataParallel

from ..data.loaders import Batch
from ..modeling.losses import mean_over_ranks, normaliser
from ..modeling.transfer import send
from .machine import training_dtype


class Outcome(NamedTuple):
    """What a step gave, which is the same on every rank."""

    losses: dict[str, float]
    gradient_norm: float
    applied: bool
    bad: bool  # not finite, and not merely fp16's loss scale finding its level


def _copy(targets: list[Tensor], sources: list[Tensor]) -> None:
    """On a GPU, tensors of one type are copied by one kernel."""
    for dtype in {x.dtype for x in targets}:
        into, given = ([x for x in tensors if x.dtype == dtype] for tensors in (targets, sources))
        torch._foreach_copy_(into, given)


def _count_objects(sample: dict[str, Any]) -> int:
    """Count a sample's training targets. A split pair has those of both cameras."""
    if "camera_targets" in sample:
        return sum(len(targets["instances"]) for targets in sample["camera_targets"].values())
    return len(sample["instances"]) * (1 + sample.get("split", 0))


class Step:
    def __init__(self, cfg: CfgNode, model: nn.Module, optimizer: torch.optim.Optimizer):
        self.device, self.dtype = torch.device(cfg.MODEL.DEVICE), training_dtype(cfg)
        self.passes, self.max_norm = cfg.SOLVER.ACCUMULATION_STEPS, cfg.SOLVER.MAX_GRAD_NORM
        self.optimizer = optimizer
        self.scaler = torch.amp.GradScaler(self.device.type, enabled=self.dtype == torch.float16)
        self.weights = [weight for weight in model.parameters() if weight.requires_grad]

        model.train()
        norms = [m for m in model.modules() if isinstance(m, nn.modules.batchnorm._BatchNorm)]
        for norm in norms:  # a frozen layer keeps its statistics too
            norm.train(any(weight.requires_grad for weight in norm.parameters()))
        self.statistics = [buffer for norm in norms if norm.training for buffer in norm.buffers()]
        self._statistics_before = [buffer.clone() for buffer in self.statistics]

        self.model = model
        if comm.get_world_size() > 1:
            devices = [torch.cuda.current_device()] if self.device.type == "cuda" else None
            self.model = DistributedDataParallel(model, devices, broadcast_buffers=False)

    def gradients(self, batch: Batch) -> dict[str, Tensor]:
        """Leave the batch's gradient, times the loss scale, in the weights; return its losses."""
        size = len(batch) // self.passes
        pieces = [batch[start : start + size] for start in range(0, len(batch), size)]
        totals: dict[str, Tensor] = {}
        self.optimizer.zero_grad()
        for piece, share in zip(pieces, self._shares(pieces), strict=True):
            defer = isinstance(self.model, DistributedDataParallel) and piece is not pieces[-1]
            with self.model.no_sync() if defer else nullcontext():  # type: ignore[operator]
                with torch.autocast(self.device.type, self.dtype, self.dtype != torch.float32):
                    losses = self.model(piece)
                terms = torch.stack(list(losses.values())) * share
                self.scaler.scale(terms.sum()).backward()
            for name, term in zip(losses, terms.detach(), strict=True):
                totals[name] = totals[name] + term if name in totals else term
        return totals

    def _shares(self, pieces: list[Batch]) -> Iterable[Tensor | float]:
        """Losses are means over objects, so each pass counts by its share of the batch's."""
        if len(pieces) == 1:
            return [1.0]
        counts = [sum(map(_count_objects, piece)) for piece in pieces]
        objects = normaliser(send(torch.tensor([*counts, sum(counts)]).float(), self.device))
        return objects[:-1] / objects[-1]

    def __call__(self, batch: Batch) -> Outcome:
        _copy(self._statistics_before, self.statistics)
        losses = self.gradients(batch)
        self.scaler.unscale_(self.optimizer)
        norm = nn.utils.clip_grad_norm_(self.weights, self.max_norm or math.inf, foreach=True)
        *terms, gradient_norm = mean_over_ranks(torch.stack([*losses.values(), norm])).tolist()

        finite_loss = math.isfinite(sum(terms))
        applied = finite_loss and math.isfinite(gradient_norm)
        rescaling = not applied and finite_loss and self.scaler.get_scale() > 1
        if applied:
            self.scaler.step(self.optimizer)
            self._share_statistics()
        else:
            _copy(self.statistics, self._statistics_before)
        self.scaler.update()
        named = dict(zip(losses, terms, strict=True))
        return Outcome(named, gradient_norm, applied, bad=not applied and not rescaling)

    def _share_statistics(self) -> None:
        """Keep the ranks' batch norms alike, so that all hold the model that is saved."""
        running = [buffer for buffer in self.statistics if buffer.is_floating_point()]
        if running and comm.get_world_size() > 1:
            means = mean_over_ranks(torch.cat(running)).split(list(map(len, running)))
            torch._foreach_copy_(running, means)

    def state_dict(self) -> dict[str, Any]:
        return {"optimizer": self.optimizer.state_dict(), "grad_scaler": self.scaler.state_dict()}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        """Restore the moments, by the order of the weights. Rates come from today's config."""
        saved = state["optimizer"]
        self.optimizer.load_state_dict(self.optimizer.state_dict() | {"state": saved["state"]})
        if state["grad_scaler"]:
            self.scaler.load_state_dict(state["grad_scaler"])
