"""The models, with random weights, and the inputs that are checked and timed."""

from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import cv2
import numpy as np
import torch
from detectron2.config import CfgNode
from detectron2.modeling import build_model

from scarf_detr import Predictor
from scarf_detr.checkpoint import Checkpoint, restore
from scarf_detr.config import load_config
from scarf_detr.data import build_mapper, load_records
from scarf_detr.data.demo_scenes import CLASSES, draw_scene, write_scenes
from scarf_detr.engine import use_manifest
from scarf_detr.engine.model_options import wrap_blocks
from scarf_detr.engine.optimizer import build_optimizer
from scarf_detr.engine.step import Step
from scarf_runtime.cameras import CAMERAS


@cache
def _scenes() -> tuple[Path, TemporaryDirectory[str]]:
    folder = TemporaryDirectory()
    return write_scenes(Path(folder.name), {"train": 16, "test": 4}), folder


def config(name: str, device: str, *overrides: Any) -> CfgNode:
    """Of a config file, or of a detector at the demo's size."""
    own = [] if name.endswith(".yaml") else ["MODEL.DETECTOR.NAME", name]
    own += ["MODEL.TRANSFORMER.ENCODER", "ConvEncoder"] * (
        name in ("RealTimeDETR", "DenseDetector")
    )
    common = ["MODEL.DEVICE", device, "MODEL.BACKBONE.WEIGHTS", "", "SOLVER.IMS_PER_BATCH", 2]
    cfg = load_config("demo.yaml" if own else name, [*own, *common, *overrides])
    if name.startswith("realtime/"):
        cfg.MODEL.TIMM.NAME = load_config(name).MODEL.BACKBONE.WEIGHTS.removeprefix("timm/")
    use_manifest(cfg, _scenes()[0])
    return cfg


def batch_of(cfg: CfgNode, is_train: bool = True) -> list[dict[str, Any]]:
    """A pair, and one that is split, so that every mode runs."""
    records, mapper = load_records(cfg.DATASETS.TRAIN[0]), build_mapper(cfg, is_train)
    return [mapper(records[index] | {"dropout": index}) for index in range(2)]


def step_of(cfg: CfgNode) -> Step:
    torch.manual_seed(0)
    model = build_model(cfg)
    wrap_blocks(model, [], cfg.MODEL.COMPILE)
    return Step(cfg, model, build_optimizer(cfg, model))


def predictor_of(cfg: CfgNode) -> Predictor:
    model, _ = restore(cfg, classes=CLASSES)
    path = _scenes()[0].with_name("model.pth")
    Checkpoint(model.state_dict(), cfg.dump(), list(CLASSES)).write(path)
    return Predictor(path, ["MODEL.DEVICE", cfg.MODEL.DEVICE])


def scene() -> dict[str, Any]:
    """A pair of 640x480 arrays."""
    images = draw_scene(np.random.default_rng(0))
    return {
        camera: cv2.resize(x, (640, 480)) for camera, x in zip(CAMERAS, images[:2], strict=True)
    }
