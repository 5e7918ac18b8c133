"""A training batch as the model gets it, with its boxes, to check the augmentation by eye."""

from collections.abc import Sequence

import numpy as np

from scarf_runtime.drawing import Mark, colour_of, panel, sheet

from ..data.loaders import Batch
from ..data.mapper import pixels_of

_MOST_SAMPLES = 8


def batch_picture(
    batch: Batch, cameras: Sequence[str], classes: Sequence[str], bgr: bool
) -> np.ndarray:
    """(H, W, 3) in RGB, with a row for each sample and a column for each camera."""
    rows = []
    for sample in batch[:_MOST_SAMPLES]:
        objects = sample["instances"]
        names = [classes[label] for label in objects.gt_classes.tolist()]
        boxes = zip(objects.gt_boxes.tensor.tolist(), names, strict=True)
        marks = [Mark(box, [name], colour_of(name)) for box, name in boxes]
        images = sample.get("images") or {cameras[0]: sample["image"]}
        pixels = {name: pixels_of(x.flip(0) if bgr else x) for name, x in images.items()}
        rows.append([panel(pixels.get(name), objects.image_size, marks) for name in cameras])
    return sheet(cameras, rows)
