"""Times one model at one task, in a process of its own. Both environments import this."""

import timeit
from collections.abc import Callable
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from . import peak_gigabytes

SIZE, CLASSES = (512, 640), 80


class Subject(NamedTuple):
    model: nn.Module
    detect: Callable[[], Any]
    loss: Callable[[], Tensor]


def inputs() -> tuple[Tensor, Tensor, Tensor]:
    """A pair of images, ten (x0, y0, x1, y1) boxes and their classes."""
    torch.manual_seed(0)
    corner, sides = torch.rand(2, 10, 2) * 240 + 8
    images = torch.randint(0, 256, (2, 3, *SIZE), dtype=torch.uint8)
    return images, torch.cat([corner, corner + sides], dim=1), torch.randint(0, CLASSES, (10,))


def task_of(subject: Subject, train: bool) -> Callable[[], Any]:
    """Inference from pixels to boxes, or a whole training step: loss, gradients, clip and AdamW."""
    model = subject.model.train(train)
    if not train:
        return torch.no_grad()(subject.detect)
    optimizer = torch.optim.AdamW(model.parameters(), lr=1e-4, fused=True)

    def step() -> None:
        optimizer.zero_grad()
        subject.loss().backward()
        nn.utils.clip_grad_norm_(model.parameters(), 0.1)
        optimizer.step()

    return step


def measure(task: Callable[[], Any], repeats: int) -> dict[str, float]:
    """The best time, which leaves out the warm-up, and the process's peak memory."""
    seconds = min(timeit.repeat(task, number=1, repeat=repeats))
    return {"seconds": seconds, "gigabytes": peak_gigabytes()}
