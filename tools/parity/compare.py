"""Runs the cases here, and compares with the numbers that parity.reference wrote."""

import argparse
import gzip
import json
import re
import sys
from pathlib import Path
from typing import Any
from unittest.mock import patch

import numpy as np
import torch
from detectron2.structures import Boxes, Instances
from scipy.optimize import linear_sum_assignment

from scarf_detr.checkpoint import restore
from scarf_detr.checkpoint.mmdetection import convert_mmdetection
from scarf_detr.config import load_config
from scarf_detr.modeling import ScarfDETR, optimise_for_cpu

from . import cases
from .cases import Case

TOLERANCE = 1e-4
CONFIGS = {"DINO": "dino", "AlignDETR": "align", "DDQ": "ddq", "CoDINO": "co_dino"}
_TERMS = {"cls": "class", "bbox": "l1", "iou": "giou"}
_CO_DINO_HEADS = {
    "loss_rpn_cls": "loss_rpn_class",
    "loss_rpn_bbox": "loss_rpn_l1",
    "loss_cls0": "loss_roi_class",
    "loss_bbox0": "loss_roi_giou",
    "loss_cls1": "loss_atss_class",
    "loss_bbox1": "loss_atss_giou",
    "loss_centerness1": "loss_atss_centreness",
}


def read_reference(name: str, folder: Path) -> dict[str, Any]:
    return json.loads(gzip.decompress((folder / f"{name}.json.gz").read_bytes()))


def build(case: Case, checkpoint: Path) -> ScarfDETR:
    """As MODEL.WEIGHTS would: all but the detector's kind follows from MMDetection's file."""
    cfg = load_config(f"detectors/scarf_{CONFIGS[case.detector]}_swin_s.yaml")
    model = cfg.MODEL
    model.DEVICE, model.WEIGHTS, model.SCARF_SWIN.DROP_PATH_RATE = "cpu", str(checkpoint), 0.0
    model.BACKBONE.FREEZE_AT = int(case.backbone == "resnet50")
    model.SCARF_NECK.NUM_BLOCKS, model.SCARF_NECK.FFN_RATIO = 1, 0.25  # the identity at any size
    model.DETECTOR.NUM_QUERIES, cfg.TEST.DETECTIONS_PER_IMAGE = case.queries, case.queries // 3
    return optimise_for_cpu(restore(cfg)[0])


def _error(ours: Any, theirs: Any) -> float:
    """The largest difference, relative where a value is above 1."""
    ours, theirs = np.array(ours), np.array(theirs)
    assert ours.shape == theirs.shape
    return float((np.abs(ours - theirs) / np.abs(theirs).clip(min=1)).max())


@torch.no_grad()
def _detection_error(model: ScarfDETR, samples: list[Any], reference: list[Any]) -> float:
    outputs = model.eval()([sample | {"height": 1, "width": 1} for sample in samples])
    found = (output["instances"] for output in outputs)
    rows = cases.describe_detections((x.pred_boxes.tensor, x.scores, x.pred_classes) for x in found)
    errors = []
    for ours, theirs in zip(map(np.array, rows), map(np.array, reference), strict=True):
        # Rounding can swap two detections of nearly one score, so pair them up first.
        _, order = linear_sum_assignment(np.abs(ours[:, None] - theirs).max(-1))
        errors.append(_error(ours, theirs[order]))
    return max(errors)


def _our_loss_name(name: str, layers: int) -> str:
    if name in _CO_DINO_HEADS:
        return _CO_DINO_HEADS[name]
    if dense := re.fullmatch(r"(?:(\d)_aux|aux_(enc))_aux_loss_(cls|bbox)", name):
        return f"loss_{'class' if dense[3] == 'cls' else 'giou'}_dense{dense[1] or dense[2]}"
    parts = re.fullmatch(r"(?:d(\d)\.)?(enc|dn)?_?loss_(cls|bbox|iou)(?:_aux(\d))?", name)
    assert parts, name
    kind = parts[2] or {None: "", "0": "roi", "1": "atss"}[parts[4]]
    return f"loss_{_TERMS[parts[3]]}_{kind}{'' if kind == 'enc' else parts[1] or layers - 1}"


def _gradient_error(model: ScarfDETR, reference: dict[str, Any]) -> float:
    """Over every weight. Each of theirs is filled with its number, to find it under our name."""
    names = [name for name in reference["shapes"] if name in reference["gradients"]]
    numbered = {
        name: torch.tensor(i).expand(reference["shapes"][name]) for i, name in enumerate(names)
    }
    numbered = {
        name: torch.tensor(-1).expand(x) for name, x in reference["shapes"].items()
    } | numbered
    sources = {name: x for name, x in convert_mmdetection(numbered).items() if x.flatten()[0] >= 0}
    ours, theirs = [], []
    for name, source in sources.items():
        length, along = cases.describe_gradient(weight := model.get_parameter(name))
        # Both halves of a merge have the source's gradient.
        ours.append([length / (weight.numel() / source.numel()) ** 0.5, along])
        theirs.append(reference["gradients"][names[int(source.flatten()[0])]])
    assert len(ours) == len(reference["gradients"])
    return _error(ours, theirs)


def compare(model: ScarfDETR, case: Case, reference: dict[str, Any]) -> dict[str, float]:
    """The largest error in each kind of number, in torch's default dtype."""
    model.to(torch.get_default_dtype()).zero_grad()
    for buffer in (model.pixel_mean, model.pixel_std):  # they were made in float32
        buffer.round_(decimals=3)
    samples = [
        {"image": x, "instances": Instances(x.shape[1:], gt_boxes=Boxes(boxes), gt_classes=classes)}
        for x, boxes, classes in cases.seeded_batch(case)
    ]
    with torch.no_grad():
        maps, _ = model.eval().encode([sample["image"] for sample in samples])
    errors = {
        "backbone": _error([cases.sample_of(x) for x in maps], reference["backbone"]),
        "padded": _detection_error(model, samples, reference["padded"]),
        "alone": _detection_error(model, samples[:1], reference["alone"]),
    }

    def draw(_: Any, copies: int, targets: Any) -> torch.Tensor:
        return cases.denoising_draws(copies, len(targets.classes))

    with patch("scarf_detr.modeling.transformer.Denoiser.draw", draw), cases.fixed_permutations():
        losses = model.train()(samples)
    expected = {_our_loss_name(n, case.layers): x for n, x in reference["losses"].items()}
    assert set(losses) == set(expected)
    errors["losses"] = _error([losses[n].item() for n in expected], list(expected.values()))
    torch.stack(list(losses.values())).sum().backward()
    return errors | {"gradients": _gradient_error(model, reference)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="what parity.reference wrote")
    folder = parser.parse_args().folder
    worst: list[float] = []
    for name, case in cases.CASES.items():
        if (folder / f"{name}.json.gz").exists():
            model = build(case, folder / f"{name}.pth")
            with cases.in_float64():
                errors = compare(model, case, read_reference(name, folder))
            print(f"{name:18}", *(f"{kind} {error:.1e} " for kind, error in errors.items()))
            worst += errors.values()
    if not worst or not all(error <= TOLERANCE for error in worst):
        sys.exit(f"FAILED: no case ran, or an error is above {TOLERANCE}")


if __name__ == "__main__":
    main()
