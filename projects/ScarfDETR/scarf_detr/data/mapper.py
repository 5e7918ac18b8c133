"""Turns a data set's record into the model's input."""

from collections.abc import Callable, Sequence
from itertools import chain
from typing import Any

import detectron2.data.transforms as T
import numpy as np
import torch
from detectron2.config import CfgNode, configurable
from detectron2.structures import Boxes, BoxMode, Instances
from detectron2.utils.registry import Registry

from scarf_runtime.cameras import CAMERAS
from scarf_runtime.coverage import to_grid
from scarf_runtime.errors import InputError, check_choice
from scarf_runtime.rig import Rig, split_pictures

from ..config import registered
from .augmentation import PairInput, apply_transform, build_augmentations
from .camera_labels import CAMERA_LABELS, select_camera_labels
from .degradation import degrade_one_camera
from .image_effects import sample_bernoulli
from .index import Record
from .mosaic import EVERY_MODE, IGNORED, Labelled, Mosaic
from .object_mosaic import ObjectMosaic
from .objects import Annotation
from .reading import NO_RIG, place_record, read_raw
from .simulation import CameraSimulator

Mapper = Callable[[Record], dict[str, Any]]

MAPPER_REGISTRY = Registry("MAPPER")
MAPPER_REGISTRY.__doc__ = """Mappers, chosen by INPUT.MAPPER and called as (cfg, is_train).

The call returns a function from a record to the model's input."""


def build_mapper(cfg: CfgNode, is_train: bool) -> Mapper:
    return registered(cfg, "INPUT.MAPPER", MAPPER_REGISTRY)(cfg, is_train)


