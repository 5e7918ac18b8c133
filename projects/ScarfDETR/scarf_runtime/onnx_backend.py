"""An exported model as a back end of the pipeline."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from .backend import Backend
from .boxes import Boxes, finish
from .coverage import both_grids, to_grid
from .engines import open_engine
from .errors import InputError, check_choice, some
from .images import Size, in_colour
from .letterbox import compute_fitted_size, pad_grid, pad_image, remove_padding
from .onnx_checksum import verify_checksum
from .onnx_file import About
from .result import View, mode_of
from .rig import Resize
from .thresholds import Thresholds

# The rest of the config is fixed in the graph.
OVERRIDES = ("MODEL.DEVICE", "INPUT.SINGLE_MODALITY", "TEST.NMS_IOU")


def is_onnx(weights: str | Path) -> bool:
    return Path(weights).suffix.lower() == ".onnx"


def _settings(overrides: Sequence[Any]) -> dict[str, Any]:
    if len(overrides) % 2:
        raise InputError(f"Give overrides last, as KEY VALUE pairs, and not {some(overrides)}.")
    settings = dict(zip(overrides[::2], overrides[1::2], strict=True))
    if fixed := [key for key in settings if key not in OVERRIDES]:
        raise InputError(
            f"An exported model takes only {some(OVERRIDES)}, and --calibration. Give {fixed[0]} "
            "to `scarf-detr export` instead."
        )
    return settings


def _share(value: Any, key: str) -> float:
    try:
        if 0 <= float(value) <= 1:
            return float(value)
    except ValueError:
        pass
    raise InputError(f"{key} is {value!r}. Give a share from 0 to 1.")


class Pair(NamedTuple):
    images: Mapping[str, np.ndarray]  # of the graph's size; a missing camera has none
    coverage: np.ndarray
    extent: np.ndarray  # the (x, y) fractions of the graph's input that are not padding

    def is_like(self, other: "Pair") -> bool:
        """Whether one call of the graph can take both."""
        has_its_cameras = self.images.keys() == other.images.keys()
        return has_its_cameras and np.array_equal(self.coverage, other.coverage)


class OnnxBackend(Backend):
    fixed_size: Size

    def __init__(
        self,
        path: str | Path,
        overrides: Sequence[Any] = (),
        backend: str | None = None,
        precision: str = "fp32",
    ):
        path, settings = Path(path).expanduser(), _settings(overrides)
        self._path = path
        verify_checksum(path)
        self.engine = engine = open_engine(path, backend, settings.get("MODEL.DEVICE"), precision)
        self.about = about = About.from_metadata(engine.metadata, path)
        self.classes, self.cameras, self.rig = about.classes, about.modalities, about.rig
        self.grey_cameras, self.on_cpu = about.grey_cameras, engine.on_cpu
        self.single_camera = settings.get("INPUT.SINGLE_MODALITY", about.single_camera)
        check_choice("INPUT.SINGLE_MODALITY", self.single_camera, [*self.cameras, ""])
        self._nms_iou = _share(settings.get("TEST.NMS_IOU", about.nms_iou), "TEST.NMS_IOU")
        self.fixed_size, self.thresholds = engine.size, Thresholds(about.thresholds)
        self.is_meant_to_stretch, self.uses_letterbox = about.stretches, about.letterbox

    def warm_up(self) -> None:
        self.engine.warm_up()

    def prepare(self, view: View) -> tuple[Pair, Size]:
        grids = {camera: to_grid(x) for camera, x in view.coverage.items()}
        return self.create_pair(view.images, grids, self.resize), self.fixed_size

    def create_pair(
        self, images: Mapping[str, np.ndarray], grids: Mapping[str, np.ndarray], resize: Resize
    ) -> Pair:
        """Bring equally large images, and their coverage grids, to the graph's input size."""
        size = input_size = self.fixed_size
        if self.uses_letterbox:
            size = compute_fitted_size(next(iter(images.values())).shape[:2], input_size)
        extent = np.divide(size[::-1], input_size[::-1], dtype=np.float32)
        images = {camera: pad_image(resize(x, *size), input_size) for camera, x in images.items()}
        grids = {camera: pad_grid(grid, extent) for camera, grid in grids.items()}
        return Pair(images, both_grids(grids, self.cameras), extent)

    def detect(self, batch: Sequence[Pair]) -> list[Boxes]:
        first, *others = batch
        if others and not (self.about.batched and all(map(first.is_like, others))):
            return [self.detect([pair])[0] for pair in batch]
        mode = mode_of(first.images)
        if self.about.mode not in ("", mode):
            raise InputError(
                f"{self._path} was exported for the mode {self.about.mode} alone, so it cannot "
                f"detect with {mode}. Export it with no --mode."
            )
        nothing = np.empty((0, *self.fixed_size, 3), np.uint8)
        feed = {} if self.about.mode else dict.fromkeys(self.cameras, nothing)
        for camera in first.images:
            feed[camera] = np.stack([in_colour(pair.images[camera]) for pair in batch])
        boxes, scores, classes = self.engine.run(feed, first.coverage)
        found = map(Boxes, boxes / np.array(self.fixed_size[::-1] * 2, np.float32), scores, classes)
        return [
            finish(remove_padding(detections, pair.extent), self.about.finish, self._nms_iou)
            for detections, pair in zip(found, batch, strict=True)
        ]
