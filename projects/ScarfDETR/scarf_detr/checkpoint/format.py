"""The checkpoint file. It holds only tensors and builtins, so opening it runs no code.

Version 1 is a dictionary written by ``torch.save``:

    model        the weights, where Detectron2's checkpointer looks for them
    scarf_detr   format_version
                 config: as YAML text
                 classes: a list of names
                 settings: {config key: value}, which the weights impose on any config
                 score: the mean AP on the validation set that made it the best, or None
    iteration    the last finished step, if the run can be resumed
    trainer      the trainer's state, likewise
"""

import logging
import reprlib
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

import torch
from detectron2.config import CfgNode
from torch import Tensor

from scarf_runtime.errors import InputError
from scarf_runtime.files import write_atomically
from scarf_runtime.zoo import read_catalog

from ..config import parse_config, set_key, settings_of, without_paths
from ..weights import read_tensor_file, weights_in
from .coco_start import read_coco_start
from .hosts import config_for_host, names_a_host
from .mmdetection import is_mmdetection
from .shipped import shipped_models

logger = logging.getLogger(__name__)

FORMAT_VERSION = 1
_ABOUT = ("config", "classes", "settings", "score")


@dataclass
class Checkpoint:
    """Bare weights, such as Detectron2's own trainer saves, have no config and no classes."""

    weights: dict[str, Tensor]
    config: str | None = None
    classes: list[str] | None = None
    trainer: dict[str, Any] | None = None
    score: float | None = None
    settings: dict[str, Any] = field(default_factory=dict)
    is_foreign: bool = False  # read from an MMDetection file
    is_partial: bool = False  # the weights that it lacks are its host's

    def configure(self, cfg: CfgNode) -> None:
        """Set the keys that belong to these weights, such as their levels and position code."""
        current = dict(settings_of(cfg))
        for key, value in self.settings.items():
            if current.get(key) != value:
                set_key(cfg, key, value, "A checkpoint")
                logger.info("Following the weights: %s is %s", key, reprlib.repr(value))

    def use_as_trained(self, cfg: CfgNode) -> None:
        """Set what a new run would choose afresh, for a run that goes on or is only scored."""
        if self.config:
            own = parse_config(self.config)
            cfg.TEST.THRESHOLDS = cfg.TEST.THRESHOLDS or own.TEST.THRESHOLDS
            cfg.INPUT.PARTIAL_VIEWS &= own.INPUT.PARTIAL_VIEWS

    @classmethod
    def read(cls, path: str | Path) -> Self:
        """Read a file, a shipped model by its name, or a Hugging Face detector's name or folder."""
        if not Path(path).is_file() and (shipped := shipped_models().get(str(path))):
            cfg = shipped.load_config()
            if cfg.MODEL.HUB.NAME:
                return cls._on_a_host(cfg, shipped.weights())
            return cls(shipped.weights(), cfg.dump(), list(shipped.classes))
        if names_a_host(path):
            return cls._on_a_host(config_for_host(path), {})
        address = read_catalog().get("published", {}).get(Path(path).name)
        if address and not Path(path).expanduser().exists():
            raise InputError(f"{path} is missing. Download it from {address}, and put it there.")
        content = read_tensor_file(path)
        weights = weights_in(content)
        if not isinstance(weights, dict):
            raise InputError(
                f"{path} holds a whole Python object as its model. Save its state_dict."
            )
        if is_mmdetection(weights):
            weights, classes, settings = read_coco_start(content, path)
            return cls(weights, classes=classes, settings=settings, is_foreign=True)
        if "scarf_detr" not in content:
            return cls(weights)
        about = content["scarf_detr"]
        if about["format_version"] > FORMAT_VERSION:
            raise InputError(
                f"{path} has format version {about['format_version']}, and this Scarf-DETR reads "
                f"up to {FORMAT_VERSION}. Upgrade it."
            )
        return cls(weights, trainer=content.get("trainer"), **{key: about[key] for key in _ABOUT})

    @classmethod
    def _on_a_host(cls, cfg: CfgNode, weights: dict[str, Tensor]) -> Self:
        keys = ("NAME", "REVISION", "CONFIG", "PIXELS")
        hub = {f"MODEL.HUB.{key}": cfg.MODEL.HUB[key] for key in keys}
        classes = cfg.MODEL.DETECTOR.CLASS_NAMES
        return cls(weights, cfg.dump(), classes, settings=hub, is_partial=True)

    def write(self, path: Path) -> None:
        about = {key: getattr(self, key) for key in _ABOUT}
        about["settings"] = without_paths(self.settings)
        content: dict[str, Any] = {"model": self.weights}
        content["scarf_detr"] = {"format_version": FORMAT_VERSION, **about}
        if self.trainer is not None:
            content |= {"iteration": self.trainer["iteration"], "trainer": self.trainer}
        try:
            with write_atomically(path) as file:
                torch.save(content, file)
        except (OSError, RuntimeError) as error:  # torch reports a failed write as the latter
            raise InputError(
                f"{path} could not be written ({error.__context__ or error}). Earlier checkpoints "
                "are intact: make room or fix the folder, then go on with --resume."
            ) from error