@MAPPER_REGISTRY.register()
class PairedDatasetMapper:
    """Reads a record's images, transforms them and the boxes alike, and applies modality dropout.

    Our loader draws the dropout once a step, and says so in the record's ``dropout``. In any other
    loader it is drawn here, for each pair. For a mosaic, our loader also adds ``companions``, which
    are other records, and the run's ``progress``. Random numbers come from ``numpy.random``.

    If the cameras have separate labels, a sample with one image gets that camera's. A split pair
    gets ``camera_targets``, with the ``instances`` and ``ignored`` of each camera.
    """

    @configurable
    def __init__(
        self,
        *,
        is_train: bool,
        augmentations: Sequence[T.Augmentation],
        modalities: Sequence[str] = CAMERAS,
        single_modality: str = "",
        image_format: str = "RGB",
        dropout: str = "pseudo",
        dropout_ratio: float = 0.6,
        all_modes: bool = True,
        rig: Rig = NO_RIG,
        mosaic: Mosaic | None = None,
        partial_views: bool = True,
        simulator: CameraSimulator | None = None,
        degradation_ratio: float = 0.0,
        inversion_ratio: float = 0.0,
    ):
        check_choice("dropout", dropout, ["pseudo", "vanilla", "none"])
        self.is_train, self.all_modes = is_train, all_modes
        self.augmentations = T.AugmentationList(augmentations)
        self.modalities, self.image_format = modalities, image_format
        self.single_modality, self.rig, self.mosaic = single_modality, rig, mosaic
        self.dropout, self.dropout_ratio = dropout, dropout_ratio
        self.partial_views, self.simulator = partial_views, simulator
        self.degradation_ratio, self.inversion_ratio = degradation_ratio, inversion_ratio

    @classmethod
    def from_config(cls, cfg: CfgNode, is_train: bool = True) -> dict[str, Any]:
        return {
            "is_train": is_train,
            "augmentations": build_augmentations(cfg, is_train),
            "modalities": cfg.INPUT.MODALITIES,
            "single_modality": cfg.INPUT.SINGLE_MODALITY,
            "image_format": cfg.INPUT.FORMAT,
            "dropout": cfg.INPUT.MODALITY_DROPOUT.MODE,
            "dropout_ratio": cfg.INPUT.MODALITY_DROPOUT.RATIO,
            "all_modes": cfg.TEST.ALL_MODES,
            "rig": Rig.from_config(cfg.INPUT),
            "mosaic": _mosaic(cfg.INPUT) if is_train else None,
            "partial_views": cfg.INPUT.PARTIAL_VIEWS,
            "simulator": _build_simulator(cfg) if is_train else None,
            "degradation_ratio": cfg.INPUT.DEGRADATION.RATIO,
            "inversion_ratio": cfg.INPUT.INVERSION_RATIO,
        }

    def __call__(self, record: Record) -> dict[str, Any]:
        consumed = ("annotations", "arrays", "coverage", "companions", "progress", CAMERA_LABELS)
        sample = {key: value for key, value in record.items() if key not in consumed}
        record = self._with_files(record)
        if not (present := [name for name in self.modalities if name in record["files"]]):
            raise InputError(
                f"A record has the files {record['files']}, and none of {list(self.modalities)}. "
                "Make INPUT.MODALITIES agree with the data."
            )
        if self.single_modality in present:
            present = [self.single_modality]
        if self.is_train:
            drop = record.get("dropout", np.random.rand() < self.dropout_ratio) and len(present) > 1
            sample["split"] = bool(drop and self.dropout == "pseudo")
            if drop and self.dropout == "vanilla":
                del present[np.random.randint(2)]
        else:
            sample["all_modes"] = self.all_modes

        is_split = sample.get("split", False)
        read = self._read(record, present, is_split)
        if self.mosaic:
            read = self._pasted(read, record, self.mosaic, is_split)
        if self.simulator:
            read = self.simulator(read)
        pair = PairInput(read.images)
        transform = self.augmentations(pair)
        if self.is_train:
            pair.images = self._perturb_cameras(pair.images, is_split)
        sample["images"] = {name: self._tensor(image) for name, image in pair.images.items()}
        if self.partial_views and read.coverage:
            sample["coverage"] = {
                name: torch.from_numpy(to_grid(apply_transform(transform, mask)[..., 0].copy()))
                for name, mask in read.coverage.items()
            }
        if self.is_train:
            size = pair.image.shape[:2]
            sample |= _build_targets(read, "both", transform, size)
            if (read.get_box_modes() != EVERY_MODE).any():
                sample["camera_targets"] = {
                    camera: _build_targets(read, camera, transform, size) for camera in present
                }
        return sample

    def _perturb_cameras(
        self, images: dict[str, np.ndarray], is_split: bool
    ) -> dict[str, np.ndarray]:
        """Invert the infrared polarity, and degrade one camera of a pair, each at its ratio."""
        infrared = self.modalities[1]
        if infrared in images and sample_bernoulli(self.inversion_ratio):
            images = images | {infrared: 255 - images[infrared]}
        if len(images) == 2 and not is_split and sample_bernoulli(self.degradation_ratio):
            images = degrade_one_camera(images)
        return images

    def _with_files(self, record: Record) -> Record:
        """A plain Detectron2 record's one image counts as the first modality."""
        if "files" in record:
            return record
        return record | {"files": {self.modalities[0]: record["file_name"]}}

    def _read(self, record: Record, cameras: Sequence[str], is_split: bool) -> Labelled:
        # A record may bring its images along, as they would be read, in place of the files; and
        # if they are warped already, their coverage.
        arrays = record.get("arrays") or read_raw(record, cameras)
        pictures = place_record(record, {name: arrays[name] for name in cameras}, self.rig)
        images, coverage = split_pictures(pictures)
        coverage |= {name: x for name, x in record.get("coverage", {}).items() if name in cameras}
        by_mode = _select_annotations(record, cameras, is_split) if self.is_train else {}
        objects = list(chain(*by_mode.values()))
        box_modes = np.array([mode for mode, items in by_mode.items() for _ in items], dtype=str)
        corners = [BoxMode.convert(x["bbox"], x["bbox_mode"], BoxMode.XYXY_ABS) for x in objects]
        boxes = np.array(corners, dtype=np.float64).reshape(-1, 4)
        classes = [IGNORED if x.get("iscrowd") else x["category_id"] for x in objects]
        return Labelled(images, boxes, np.array(classes, dtype=np.int64), coverage, box_modes)

    def _pasted(self, first: Labelled, record: Record, mosaic: Mosaic, is_split: bool) -> Labelled:
        if "companions" not in record:
            return mosaic.canvas([first], progress=0)
        cameras = list(first.images)
        others = (
            self._read(other, cameras, is_split) if set(cameras) <= set(other["files"]) else first
            for other in map(self._with_files, record["companions"])
        )
        return mosaic(chain([first], others), record["progress"])

    def _tensor(self, image: np.ndarray) -> torch.Tensor:
        """(H, W, 1 or 3) in RGB to (3, H, W) in the model's channel order."""
        planes = torch.from_numpy(np.require(image, requirements=["C", "W"])).permute(2, 0, 1)
        return (planes.flip(0) if self.image_format == "BGR" else planes).expand(3, -1, -1)


