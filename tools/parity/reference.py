"""Runs the cases in MMDetection 3.3, and writes its numbers as JSON. Needs no Detectron2."""

import argparse
import gzip
import json
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from copy import deepcopy
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import Any
from unittest.mock import patch

import mmcv
import numpy as np
import torch
from torch import Tensor

from . import cases
from .cases import Case

mmcv.__version__ = "2.1.0"  # MMDetection 3.3 works with 2.2, but refuses it

_SWINS: dict[str, dict[str, Any]] = {
    "tiny": {"embed_dims": 96, "depths": [2, 2, 6, 2]},
    "small": {"embed_dims": 96, "depths": [2, 2, 18, 2]},
    "large": {
        "embed_dims": 192,
        "depths": [2, 2, 18, 2],
        "num_heads": [6, 12, 24, 48],
        "window_size": 12,
    },
}
_PACKAGED = {
    "DINO": "dino/dino-4scale_r50_8xb2-12e_coco.py",
    "DDQ": "ddq/ddq-detr-4scale_r50_8xb2-12e_coco.py",
}
# Detectors that are in MMDetection's repository, but not in its package.
_PROJECTS = {
    "AlignDETR": (
        "AlignDETR.align_detr",
        "AlignDETR/configs/align_detr-4scale_r50_8xb2-12e_coco.py",
    ),
    "CoDINO": ("CO-DETR.codetr", "CO-DETR/configs/codino/co_dino_5scale_r50_8xb2_1x_coco.py"),
}


def _published_config(detector: str, repository: Path | None) -> Any:
    import mmdet
    from mmengine import Config

    if detector in _PACKAGED:
        return Config.fromfile(Path(mmdet.__file__).parent / ".mim/configs" / _PACKAGED[detector])
    assert repository is not None
    sys.path.insert(0, str(repository))
    module, config = _PROJECTS[detector]
    import_module(f"projects.{module}")
    return Config.fromfile(repository / "projects" / config)


def configure(case: Case, repository: Path | None) -> Any:
    """The published config, with the case's sizes."""
    config = _published_config(case.detector, repository)
    model, stages = config.model, (0, 1, 2, 3)[5 - case.levels :]
    if case.backbone == "resnet50":
        model.backbone.update(out_indices=stages, init_cfg=None, frozen_stages=0)
        model.neck.in_channels = [256 << stage for stage in stages]
    else:
        model.backbone = {"type": "SwinTransformer", **_SWINS[case.backbone]}
        model.backbone.update(out_indices=stages, drop_path_rate=0.0)
        model.neck.in_channels = [model.backbone.embed_dims << stage for stage in stages]
    model.data_preprocessor.bgr_to_rgb = False
    if case.detector == "CoDINO":
        head = model.query_head
        head.transformer.encoder.update(num_layers=case.layers, with_cp=-1)
        head.transformer.decoder.num_layers, head.num_query = case.layers, case.queries
        for part in (head, model.roi_head[0].bbox_head, model.bbox_head[0]):
            part.num_classes = cases.CLASSES
        model.test_cfg[0].max_per_img = case.queries // 3
        return config
    model.neck.num_outs = model.num_feature_levels = case.levels
    model.encoder.layer_cfg.self_attn_cfg.num_levels = case.levels
    model.decoder.layer_cfg.cross_attn_cfg.num_levels = case.levels
    model.encoder.num_layers = model.decoder.num_layers = case.layers
    model.num_queries, model.bbox_head.num_classes = case.queries, cases.CLASSES
    model.test_cfg.max_per_img = case.queries // 3
    if case.detector == "AlignDETR":
        model.bbox_head.all_layers_num_gt_repeat = [2] * (case.layers - 1) + [1, 2]
    return config


def _sort_with_ties(values: Tensor, *args: Any, **options: Any) -> Any:
    rounded = values.round(decimals=11) if values.is_floating_point() else values
    return torch.sort(
        rounded, dim=args[0] if args else options.pop("dim", -1), stable=True, **options
    )


@contextmanager
def _suppression_of_float64() -> Iterator[None]:
    """MMCV's suppression takes float32 alone. Ranks in place of scores keep their order exact."""
    kernels, single = import_module("mmcv.ops.nms").ext_module, torch.tensor(np.zeros(0, "f4"))
    hard, soft = kernels.nms, kernels.softnms

    def nms(boxes: Tensor, scores: Tensor, **options: Any) -> Tensor:
        ranks = _sort_with_ties(scores, descending=True).indices.argsort()
        return hard(boxes.to(single), -ranks.to(single), **options)

    def softnms(boxes: Tensor, scores: Tensor, results: Tensor, **options: Any) -> Tensor:
        narrow = results.to(single)
        kept = soft(boxes.to(single), scores.to(single), narrow, **options)
        results.copy_(narrow)
        return kept

    # DDQ takes some of the tokens outside the image, which tie but for rounding. We take the first.
    stable = patch("torch.Tensor.sort", _sort_with_ties)
    with patch.object(kernels, "nms", nms), patch.object(kernels, "softnms", softnms), stable:
        yield


def _exact_anchors(model: Any) -> None:
    """Anchors in float64, and IoUs that tie wherever only rounding parts them, as ours do."""
    for head in (model.rpn_head, model.bbox_head[0]):
        generator = head.prior_generator
        generator.grid_priors = partial(generator.grid_priors, dtype=torch.float64)
    iou = model.rpn_head.assigner.iou_calculator
    model.rpn_head.assigner.iou_calculator = lambda *boxes: iou(*boxes).round(decimals=11)


