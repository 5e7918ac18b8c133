"""MMDetection's DINO, as `python -m speed.peer TASK REPEATS installed|swapped`."""

import json
import sys
from functools import partial
from itertools import accumulate
from typing import Any

import torch
from torch import Tensor

from parity.cases import Case
from parity.reference import as_inputs, configure

from .worker import CLASSES, SIZE, Subject, inputs, measure, task_of


def _swap_kernel() -> None:
    from mmcv.ops import multi_scale_deform_attn
    from torch_ms_deform_attn import ms_deform_attn

    def sample(value: Tensor, shapes: Tensor, places: Tensor, weights: Tensor) -> Tensor:
        starts = torch.tensor([0, *accumulate(shapes.prod(1).tolist())][:-1])
        return ms_deform_attn(value.contiguous(), shapes, starts, places, weights)

    multi_scale_deform_attn.multi_scale_deformable_attn_pytorch = sample


def _subject() -> Subject:
    from mmdet.registry import MODELS
    from mmdet.utils import register_all_modules

    register_all_modules()
    config = configure(Case("DINO", "small", 5, 6, 900, [SIZE]), None).model
    config.bbox_head.num_classes, config.backbone.drop_path_rate = CLASSES, 0.2
    model: Any = MODELS.build(config)
    model.init_weights()
    images, boxes, classes = inputs()
    batch = partial(as_inputs, model, [(images[0], boxes, classes)])
    return Subject(
        model,
        lambda: model(**batch(), mode="predict"),
        lambda: model.parse_losses(model(**batch(), mode="loss"))[0],
    )


if __name__ == "__main__":
    task, repeats, kernel = sys.argv[1:]
    if kernel == "swapped":
        _swap_kernel()
    print(json.dumps(measure(task_of(_subject(), train=task == "train"), int(repeats))))
