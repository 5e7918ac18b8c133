"""The log-average miss rate in KAIST's "reasonable" setting (Hwang et al., 2015)."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from .matching import HIT, IGNORED, Found, Matcher, Modes, Ranking, Truth, true_boxes, true_objects

_MIN_HEIGHT, _MAX_OCCLUSION, _MARGIN = 55, 1, 5
# False positives per image: nine steps from 0.01 to 1, rounded as the public script has them.
_RATES = np.logspace(-2, 0, 9).round(4)


def _reasonable(record: dict[str, Any]) -> np.ndarray:
    """The true boxes, with the small, the mostly hidden and those at the edge as ignore regions."""
    boxes = true_boxes(record)
    corner, size = boxes[:, :2], boxes[:, 2:4]
    far_side = np.array([record["width"], record["height"]]) - _MARGIN
    occlusion = np.array([item.get("occlusion", 0) for item in true_objects(record)])
    at_edge = ((corner < _MARGIN) | (corner + size > far_side)).any(1)
    boxes[at_edge | (size[:, 1] < _MIN_HEIGHT) | (occlusion > _MAX_OCCLUSION), 4] = 1
    return boxes


class MissRate:
    def __init__(
        self, records: Sequence[dict[str, Any]], truth: Truth, found: Mapping[str, Sequence[Found]]
    ):
        reasonable = Truth.of(records, truth.classes, _reasonable)
        self._matcher = Matcher(reasonable, found, 1000, np.array([0.5]))

    def __call__(self, modes: Modes) -> dict[str, float]:
        """The miss rate in percent, as the mean over the classes that have objects."""
        seen = np.array([mode is not None for mode in modes])
        object_counts = self._matcher.count_objects(modes)[0].sum(0)
        classes = zip(self._matcher.pick(modes), object_counts, strict=True)
        rates = [_log_average(found, objects, seen.sum()) for found, objects in classes if objects]
        return {"MR": float(100 * np.mean(rates)) if rates else float("nan")}


def _log_average(found: Ranking, objects: int, images: int) -> float:
    outcomes = found.at_lowest_iou()
    hit = outcomes[outcomes != IGNORED] == HIT
    recall = np.concatenate([[0], np.cumsum(hit) / objects])
    reached = np.searchsorted(np.cumsum(~hit) / images, _RATES, side="right")
    return float(np.exp(np.log(np.maximum(1 - recall[reached], 1e-10)).mean()))
