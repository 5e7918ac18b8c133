"""Records whose cameras have separate labels, and the labels that such a pair gets.

Such a record has ``camera_labels``: for each camera, the ``annotations`` and the
``stated_annotations`` that replace the record's when that camera is used alone.
"""

from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np
import scipy
from pycocotools.mask import iou

from .objects import Annotation

CAMERA_LABELS = "camera_labels"
_SAME_OBJECT_IOU = 0.5
_MAX_SMALL_OBJECT_OFFSET = 32  # in pixels; a larger object may be displaced by its longer side
_MAX_OFFSET_CANDIDATES = 32

Matches = list[tuple[int, int]]  # indices into the first and the second camera's annotations


def select_camera_labels(record: dict[str, Any], mode: str) -> dict[str, Any]:
    """Return the record with the labels of ``mode``, if that is a camera with separate labels."""
    return record | record.get(CAMERA_LABELS, {}).get(mode, {})


def iterate_all_annotations(record: Mapping[str, Any]) -> Iterator[Annotation]:
    """Yield the pair's annotations, and then each camera's."""
    for labels in (record, *record.get(CAMERA_LABELS, {}).values()):
        yield from labels.get("annotations", [])


def map_annotations(
    record: dict[str, Any], convert: Callable[[Annotation], Annotation]
) -> dict[str, Any]:
    """Return a copy of the record with ``convert`` applied to all its training annotations."""
    converted = record | {"annotations": list(map(convert, record.get("annotations", [])))}
    if CAMERA_LABELS in record:
        converted[CAMERA_LABELS] = {
            camera: map_annotations(labels, convert)
            for camera, labels in record[CAMERA_LABELS].items()
        }
    return converted


def merge_annotations(
    first: list[Annotation], second: list[Annotation], *, compensate_offset: bool = True
) -> list[Annotation]:
    """Return the union of two cameras' objects. An object that both have keeps the first's box.

    Args:
        compensate_offset: also match the remaining boxes after shifting them by the offset between
            the cameras in this image.
    """
    if not first or not second:
        return first + second
    boxes_a, boxes_b = (np.array([x["bbox"] for x in items], float) for items in (first, second))
    classes_a, classes_b = (
        np.array([x["category_id"] for x in items]) for items in (first, second)
    )
    is_candidate = classes_a[:, None] == classes_b
    matches = _match_boxes(boxes_a, boxes_b, is_candidate)
    if compensate_offset and len(matches) < min(len(first), len(second)):
        matches += _match_displaced_boxes(boxes_a, boxes_b, is_candidate, matches)

    merged, unmatched = list(first), dict(enumerate(second))
    for index_a, index_b in matches:
        other = unmatched.pop(index_b)
        if merged[index_a]["iscrowd"] and not other["iscrowd"]:  # one camera resolves the object
            merged[index_a] = other
    return merged + list(unmatched.values())


def _match_boxes(boxes_a: np.ndarray, boxes_b: np.ndarray, is_candidate: np.ndarray) -> Matches:
    """Match (x, y, width, height) boxes one to one, where the (A, B) mask allows it."""
    overlap = iou(boxes_a, boxes_b, [0] * len(boxes_b))
    overlap[~is_candidate | (overlap < _SAME_OBJECT_IOU)] = 0
    assignment = scipy.optimize.linear_sum_assignment(overlap, maximize=True)
    return [pair for pair in zip(*assignment, strict=True) if overlap[pair]]


def _match_displaced_boxes(
    boxes_a: np.ndarray, boxes_b: np.ndarray, is_candidate: np.ndarray, matches: Matches
) -> Matches:
    """Match the boxes that ``matches`` lacks, under one translation of the second camera."""
    centers_a, centers_b = (boxes[:, :2] + boxes[:, 2:] / 2 for boxes in (boxes_a, boxes_b))
    offsets = centers_a[:, None] - centers_b  # (A, B, 2)
    if matches:
        rows, columns = np.transpose(matches)
        translations = np.median(offsets[rows, columns], axis=0, keepdims=True)
        is_candidate = is_candidate.copy()
        is_candidate[rows] = is_candidate[:, columns] = False
    else:
        distances = np.linalg.norm(offsets, axis=2)
        max_distances = boxes_a[:, 2:].max(1, keepdims=True).clip(min=_MAX_SMALL_OBJECT_OFFSET)
        is_near = is_candidate & (distances <= max_distances)
        translations = offsets[is_near][distances[is_near].argsort()[:_MAX_OFFSET_CANDIDATES]]
    alternatives = (
        _match_boxes(boxes_a, boxes_b + np.pad(translation, (0, 2)), is_candidate)
        for translation in translations
    )
    return max(alternatives, key=len, default=[])
