"""What is compared: each variant is the base config with a few keys changed."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import nn

from scarf_detr.evaluation.matching import NOTHING, Found, corners_of
from scarf_runtime.boxes import Boxes, nms

_DROPOUT, _RATIO = "INPUT.MODALITY_DROPOUT.MODE", "INPUT.MODALITY_DROPOUT.RATIO"
_BLOCKS = "MODEL.SCARF_NECK.NUM_BLOCKS"


class Variant(NamedTuple):
    overrides: Sequence[Any] = ()
    fills_in_black: bool = False  # it is never given one image alone


def paper_variants(cameras: Sequence[str]) -> dict[str, Variant]:
    """The first is the base config, which the others are compared with."""
    return {
        "scarf": Variant(),
        "no-dropout": Variant([_DROPOUT, "none"]),
        "vanilla-dropout": Variant([_DROPOUT, "vanilla"]),
        **{
            camera: Variant(["INPUT.SINGLE_MODALITY", camera, "MODEL.NECK.NAME", "PlainNeck"])
            for camera in cameras
        },
        "concatenated": Variant([_DROPOUT, "none", _BLOCKS, 0], fills_in_black=True),
        "pseudo-20": Variant([_RATIO, 0.2]),
        "pseudo-100": Variant([_RATIO, 1.0]),
        "1-block": Variant([_BLOCKS, 1]),
        "2-blocks": Variant([_BLOCKS, 2]),
        "4-blocks": Variant([_BLOCKS, 4]),
        "single-sampling": Variant(["MODEL.SCARF_NECK.DOUBLE_SAMPLING", False]),
    }


class FilledInBlack(nn.Module):
    """Gives a model an image of zeros for a missing one, as a detector that needs pairs gets."""

    def __init__(self, model: nn.Module, cameras: Sequence[str]):
        super().__init__()
        self.model, self.cameras = model, cameras

    def forward(self, samples: list[dict[str, Any]]) -> list[dict[str, Any]]:
        (sample,) = samples
        images = sample["images"]
        black = dict.fromkeys(self.cameras, torch.zeros_like(next(iter(images.values()))))
        views = {"both": images} | {camera: {camera: image} for camera, image in images.items()}
        outputs = self.model(
            [sample | {"images": black | view, "all_modes": False} for view in views.values()]
        )
        return [{"modes": {mode: x["instances"] for mode, x in zip(views, outputs, strict=True)}}]


def merge(images: Sequence[Found], iou: float) -> Found:
    """One or more detectors' findings in an image, less the worse of any two that overlap."""
    rows = np.concatenate([NOTHING, *images])
    rows = rows[np.argsort(-rows[:, 4], kind="stable")]
    corners = corners_of(rows)
    kept = nms(Boxes(corners, np.arange(len(rows)), rows[:, 5]), iou)  # its scores are the rows
    return rows[kept.scores]
