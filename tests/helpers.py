"""Tiny models and inputs."""

import torch
from detectron2.modeling import build_model
from detectron2.structures import Boxes, Instances

from scarf_detr.config import load_config
from scarf_detr.engine import use_manifest

REAL_TIME = ["RealTimeDETR", "DenseDetector"]
DETECTORS = ["DINO", "AlignDETR", "DDQ", "CoDINO", *REAL_TIME]
TINY = [
    *("MODEL.DEVICE", "cpu", "MODEL.RESNETS.STEM_OUT_CHANNELS", 8, "MODEL.NECK.CHANNELS", 64),
    *("MODEL.DETECTOR.NUM_QUERIES", 12, "MODEL.TRANSFORMER.FFN_CHANNELS", 32),
    *("SOLVER.IMS_PER_BATCH", 2, "SOLVER.MAX_ITER", 3, "TEST.DETECTIONS_PER_IMAGE", 10),
    *("TEST.NMS_IOU", 0),
]
TIMM = ["MODEL.BACKBONE.NAME", "build_scarf_timm_backbone", "MODEL.NECK.NUM_LEVELS", 3]


def tiny_config(*overrides, data=None, output=None):
    is_real_time = any(name in overrides for name in REAL_TIME)
    encoder = ["MODEL.TRANSFORMER.ENCODER", "ConvEncoder"] * is_real_time
    cfg = load_config(
        "demo.yaml", [*TINY, *encoder, *overrides, *(["OUTPUT_DIR", str(output)] if output else [])]
    )
    if data:
        use_manifest(cfg, data)
    return cfg


def train_command(data, output, *overrides, flags=()):
    command = ["train", "--config-file", "demo.yaml", "--data", data, *flags]
    return list(map(str, [*command, *TINY, "OUTPUT_DIR", output, *overrides]))


def randomise(module, deviation=0.1):
    """Zero weights, with which much of a model starts, would hide what comes before them."""
    generator = torch.Generator().manual_seed(0)
    with torch.no_grad():
        for weight in module.parameters():
            weight.add_(deviation * torch.randn(weight.shape, generator=generator))
    return module


def tiny_model(detector="DINO", *overrides):
    torch.manual_seed(0)
    settings = ["MODEL.DETECTOR.NAME", detector, "MODEL.DETECTOR.NUM_CLASSES", 3, *overrides]
    return randomise(build_model(tiny_config(*settings)), 0.03)


def sample(seed=0, size=(64, 80), cameras=("visible", "infrared"), objects=2, **extra):
    generator = torch.Generator().manual_seed(seed)
    pair = torch.randint(0, 256, (2, 3, *size), generator=generator, dtype=torch.uint8)
    corner, sides = torch.rand(2, objects, 2, generator=generator) * torch.tensor(size[::-1]) / 2
    instances = Instances(
        size,
        gt_boxes=Boxes(torch.cat([corner, corner + sides.clamp(min=1)], dim=1)),
        gt_classes=torch.randint(0, 2, (objects,), generator=generator),
    )
    images = {
        name: x for name, x in zip(("visible", "infrared"), pair, strict=True) if name in cameras
    }
    return {"images": images, "instances": instances, "file_name": f"image{seed}", **extra}


def assert_same_detections(a, b, tolerance=1e-4):
    """Boxes are compared as shares of the image."""
    assert a.image_size == b.image_size
    assert torch.equal(a.pred_classes, b.pred_classes)
    torch.testing.assert_close(a.scores, b.scores, rtol=0, atol=tolerance)
    limit = tolerance * max(a.image_size)
    torch.testing.assert_close(a.pred_boxes.tensor, b.pred_boxes.tensor, rtol=0, atol=limit)


def class_gradient(model, batch):
    """The size of the gradient that reaches the layers which score classes."""
    model.zero_grad()
    torch.manual_seed(0)
    losses = model(batch)
    assert torch.stack(list(losses.values())).isfinite().all()
    sum(losses.values()).backward()
    weights = dict(model.detector.named_parameters())
    gradients = (weights[x].grad for x in model.detector.class_rows() if x in weights)
    return sum(x.abs().sum() for x in gradients if x is not None)


def assert_ignores(model, size=(64, 80)):
    everywhere = {"ignored": torch.tensor([[-1e3, -1e3, 1e3, 1e3]])}
    empty, full = sample(0, size, objects=0), sample(0, size)
    assert class_gradient(model, [empty]) > 0
    assert class_gradient(model, [empty | everywhere]) == 0
    assert class_gradient(model, [empty | everywhere, empty]) > 0
    assert class_gradient(model, [full | everywhere, empty | everywhere]) > 0
