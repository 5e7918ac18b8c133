"""An exported model behind the model's own interface, for ``evaluate``."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch
from detectron2.config import CfgNode
from detectron2.structures import Instances

from scarf_runtime.onnx_backend import OnnxBackend
from scarf_runtime.viewing import Advice

from ..config import parse_config
from ..data.augmentation import resize
from ..data.mapper import pixels_of
from ..modeling import Detections


class OnnxModel(torch.nn.Module):
    def __init__(self, backend: OnnxBackend):
        super().__init__()
        self._backend, self._advice = backend, Advice(backend)

    def forward(self, samples: list[dict[str, Any]]) -> list[dict[str, Any]]:
        return list(map(self._output, samples))

    def _output(self, sample: dict[str, Any]) -> dict[str, Any]:
        size = sample["height"], sample["width"]
        self._advice.check_aspect_ratio(size)
        images = {camera: pixels_of(x) for camera, x in sample["images"].items()}
        grids = {camera: x.numpy() for camera, x in sample.get("coverage", {}).items()}
        pair = self._backend.create_pair(images, grids, resize)

        def detect(*cameras: str) -> Instances:
            selected_images = {camera: pair.images[camera] for camera in cameras}
            (found,) = self._backend.detect([pair._replace(images=selected_images)])
            return Detections(*map(torch.from_numpy, found)).to_instances(size)

        found = detect(*images)
        if not sample.get("all_modes"):
            return {"instances": found}
        alone = {camera: detect(camera) if len(images) > 1 else found for camera in images}
        return {"instances": found, "modes": {"both": found, **alone}}


def load_onnx(
    path: str | Path,
    overrides: Sequence[Any] = (),
    engine: str | None = None,
    precision: str = "fp32",
) -> tuple[OnnxModel, CfgNode, list[str]]:
    """Open an export as ``load_model`` opens a checkpoint. Keys of the benchmark may be set too."""
    pairs = zip(overrides[::2], overrides[1::2], strict=False)
    others = ("DATALOADER.NUM_WORKERS", "INPUT.RIG.", "TEST.MIX_SEED", "TEST.SCORED_DETECTIONS")
    backend = OnnxBackend(
        path,
        [x for pair in pairs if not pair[0].startswith(others) for x in pair],
        engine,
        precision,
    )
    as_they_are = ["INPUT.MIN_SIZE_TEST", 0, "INPUT.FIXED_SIZE", [], "INPUT.FORMAT", "RGB"]
    cfg = parse_config(backend.about.config, [*overrides, *as_they_are])
    return OnnxModel(backend), cfg, backend.classes
