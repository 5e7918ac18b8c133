"""The whole model: a shared backbone, a neck that takes one or two modalities, and a detector."""

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from itertools import groupby
from typing import Any

import numpy as np
import torch
from detectron2.config import CfgNode, configurable
from detectron2.layers import CNNBlockBase
from detectron2.modeling import META_ARCH_REGISTRY, Backbone, build_backbone
from detectron2.structures import ImageList, Instances
from torch import Tensor, nn

from scarf_runtime.boxes import nms
from scarf_runtime.cameras import CAMERAS
from scarf_runtime.errors import InputError

from ..config import registered
from .detectors import DETECTOR_REGISTRY, Detector
from .hub import HubBackbone
from .layers import concatenate
from .neck import NECK_REGISTRY, Maps, Neck
from .partial_views import as_grid, fill_gaps, seen_alone, trust_in
from .structures import Detections, Padding, Targets
from .transfer import send

# What the model sees at once: for each modality, an image's row in the encoded batch, or None.
View = tuple[int | None, int | None]


@META_ARCH_REGISTRY.register()
class ScarfDETR(nn.Module):
    """Takes a list of dicts, in any mix of paired and single samples, each with

    - ``images``: {modality: (3, H, W) pixels in 0..255}, for one or both modalities. A plain
      ``image`` counts as the first modality.
    - ``instances``, in training; and optionally ``split``, which makes two samples of a pair,
      and ``ignored``, (R, 4) regions in which a detection is neither right nor wrong.
      ``camera_targets``, {modality: {"instances", "ignored"}}, replaces those for an image alone.
      ``unlabelled_classes`` lists the class indices that the sample has no labels of.
    - ``coverage``, optionally: {modality: (h, w) from 0 to 1}, a mask of any resolution of where a
      camera sees, if that is only a part of the picture.
    - ``height`` and ``width``, optionally: the size that boxes are returned in.
    - ``all_modes``, optionally. Beside ``instances``, the output then has ``modes``: the Instances
      for ``both`` and for each modality alone, all from one pass through the backbone.

    Its three steps, :meth:`encode`, :meth:`fuse` and :meth:`detect`, can be called apart.
    """

    pixel_mean: Tensor
    pixel_std: Tensor

    @configurable
    def __init__(
        self,
        *,
        backbone: Backbone,
        neck: Neck,
        detector: Detector,
        pixel_mean: Sequence[float],
        pixel_std: Sequence[float],
        modalities: Sequence[str] = CAMERAS,
        nms_iou: float = 0.0,
    ):
        super().__init__()
        self.backbone, self.neck, self.detector = backbone, neck, detector
        self.modalities, self.nms_iou = tuple(modalities), nms_iou
        self.register_buffer("pixel_mean", torch.tensor(pixel_mean).view(-1, 1, 1), False)
        self.register_buffer("pixel_std", torch.tensor(pixel_std).view(-1, 1, 1), False)

    @classmethod
    def from_config(cls, cfg: CfgNode) -> dict[str, Any]:
        make_neck = registered(cfg, "MODEL.NECK.NAME", NECK_REGISTRY)
        make_detector = registered(cfg, "MODEL.DETECTOR.NAME", DETECTOR_REGISTRY)
        backbone = build_backbone(cfg)
        if isinstance(backbone, HubBackbone) and getattr(make_detector, "takes_host", False):
            make_detector = partial(make_detector, host=backbone.hand_over_host())
        # A pretrained backbone may know how its pixels must be normalised.
        mean, std = getattr(
            backbone, "pixel_statistics", (cfg.MODEL.PIXEL_MEAN, cfg.MODEL.PIXEL_STD)
        )
        return {
            "backbone": backbone,
            "neck": make_neck(cfg, backbone.output_shape()),
            "detector": make_detector(cfg),
            "pixel_mean": mean,
            "pixel_std": std,
            "modalities": cfg.INPUT.MODALITIES,
            "nms_iou": cfg.TEST.NMS_IOU,
        }

    @property
    def device(self) -> torch.device:
        return self.pixel_mean.device

    @property
    def size_divisibility(self) -> int:
        return math.lcm(self.backbone.size_divisibility or 1, self.detector.size_divisibility)

    def repeated_blocks(self) -> dict[str, list[nn.Module]]:
        """By part, the modules that MODEL.ACTIVATION_CHECKPOINTING and MODEL.COMPILE apply to."""
        if hasattr(self.backbone, "repeated_blocks"):
            own = self.backbone.repeated_blocks()
        else:  # Detectron2's backbones mark their blocks with this class
            own = [x for x in self.backbone.modules() if isinstance(x, CNNBlockBase)]
        parts = {"backbone": own, "neck": self.neck.repeated_blocks(), "encoder": []}
        return parts | self.detector.repeated_blocks()

    def settings_to_store(self) -> dict[str, Any]:
        """The config keys that these weights depend on, as each part's ``stored_settings`` say."""
        parts = (getattr(module, "stored_settings", {}) for module in self.modules())
        return {key: value for part in parts for key, value in part.items()}

    def encode(self, images: Sequence[Tensor]) -> tuple[Maps, Padding]:
        """Normalise and pad (3, H, W) images of any modality, and run the backbone on them."""
        batch = ImageList.from_tensors(
            [(send(x, self.device) - self.pixel_mean) / self.pixel_std for x in images],
            self.size_divisibility,
        )
        padding = Padding(batch.image_sizes, (batch.tensor.shape[2], batch.tensor.shape[3]))
        return self.backbone_maps(batch.tensor), padding

    def backbone_maps(self, normalised: Tensor) -> Maps:
        maps = self.backbone(normalised)
        return [maps[name] for name in self.backbone.output_shape()]

    def fuse(self, first: Maps | None, second: Maps | None, trust: Tensor | None = None) -> Maps:
        """One set of maps from those of the modalities that are present.

        Args:
            trust: from :meth:`trust`, if a camera of a pair sees only a part of the picture.
        """
        if first is not None and second is not None and trust is not None:
            first, second = fill_gaps(first, second, trust)
        return self.neck(first, second)

    def trust(self, samples: Sequence[dict[str, Any]], padding: Padding) -> Tensor | None:
        """Where each camera of each sample counts; None if all see the whole picture."""
        if not any(sample.get("coverage") for sample in samples):
            return None
        rows = []
        for sample, size in zip(samples, padding.image_sizes, strict=True):
            grids = [as_grid(sample.get("coverage", {}).get(name)) for name in self.modalities]
            rows.append(trust_in(torch.stack(grids), size, padding.padded_size))
        return send(torch.cat(rows), self.device)

    def detect(
        self, maps: Maps, padding: Padding, output_sizes: Sequence[tuple[int, int]]
    ) -> list[Instances]:
        """Detections in fused maps, in pixels of each (height, width) in ``output_sizes``."""
        candidates = zip(*self.detector.candidates(maps, padding), strict=True)
        images = [self.detector.finish(Detections(*found)) for found in candidates]
        if self.nms_iou:
            images = [found.through(partial(nms, iou=self.nms_iou)) for found in images]
        return [found.to_instances(size) for found, size in zip(images, output_sizes, strict=True)]

    def forward(self, samples: list[dict[str, Any]]) -> dict[str, Tensor] | list[dict[str, Any]]:
        present = [self._images_of(sample) for sample in samples]
        images: list[Tensor] = []
        rows: list[list[int | None]] = [[None, None] for _ in samples]
        for slot, modality in enumerate(self.modalities):
            for index, pictures in enumerate(present):
                if modality in pictures:
                    rows[index][slot] = len(images)
                    images.append(pictures[modality])
        maps, padding = self.encode(images)
        views = [(first, second) for first, second in rows]
        if self.training:
            with _without_cached_casts():
                return self._losses(samples, views, maps, padding)
        return self._results(samples, views, maps, padding)

    def _images_of(self, sample: dict[str, Any]) -> dict[str, Tensor]:
        given = sample["images"] if "images" in sample else {self.modalities[0]: sample["image"]}
        images = {name: image for name, image in given.items() if image is not None}
        if not images or not set(images) <= set(self.modalities):
            raise InputError(
                f"A sample has the images {list(images)}. Give one or both of {self.modalities}."
            )
        shapes = {name: tuple(image.shape) for name, image in images.items()}
        if len(set(shapes.values())) > 1 or any(shape[:-2] != (3,) for shape in shapes.values()):
            raise InputError(
                f"A sample's images have the shapes {shapes}. Give each as (3, height, width), "
                "and both of a pair on one pixel grid."
            )
        return images

    def _fuse_views(
        self, items: list[tuple[View, dict[str, Any]]], maps: Maps, padding: Padding
    ) -> tuple[Maps, Padding]:
        """Fuse each run of (view, its sample) that have the same modalities in one call."""

        def padding_of(views: Sequence[View]) -> Padding:
            return padding._replace(image_sizes=[padding.image_sizes[_any_row(x)] for x in views])

        runs = []
        for missing, run in groupby(items, key=lambda item: _missing(item[0])):
            views, samples = zip(*run, strict=True)
            first, second = (_rows_of(maps, rows) for rows in zip(*views, strict=True))
            trust = None if any(missing) else self.trust(samples, padding_of(views))
            runs.append(self.fuse(first, second, trust))
        fused = [concatenate(list(scale)) for scale in zip(*runs, strict=True)]
        return fused, padding_of([view for view, _ in items])

    def _labels(self, view: View, sample: dict[str, Any]) -> tuple[Instances, Tensor]:
        cameras = [self.modalities[slot] for slot in _alone(view)]
        mode = cameras[0] if len(cameras) == 1 else "both"
        targets = sample.get("camera_targets", {}).get(mode, sample)
        labels = targets["instances"], targets.get("ignored", torch.empty(0, 4))
        if mode in sample.get("coverage", {}):
            return seen_alone(*labels, sample["coverage"][mode])
        return labels

    def _losses(
        self, samples: list[dict[str, Any]], views: list[View], maps: Maps, padding: Padding
    ) -> dict[str, Tensor]:
        # Sec. 3.3: a split pair is two samples, by default with the same labels.
        items = [
            (part, sample)
            for sample, view in zip(samples, views, strict=True)
            for part in (_alone(view).values() if sample.get("split") else [view])
        ]
        items.sort(key=lambda item: _missing(item[0]))
        fused, padding = self._fuse_views(items, maps, padding)
        objects, ignored = zip(*(self._labels(*item) for item in items), strict=True)
        targets = Targets.from_instances(objects, self.device, ignored)
        targets.class_mask = self._build_class_mask([sample for _, sample in items])
        return self.detector.losses(fused, padding, targets)

    def _build_class_mask(self, samples: Sequence[dict[str, Any]]) -> Tensor | None:
        """Return which classes each sample has labels of, or None if all have every class."""
        if not any("unlabelled_classes" in sample for sample in samples):
            return None
        mask = np.ones((len(samples), self.detector.get_maskable_class_count()), dtype=bool)
        for row, sample in zip(mask, samples, strict=True):
            row[sample.get("unlabelled_classes", [])] = False
        return send(torch.from_numpy(mask), self.device)

    def _results(
        self, samples: list[dict[str, Any]], views: list[View], maps: Maps, padding: Padding
    ) -> list[dict[str, Any]]:
        output_sizes: dict[View, tuple[int, int]] = {}
        owners: dict[View, dict[str, Any]] = {}
        for sample, view in zip(samples, views, strict=True):
            height, width = padding.image_sizes[_any_row(view)]
            for wanted in [view, *(_alone(view).values() if sample.get("all_modes") else [])]:
                output_sizes[wanted] = sample.get("height", height), sample.get("width", width)
                owners[wanted] = sample

        # One mode at a time, so that asking for all three takes no more memory than one.
        found: dict[View, Instances] = {}
        for _, group in groupby(sorted(output_sizes, key=_missing), key=_missing):
            run = list(group)
            fused = self._fuse_views([(view, owners[view]) for view in run], maps, padding)
            found.update(zip(run, self.detect(*fused, [output_sizes[v] for v in run]), strict=True))

        results: list[dict[str, Any]] = [{"instances": found[view]} for view in views]
        for result, sample, view in zip(results, samples, views, strict=True):
            if sample.get("all_modes"):
                alone = {self.modalities[slot]: found[part] for slot, part in _alone(view).items()}
                result["modes"] = {"both": found[view], **alone}
        return results


@contextmanager
def _without_cached_casts() -> Iterator[None]:
    """Autocast would reuse a weight that it cast under no_grad, which then gets no gradient."""
    before = torch.is_autocast_cache_enabled()
    torch.set_autocast_cache_enabled(False)
    try:
        yield
    finally:
        torch.set_autocast_cache_enabled(before)


def _missing(view: View) -> tuple[bool, bool]:
    return view[1] is None, view[0] is None


def _any_row(view: View) -> int:
    return next(row for row in view if row is not None)


def _alone(view: View) -> dict[int, View]:
    """By slot, the view of each present modality alone."""
    parts: list[View] = [(view[0], None), (None, view[1])]
    return {slot: part for slot, part in enumerate(parts) if view[slot] is not None}


def _rows_of(maps: Maps, rows: Sequence[Any]) -> Maps | None:
    if rows[0] is None:
        return None
    if list(rows) == list(range(rows[0], rows[-1] + 1)):  # then nothing is copied
        return [x[rows[0] : rows[-1] + 1] for x in maps]
    index = send(torch.tensor(rows), maps[0].device)
    return [x[index] for x in maps]
