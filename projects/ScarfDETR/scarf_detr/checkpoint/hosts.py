"""A Hugging Face detector's name or folder, in place of a checkpoint."""

import re
from pathlib import Path

from detectron2.config import CfgNode

from ..config import CONFIG_DIR, default_config, load_config, set_classes
from ..modeling.hub.directory import CONFIG_FILES, WEIGHT_FILES
from ..modeling.hub.families import Detr, family_of
from ..modeling.hub.host import host_classes, host_config
from ..modeling.hub.processor import read_processor, size_settings

_FILE_SUFFIXES = {".bin", ".ckpt", ".onnx", ".pkl", ".pt", ".pth", ".safetensors", ".yaml"}
_SOFTMAX_THRESHOLD = 0.7  # a softmax gives far higher scores than the sigmoids that 0.3 suits
_DETR_SIZE = ["INPUT.MIN_SIZE_TEST", 800, "INPUT.MAX_SIZE_TEST", 1333]  # its preset's is for a CPU


def names_a_host(name: str | Path) -> bool:
    """A path that is mistyped within a folder that exists is not taken for a hub name."""
    path = Path(name).expanduser()
    if path.exists():
        return any((path / file).is_file() for file in (*CONFIG_FILES, *WEIGHT_FILES))
    is_like_one = re.fullmatch(r"\w[\w.-]*/[\w.-]+", str(name))
    return bool(is_like_one) and path.suffix not in _FILE_SUFFIXES and not path.parent.exists()


def config_for_host(name: str | Path) -> CfgNode:
    """Its family's preset, with its own classes and image size."""
    hub = default_config().MODEL.HUB
    hub.NAME = str(Path(name).expanduser()) if str(name).startswith("~") else str(name)
    config = host_config(hub)
    family, classes = family_of(config), list(host_classes(config))
    usual = _DETR_SIZE if family.preset == Detr.preset else []
    size = size_settings(read_processor(hub)) or usual
    cfg = load_config(CONFIG_DIR / family.preset, ["MODEL.HUB.NAME", hub.NAME, *size])
    set_classes(cfg, classes)
    if family.softmax:
        modes = ("both", *cfg.INPUT.MODALITIES)
        cfg.TEST.THRESHOLDS = [[mode, x, _SOFTMAX_THRESHOLD] for mode in modes for x in classes]
    return cfg
