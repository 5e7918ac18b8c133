"""Pastes pairs onto a canvas of fixed size, each scaled, flipped and cut alike in both cameras."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import NamedTuple

import cv2
import numpy as np

from scarf_runtime.coverage import resize_coverage

from .augmentation import resize
from .image_effects import sample_bernoulli
from .photometric import change_light

IGNORED = -1
EVERY_MODE = ""
MOST_COMPANIONS = 7  # a sample is at most two canvases of four pairs
_GREY = 114
_LEAST_SHARE, _LEAST_SIDE = 0.2, 2  # of an object that a cut leaves, for it to keep its label


class Labelled(NamedTuple):
    images: dict[str, np.ndarray]  # by camera, equally large (H, W, 1 or 3)
    boxes: np.ndarray  # (N, 4) as (x0, y0, x1, y1) in pixels
    classes: np.ndarray  # IGNORED for an ignore region
    coverage: Mapping[str, np.ndarray] = {}  # of the cameras that see only a part of the picture
    # (N,) the mode that each box is a label of, if the cameras of a split pair have separate labels
    box_modes: np.ndarray | None = None

    def get_box_modes(self) -> np.ndarray:
        """Return "both", a camera or EVERY_MODE for each box."""
        return np.full(len(self.boxes), EVERY_MODE) if self.box_modes is None else self.box_modes


@dataclass(frozen=True)
class Mosaic:
    """Random numbers come from ``numpy.random``.

    Args:
        size: the canvas's (height, width).
        scales: the range of the factor on the size at which a pair just fits the canvas.
        ratio: the share of samples that are four pairs, and not one.
        until: the share of the run after which all are one pair, with half the range of scales.
        flip: "horizontal", "vertical" or "none".
        photometric: how much each camera's light changes, as in :func:`change_light`.
        mixup: the share of samples that are two canvases, blended.
    """

    size: Sequence[int]
    scales: Sequence[float]
    ratio: float = 0.5
    until: float = 0.85
    flip: str = "horizontal"
    photometric: float = 1.0
    mixup: float = 0.0

    def __call__(self, pairs: Iterator[Labelled], progress: float) -> Labelled:
        """A sample of the first pair, and of as many of the others as chance asks for."""

        def happens(chance: float) -> bool:
            return progress < self.until and sample_bernoulli(chance)

        def draw() -> Labelled:
            return self.canvas(list(islice(pairs, 4 if happens(self.ratio) else 1)), progress)

        first = draw()
        return _blend(first, draw()) if happens(self.mixup) else first

    def canvas(self, pairs: Sequence[Labelled], progress: float) -> Labelled:
        """One pair in the whole canvas, or four that meet at a random point."""
        height, width = self.size
        regions = [(0, 0, width, height)]
        if len(pairs) == 4:
            x, y = (int(side * np.random.uniform(0.25, 0.75)) for side in (width, height))
            regions = [(0, 0, x, y), (x, 0, width, y), (0, y, x, height), (x, y, width, height)]
        canvas = {name: np.full((height, width, 3), _GREY, np.uint8) for name in pairs[0].images}
        partial = dict.fromkeys(name for pair in pairs for name in pair.coverage)
        coverage = {name: np.full((height, width, 1), 255, np.uint8) for name in partial}
        spread = np.log(self.scales) * (1 if progress < self.until else 0.5)
        labels = []
        for pair, region in zip(pairs, regions, strict=True):
            image_size = np.array(next(iter(pair.images.values())).shape[:2])
            scale = np.exp(np.random.uniform(*spread)) * min(self.size / image_size)
            tile = self.prepare_tile(pair, scale, np.subtract(region[2:], region[:2]))
            labels.append(_paste(tile, canvas, coverage, region))
        boxes, classes, box_modes = map(np.concatenate, zip(*labels, strict=True))
        return Labelled(canvas, boxes, classes, coverage, box_modes)

    def prepare_tile(self, pair: Labelled, scale: float, tile_size: np.ndarray) -> Labelled:
        """Resize, jitter and flip a pair that will be pasted into (width, height) ``tile_size``."""
        old = np.array(next(iter(pair.images.values())).shape[:2])
        new = (old * scale).round().clip(min=1).astype(int)
        images = {name: resize(image, *new.tolist()) for name, image in pair.images.items()}
        images = {name: change_light(image, self.photometric) for name, image in images.items()}
        coverage = {name: resize_coverage(x, *new.tolist()) for name, x in pair.coverage.items()}
        boxes = pair.boxes * np.tile((new / old)[::-1], 2)
        if self.flip != "none" and np.random.rand() < 0.5:
            axis = int(self.flip == "horizontal")
            images = {name: np.flip(image, axis) for name, image in images.items()}
            coverage = {name: np.flip(mask, axis) for name, mask in coverage.items()}
            boxes[:, [1 - axis, 3 - axis]] = new[axis] - boxes[:, [3 - axis, 1 - axis]]
        return pair._replace(images=images, boxes=boxes, coverage=coverage)


def _blend(one: Labelled, other: Labelled) -> Labelled:
    images = {
        name: cv2.addWeighted(image, 0.5, other.images[name], 0.5, 0)
        for name, image in one.images.items()
    }
    coverage = {name: x & other.coverage.get(name, x) for name, x in one.coverage.items()}
    boxes, classes = np.vstack([one.boxes, other.boxes]), np.hstack([one.classes, other.classes])
    box_modes = np.hstack([one.get_box_modes(), other.get_box_modes()])
    return Labelled(images, boxes, classes, {**other.coverage, **coverage}, box_modes)


def _paste(
    pair: Labelled,
    canvas: Mapping[str, np.ndarray],
    coverage: Mapping[str, np.ndarray],
    region: Sequence[int],
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Paste a random crop into (x0, y0, x1, y1), and return its boxes, classes and box modes."""
    start, end = np.array(region[:2]), np.array(region[2:])
    size = np.array(next(iter(pair.images.values())).shape[1::-1])
    room = end - start - size
    corner = start + np.random.randint(room.clip(max=0), room.clip(min=0) + 1)
    low, high = np.maximum(start, corner), np.minimum(end, corner + size)
    (x0, y0), (x1, y1) = low - corner, high - corner
    for sources, targets in [(pair.images, canvas), (pair.coverage, coverage)]:
        for name, image in sources.items():
            targets[name][low[1] : high[1], low[0] : high[0]] = image[y0:y1, x0:x1]

    whole = pair.boxes + np.tile(corner, 2)
    boxes = whole.clip(np.tile(low, 2), np.tile(high, 2))
    before, after = (x[:, 2:] - x[:, :2] for x in (whole, boxes))
    is_cut = (whole != boxes).any(1)
    is_lost = (after.prod(1) < _LEAST_SHARE * before.prod(1)) | (after < _LEAST_SIDE).any(1)
    kept = ~(is_cut & is_lost) & (after > 0).all(1)
    return boxes[kept], pair.classes[kept], pair.get_box_modes()[kept]
