"""A mosaic whose tiles are cropped around objects, at scales that suit those objects."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from .mosaic import IGNORED, Labelled, Mosaic

_MIN_VISIBLE_FRACTION = 0.3  # an object that a crop cuts to less becomes an ignore region
_MIN_OBJECT_SIZE = 7  # as does one that is smaller than this in the tile, in pixels
_MAX_UPSCALE = 2.5


@dataclass(frozen=True)
class ObjectMosaic(Mosaic):
    """Every tile shows at least one object, so that no part of a step is spent on empty crops.

    Args:
        object_sizes: the range of that object's size in the tile, as the square root of its area
            in pixels. The random scale is adjusted to keep it in this range.
    """

    object_sizes: Sequence[float] = (12, 160)

    def prepare_tile(self, pair: Labelled, scale: float, tile_size: np.ndarray) -> Labelled:
        image_size = np.array(next(iter(pair.images.values())).shape[1::-1])
        center = np.random.rand(2) * image_size
        if (anchor := _choose_anchor(pair)) is not None:
            center = (anchor[:2] + anchor[2:]) / 2
            anchor_size = np.sqrt((anchor[2:] - anchor[:2]).prod())
            lowest, highest = np.array(self.object_sizes) / anchor_size
            scale = min(max(scale, min(lowest, _MAX_UPSCALE)), highest)

        crop_size = np.minimum(tile_size / scale, image_size).astype(int).clip(min=1)
        start = center - crop_size * np.random.uniform(0.2, 0.8, 2)
        start = start.astype(int).clip(0, image_size - crop_size)
        tile = super().prepare_tile(_crop_pair(pair, start, start + crop_size), scale, tile_size)
        is_tiny = (tile.boxes[:, 2:] - tile.boxes[:, :2]).prod(1) < _MIN_OBJECT_SIZE**2
        return tile._replace(classes=np.where(is_tiny, IGNORED, tile.classes))


def _choose_anchor(pair: Labelled) -> np.ndarray | None:
    """Return the box of a random object, with equal probability for each class in the image."""
    class_indices = np.unique(pair.classes[pair.classes != IGNORED])
    if not len(class_indices):
        return None
    boxes = pair.boxes[pair.classes == np.random.choice(class_indices)]
    return boxes[np.random.randint(len(boxes))]


def _crop_pair(pair: Labelled, start: np.ndarray, end: np.ndarray) -> Labelled:
    """Crop to the window from ``start`` to ``end``, which are (x, y) in pixels."""
    window = np.s_[start[1] : end[1], start[0] : end[0]]
    boxes = pair.boxes.clip(np.tile(start, 2), np.tile(end, 2)) - np.tile(start, 2)
    full_areas, areas = ((xyxy[:, 2:] - xyxy[:, :2]).prod(1) for xyxy in (pair.boxes, boxes))
    classes = np.where(areas < _MIN_VISIBLE_FRACTION * full_areas, IGNORED, pair.classes)
    return Labelled(
        {camera: image[window] for camera, image in pair.images.items()},
        boxes[areas > 0],
        classes[areas > 0],
        {camera: mask[window] for camera, mask in pair.coverage.items()},
        pair.get_box_modes()[areas > 0],
    )
