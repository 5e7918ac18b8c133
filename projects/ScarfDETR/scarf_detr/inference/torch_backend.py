"""A checkpoint as a back end of the pipeline."""

import threading
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from detectron2.structures import Instances

from scarf_runtime.backend import Backend
from scarf_runtime.boxes import Boxes
from scarf_runtime.images import Size
from scarf_runtime.result import View
from scarf_runtime.rig import Rig
from scarf_runtime.thresholds import Thresholds

from ..config.unread import OF_SCORES, OF_TRAINING
from ..data import PairedDatasetMapper, build_mapper
from ..data.augmentation import resize
from ..data.mapper import Mapper
from ..data.reading import NO_RIG
from .opening import open_checkpoint

_IN_SHARES: dict[str, Any] = {"height": 1, "width": 1}  # the size that boxes are returned in


class TorchBackend(Backend):
    def __init__(
        self,
        weights: str | Path,
        overrides: Sequence[Any] = (),
        backend: str | None = None,
        precision: str = "fp32",
    ):
        unread = (*OF_TRAINING, *OF_SCORES, "DATALOADER.", "TEST.IMS_PER_BATCH")
        self.model, self.cfg, self.classes = open_checkpoint(
            weights, overrides, unread, backend, precision
        )
        options = self.cfg.INPUT
        self.cameras, self.rig = list(options.MODALITIES), Rig.from_config(options)
        self.grey_cameras, self.single_camera = options.GREY_MODALITIES, options.SINGLE_MODALITY
        self.thresholds = Thresholds(self.cfg.TEST.THRESHOLDS)
        self.on_cpu = self.cfg.MODEL.DEVICE == "cpu"
        self.fixed_size, self.is_meant_to_stretch = tuple(options.FIXED_SIZE) or None, True
        self._mappers = {1.0: self._build_mapper(1)}  # by the scale
        self._lock = threading.Lock()  # some detectors keep state during a forward pass

    def _build_mapper(self, scale: float) -> Mapper:
        cfg = self.cfg.clone()
        NO_RIG.to_config(cfg.INPUT)  # each view brings the one that is in force
        for key in ("MIN_SIZE_TEST", "MAX_SIZE_TEST"):
            cfg.INPUT[key] = round(scale * cfg.INPUT[key])
        return build_mapper(cfg, False)

    def resize(self, image: np.ndarray, height: int, width: int) -> np.ndarray:
        return resize(image, height, width)

    def prepare(self, view: View) -> tuple[dict[str, Any], Size]:
        sample: dict[str, Any] = _sample(view, self._mappers[1]) | {"all_modes": False}
        return sample, tuple(next(iter(sample["images"].values())).shape[1:])

    @torch.no_grad()
    def detect(self, batch: Sequence[dict[str, Any]]) -> list[Boxes]:
        with self._lock:
            outputs = self.model([sample | _IN_SHARES for sample in batch])
        return [_arrays(output["instances"]) for output in outputs]

    @torch.no_grad()
    def detect_modes(
        self, view: View, scale: float, is_mirrored: bool, all_modes: bool
    ) -> dict[str, Boxes]:
        """All the modes share one pass through the backbone."""
        if scale not in self._mappers:
            self._mappers[scale] = self._build_mapper(scale)
        sample = _sample(view, self._mappers[scale]) | _IN_SHARES
        for key in ("images", "coverage") if is_mirrored else ():
            sample[key] = {name: x.flip(-1) for name, x in sample.get(key, {}).items()}
        (output,) = self.model([sample | {"all_modes": all_modes and view.mode == "both"}])
        modes = output.get("modes", {view.mode: output["instances"]})
        return {mode: _arrays(instances) for mode, instances in modes.items()}


def _sample(view: View, mapper: Mapper) -> dict[str, Any]:
    record: dict[str, Any] = {"files": {c: view.frame.get_source_name(c) for c in view.images}}
    record["height"], record["width"] = view.size
    if type(mapper) is PairedDatasetMapper:
        return mapper(record | {"arrays": view.images, "coverage": view.coverage})
    # A user's mapper starts from the raw pixels, as it did in training.
    raw = {camera: view.frame.images[camera] for camera in view.images}
    return mapper(record | {"arrays": raw, "rig": view.rig})


def _arrays(instances: Instances) -> Boxes:
    x = instances.to("cpu")
    return Boxes(x.pred_boxes.tensor.numpy(), x.scores.float().numpy(), x.pred_classes.numpy())
