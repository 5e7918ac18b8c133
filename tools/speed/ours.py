"""Scarf-DINO, as `python -m speed.ours TASK REPEATS`."""

import json
import sys
import timeit
from collections.abc import Callable
from functools import partial
from typing import Any
from unittest.mock import patch

import torch
from detectron2.modeling import build_model
from detectron2.structures import Boxes, Instances

from scarf_detr.config import load_config
from scarf_detr.modeling import cpu, optimise_for_cpu
from scarf_detr.ops.linear import linear_by_convolution

from .worker import SIZE, Subject, inputs, measure, task_of


def _subject(cameras: int) -> Subject:
    settings = ["MODEL.BACKBONE.WEIGHTS", "", "MODEL.DEVICE", "cpu"]
    model = optimise_for_cpu(build_model(load_config("detectors/scarf_dino_swin_s.yaml", settings)))
    images, boxes, classes = inputs()
    sample = {
        "images": dict(zip(model.modalities[:cameras], images, strict=False)),
        "instances": Instances(SIZE, gt_boxes=Boxes(boxes), gt_classes=classes),
    }
    run = partial(model, [sample])
    return Subject(model, run, lambda: torch.stack(list(run().values())).sum())


def _floor(task: Callable[[], Any]) -> float:
    """The seconds that its matrix products, all dense, take at the libraries' best rate."""
    plain = patch.object(cpu, "_applies", lambda *_: False)  # the CPU forms hide or repeat some
    with plain, torch.profiler.profile(with_flops=True) as profile:
        task()
    flops = sum(event.flops for event in profile.key_averages() if event.key.endswith("mm"))
    ways = [partial(f, *torch.randn(2, 2048, 2048)) for f in (torch.mm, linear_by_convolution)]
    fastest = min(min(timeit.repeat(way, number=1, repeat=10)) for way in ways)
    return flops * fastest / (2 * 2048**3)


if __name__ == "__main__":
    name, repeats = sys.argv[1:]
    task = task_of(_subject(1 + (name == "pair")), train=name == "train")
    print(json.dumps(measure(task, int(repeats)) | {"floor": _floor(task)}))