def _save_as_a_run_does(model: Any, config: Any, path: Path) -> None:
    """With the objects that MMEngine's runner stores beside the weights."""
    from mmengine import MessageHub
    from mmengine.runner.checkpoint import get_state_dict, save_checkpoint

    hub = MessageHub.get_current_instance()
    hub.update_scalar("train/loss", 1.0)
    classes = tuple(f"thing {index}" for index in range(cases.CLASSES))
    meta = {"cfg": config.pretty_text, "dataset_meta": {"classes": classes}}
    weights = {
        name: x.float() if x.is_floating_point() else x for name, x in get_state_dict(model).items()
    }
    save_checkpoint(
        {"meta": meta, "state_dict": weights, "message_hub": hub.state_dict()}, str(path)
    )


@contextmanager
def _fixed_denoising(generator: Any) -> Iterator[None]:
    """Answer the generator's four requests for random numbers from the cases' table."""
    objects = sum(cases.OBJECTS)
    table = cases.denoising_draws(2 * generator.get_num_groups(max(cases.OBJECTS)), objects)
    relabel, label, sign, distance = table.flatten(0, 1).split([1, 1, 4, 4], dim=1)

    def rand_like(like: Tensor) -> Tensor:
        return (relabel[:, 0] if like.dim() == 1 else distance).clone()

    def randint_like(like: Tensor, *_: Any, **__: Any) -> Tensor:
        return (label[like, 0] * cases.CLASSES).long() if like.dim() == 1 else (sign >= 0.5).float()

    with patch("torch.rand_like", rand_like), patch("torch.randint_like", randint_like):
        yield


def as_inputs(model: Any, batch: list[Any]) -> dict[str, Any]:
    from mmdet.structures import DetDataSample
    from mmengine.structures import InstanceData

    samples = []
    for image, boxes, classes in batch:
        size = tuple(image.shape[1:])
        sample = DetDataSample(
            metainfo={"img_shape": size, "ori_shape": size, "scale_factor": (1, 1)}
        )
        sample.gt_instances = InstanceData(bboxes=boxes, labels=classes)
        samples.append(sample)
    return model.data_preprocessor({"inputs": [item[0] for item in batch], "data_samples": samples})


@torch.no_grad()
def _detect(model: Any, batch: list[Any]) -> list[Any]:
    found = []
    for sample in model.eval()(**as_inputs(model, batch), mode="predict"):
        instances, (height, width) = sample.pred_instances, sample.img_shape
        boxes = instances.bboxes / torch.tensor([width, height] * 2)
        found.append((boxes, instances.scores, instances.labels))
    return cases.describe_detections(found)


def run(case: Case, repository: Path | None, checkpoint: Path) -> dict[str, Any]:
    from mmdet.registry import MODELS
    from mmdet.utils import register_all_modules

    register_all_modules()
    config = configure(case, repository)
    with cases.in_float64(), _suppression_of_float64():
        model, batch = MODELS.build(deepcopy(config.model)), cases.seeded_batch(case)
        if case.detector == "CoDINO":
            _exact_anchors(model)
        shapes = {name: x.shape for name, x in model.state_dict().items() if x.is_floating_point()}
        model.load_state_dict(cases.seeded_weights(shapes), strict=False)
        numbers = {
            "shapes": shapes,
            "padded": _detect(model, batch),
            "alone": _detect(model, batch[:1]),
        }
        with torch.no_grad():
            maps = model.backbone(as_inputs(model, batch)["inputs"])
        numbers["backbone"] = [cases.sample_of(x) for x in maps]

        generator = (
            model.query_head.dn_generator if case.detector == "CoDINO" else model.dn_query_generator
        )
        on_the_cpu = patch("torch.Tensor.cuda", lambda tensor: tensor)
        with _fixed_denoising(generator), cases.fixed_permutations(), on_the_cpu:
            terms = model.train()(**as_inputs(model, batch), mode="loss")
        total, losses = model.parse_losses(terms)
        total.backward()
    numbers["losses"] = {
        name: x.item() for name, x in losses.items() if "loss" in name and name != "loss"
    }
    numbers["gradients"] = {
        name: cases.describe_gradient(weight)
        for name, weight in model.named_parameters()
        if weight.grad is not None
    }
    _save_as_a_run_does(model, config, checkpoint)
    return numbers


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("output", type=Path, help="a folder for each case's numbers and checkpoint")
    parser.add_argument("--repository", type=Path, help="a checkout of MMDetection v3.3.0")
    parser.add_argument("--cases", nargs="+", default=list(cases.CASES), choices=cases.CASES)
    args = parser.parse_args()
    args.output.mkdir(parents=True, exist_ok=True)
    for name in args.cases:
        case = cases.CASES[name]
        if case.detector in _PROJECTS and args.repository is None:
            print(f"{name}: not run, since it needs --repository")
            continue
        text = json.dumps(run(case, args.repository, args.output / f"{name}.pth"))
        (args.output / f"{name}.json.gz").write_bytes(gzip.compress(text.encode(), mtime=0))
        print(f"{name}: written")


if __name__ == "__main__":
    main()
