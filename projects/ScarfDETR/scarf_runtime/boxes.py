"""One image's detections as arrays, and the ways to drop or demote those that overlap."""

from typing import NamedTuple

import numpy as np

_SOFT_NMS_IOU, _LEAST_SCORE = 0.8, 1e-3


class Boxes(NamedTuple):
    """An image's detections, best first. Boxes are (x0, y0, x1, y1), and the image spans 0..1."""

    boxes: np.ndarray
    scores: np.ndarray
    classes: np.ndarray

    def take(self, chosen: np.ndarray | list[int]) -> "Boxes":
        return Boxes(*(column[chosen] for column in self))


def overlaps(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """The IoU of each of some boxes with each of others."""
    width, height = (
        np.minimum.outer(a[:, i + 2], b[:, i + 2]) - np.maximum.outer(a[:, i], b[:, i])
        for i in (0, 1)
    )
    shared, areas = width.clip(0) * height.clip(0), ((x[:, 2:] - x[:, :2]).prod(1) for x in (a, b))
    return shared / (np.add.outer(*areas) - shared).clip(1e-12)


def _overlaps(found: Boxes) -> np.ndarray:
    """The IoU of every two boxes of one class, and 0 between classes."""
    return overlaps(found.boxes, found.boxes) * np.equal.outer(found.classes, found.classes)


def nms(found: Boxes, iou: float) -> Boxes:
    """Drop each box that overlaps a better one of its class by more than ``iou``, unless 0."""
    if not iou:
        return found
    doubles = np.triu(_overlaps(found) > iou, 1)
    kept = np.ones(len(doubles), dtype=bool)
    for index in np.flatnonzero(doubles.any(1)):
        if kept[index]:
            kept &= ~doubles[index]
    return found.take(kept)


def soft_nms(found: Boxes) -> Boxes:
    """Within a class, a better box scales the score of one that it overlaps much by 1 - IoU."""
    iou = _overlaps(found)
    factors = np.where(iou >= _SOFT_NMS_IOU, 1 - iou, 1)
    scores, order = found.scores.copy(), []
    waiting = np.ones(len(scores), dtype=bool)
    while waiting.any():
        order.append(best := int(np.where(waiting, scores, -1).argmax()))
        waiting[best] = False
        scores[waiting] *= factors[best, waiting]
        waiting &= scores >= _LEAST_SCORE
    return found._replace(scores=scores).take(order)


# What a detector may leave to be done outside its graph, by the name that an exported file stores.
FINISHES = {
    "none": lambda found: found,
    "drop_zeros": lambda found: found.take(found.scores > 0),
    "soft_nms": soft_nms,
}


def finish(found: Boxes, step: str, nms_iou: float) -> Boxes:
    """An image's detections from a detector's candidates."""
    return nms(FINISHES[step](found), nms_iou)