def pixels_of(image: torch.Tensor) -> np.ndarray:
    """A model's (3, H, W) input as (H, W, 3)."""
    return image.permute(1, 2, 0).numpy()


def _mosaic(options: CfgNode) -> Mosaic | None:
    if options.AUGMENTATION != "mosaic":
        return None
    size, scales, own = options.JITTER.SIZE, options.JITTER.SCALES, options.MOSAIC
    common = (size, scales, own.RATIO, own.UNTIL, options.RANDOM_FLIP, own.PHOTOMETRIC, own.MIXUP)
    return ObjectMosaic(*common, own.OBJECT_SIZES) if own.OBJECT_SIZES else Mosaic(*common)


def _build_simulator(cfg: CfgNode) -> CameraSimulator | None:
    options, class_names = cfg.INPUT.SIMULATION, cfg.MODEL.DETECTOR.CLASS_NAMES
    if not (options.PAIR_RATIO or options.INFRARED_RATIO or options.NIGHT_RATIO):
        return None
    return CameraSimulator(
        modalities=cfg.INPUT.MODALITIES,
        pair_ratio=options.PAIR_RATIO,
        infrared_ratio=options.INFRARED_RATIO,
        night_ratio=options.NIGHT_RATIO,
        warm_classes=[i for i, name in enumerate(class_names) if name in options.WARM_CLASSES],
    )


def _select_annotations(
    record: Record, cameras: Sequence[str], is_split: bool
) -> dict[str, list[Annotation]]:
    """Return the annotations that a sample of ``cameras`` needs, by the mode that they label."""
    if is_split and CAMERA_LABELS in record:
        return {x: select_camera_labels(record, x)["annotations"] for x in ("both", *cameras)}
    mode = cameras[0] if len(cameras) == 1 else "both"
    return {EVERY_MODE: select_camera_labels(record, mode).get("annotations", [])}


def _build_targets(
    sample: Labelled, mode: str, transform: T.Transform, size: tuple[int, ...]
) -> dict[str, Any]:
    """Return the objects and ignore regions of ``mode`` that ``transform`` leaves in the image."""
    keep_mask = np.isin(sample.get_box_modes(), [EVERY_MODE, mode])
    boxes = Boxes(transform.apply_box(sample.boxes[keep_mask]))
    boxes.clip(size)
    labels = Instances(size, gt_boxes=boxes, gt_classes=torch.from_numpy(sample.classes[keep_mask]))
    labels = labels[boxes.nonempty(1e-3)]
    is_ignored = labels.gt_classes == IGNORED
    return {"instances": labels[~is_ignored], "ignored": labels.gt_boxes.tensor[is_ignored]}
