"""Checks of the whole model on a device, with random weights: python -m gpu.model CHECK DEVICE."""

import math
import signal
import sys
import traceback
from collections.abc import Callable, Sequence
from contextlib import suppress
from tempfile import TemporaryDirectory
from typing import Any
from unittest.mock import patch

import torch
from detectron2.config import CfgNode
from detectron2.engine import CallbackHook
from torch import Tensor

from scarf_detr.engine import Trainer
from scarf_detr.modeling.precision import has_fast_bf16
from scarf_detr.modeling.transformer import Denoiser
from scarf_detr.ops.native import has_kernel

from .subjects import batch_of, config, step_of

DETECTORS = ["DINO", "AlignDETR", "DDQ", "CoDINO", "RealTimeDETR", "DenseDetector"]


def _loss_and_gradient(cfg: CfgNode, batch: list[dict[str, Any]]) -> tuple[float, Tensor]:
    def draw(_: Any, copies: int, targets: Any) -> Tensor:  # the same on every device
        return torch.rand(copies, len(targets.classes), 10).to(targets.boxes.device)

    step = step_of(cfg)
    with patch.object(Denoiser, "draw", draw):
        loss = float(sum(step.gradients(batch).values()))
    return loss, torch.cat([x.grad.flatten().cpu() for x in step.weights if x.grad is not None])


def _compare(first: CfgNode, second: CfgNode, loss_limit: float, gradient_limit: float) -> str:
    batch = batch_of(first)
    (loss, gradient), (other_loss, other) = (_loss_and_gradient(x, batch) for x in (first, second))
    errors = abs(other_loss / loss - 1), float((other - gradient).norm() / gradient.norm())
    said = f"the loss differs by {errors[0]:.1e}, and the gradient by {errors[1]:.1e}"
    assert errors[0] <= loss_limit and errors[1] <= gradient_limit, said
    return said


def against_the_cpu(name: str, device: str) -> str:
    assert has_kernel(str(torch.empty(0, device=device).device)), "the native op is not in use"
    configs = [config(name, x) for x in ("cpu", device)]
    with torch.backends.cudnn.flags(enabled=True, allow_tf32=False), torch.no_grad():
        batch = batch_of(configs[0], is_train=False)
        found = [
            step_of(cfg).model.eval()(batch)[0]["instances"].scores.cpu()[:5] for cfg in configs
        ]
        torch.testing.assert_close(found[1], found[0], rtol=0, atol=1e-3)
        with torch.enable_grad():
            return _compare(configs[0], configs[1], 0.01, 0.1)


def bf16(name: str, device: str) -> str:
    """Rounding changes the matches of an untrained model, so only learning can be compared."""
    if device != "cpu" and not has_fast_bf16(torch.device(device)):
        return "this GPU has no bf16"
    batch, ends = batch_of(config(name, device)), []
    for precision in ("fp32", "bf16"):
        step = step_of(config(name, device, "SOLVER.PRECISION", precision))
        losses = [sum(step(batch).losses.values()) for _ in range(12)]
        assert all(map(math.isfinite, losses)) and losses[-1] < losses[0], (precision, losses)
        ends.append(f"{precision} from {losses[0]:.1f} to {losses[-1]:.1f}")
    return f"12 steps on one batch took the loss in {', and in '.join(ends)}"


def compiled(name: str, device: str) -> str:
    return _compare(config(name, device), config(name, device, "MODEL.COMPILE", True), 0.01, 0.1)


def resuming(name: str, device: str) -> str:
    """A GPU's sums are in no fixed order, so the two runs are close, and not equal."""
    losses = []
    for is_stopped in (False, True):
        with TemporaryDirectory() as folder:
            settings = ["SOLVER.MAX_ITER", 4, "SOLVER.BASE_LR", 1e-4, "DATALOADER.NUM_WORKERS", 1]
            cfg = config(name, device, *settings, "OUTPUT_DIR", folder)
            if is_stopped:
                trainer = Trainer(cfg)
                stop = CallbackHook(before_step=lambda _: signal.raise_signal(signal.SIGINT))
                trainer.register_hooks([stop])
                with suppress(SystemExit):
                    trainer.train()
            trainer = Trainer(cfg, resume=True)
            assert trainer.start_iter == is_stopped
            trainer.train()
            losses.append(trainer.metrics["total_loss"])
    said = f"the last loss is {losses[0]:.4f} unbroken, and {losses[1]:.4f} resumed"
    assert math.isclose(*losses, rel_tol=0.02), said
    return said


CHECKS: dict[str, tuple[Callable[[str, str], str], Sequence[str]]] = {
    "against_the_cpu": (against_the_cpu, DETECTORS),
    "bf16": (bf16, DETECTORS),
    "resuming": (resuming, ["DINO", "RealTimeDETR"]),
    "compiled": (compiled, ["DINO"]),
}


def main(check: str, device: str) -> int:
    (function, names), failures = CHECKS[check], 0
    for name in names:
        try:
            print(f"{name}: {function(name, device)}")
        except Exception:
            print(f"{name} FAILED: {traceback.format_exc()}")
            failures += 1
    return failures


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
