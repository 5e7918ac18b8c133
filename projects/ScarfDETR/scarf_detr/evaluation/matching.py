"""COCO's matching of detections to objects, for all images at once, as pycocotools has it."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple, Self

import numpy as np
from detectron2.structures import BoxMode

from ..data.camera_labels import CAMERA_LABELS, select_camera_labels

# One image's detections: (n, 6) rows of x, y, width, height, score and class.
Found = np.ndarray
NOTHING: Found = np.empty((0, 6))
Modes = Sequence[str | None]  # the mode that each image is seen in; None leaves it out
HIT, IGNORED = 1, -1  # the latter matches a crowd region, or an object of another size

_PAIRS_AT_ONCE = 1 << 18  # of a detection and an object; it bounds the memory for crowded images


def true_objects(record: dict[str, Any]) -> list[dict[str, Any]]:
    """The objects as the labels state them. Training clips and drops boxes, but COCO does not."""
    return record.get("stated_annotations") or record.get("annotations", [])


def true_boxes(record: dict[str, Any]) -> np.ndarray:
    """(n, 7) rows of x, y, width, height, crowd flag, class and area, which may be a mask's."""
    rows = []
    for item in true_objects(record):
        box = BoxMode.convert(item["bbox"], item["bbox_mode"], BoxMode.XYWH_ABS)
        area = item.get("area", box[2] * box[3])
        rows.append([*box, item.get("iscrowd", 0), item["category_id"], area])
    return np.array(rows, dtype=np.float64).reshape(-1, 7)


def corners_of(rows: np.ndarray) -> np.ndarray:
    """(x0, y0, x1, y1) of rows that begin with x, y, width and height."""
    return np.hstack([rows[:, :2], rows[:, :2] + rows[:, 2:4]])


class Truth(NamedTuple):
    """All that scoring needs of a set's labels."""

    images: Sequence[np.ndarray]  # as true_boxes gives them
    ranks: np.ndarray  # each image's place in the order of the ids, by which COCO ranks ties
    classes: Sequence[str]
    camera_images: Mapping[str, Sequence[np.ndarray]] = {}  # for cameras with separate labels

    @classmethod
    def of(
        cls,
        records: Sequence[dict[str, Any]],
        classes: Sequence[str],
        get_boxes: Callable[[dict[str, Any]], np.ndarray] = true_boxes,
    ) -> Self:
        ids = np.array([record.get("image_id", index) for index, record in enumerate(records)])
        cameras = sorted({name for record in records for name in record.get(CAMERA_LABELS, ())})
        camera_images = {
            camera: [get_boxes(select_camera_labels(record, camera)) for record in records]
            for camera in cameras
        }
        ranks = ids.argsort(kind="stable").argsort()
        return cls(list(map(get_boxes, records)), ranks, classes, camera_images)

    def count_objects(self) -> np.ndarray:
        """Count the objects that are not ignore regions, by (image, class)."""
        class_indices = (rows[rows[:, 4] == 0, 5].astype(int) for rows in self.images)
        return np.array([np.bincount(x, minlength=len(self.classes)) for x in class_indices])

    def select_mode(self, mode: str) -> Self:
        """Return the ground truth that the detections of ``mode`` are scored against."""
        return self._replace(images=self.camera_images.get(mode, self.images), camera_images={})


class Ranking(NamedTuple):
    """One class's detections, best first. Few match anything, and only those have outcomes."""

    images: np.ndarray  # (n,)
    scores: np.ndarray  # (n,)
    fits: np.ndarray  # (sizes, n): whether the detection's own area is of that size
    matched: np.ndarray  # (m,), the places in this ranking of those that match at some IoU
    turns: np.ndarray  # (m,), their places among their own image's detections of the class
    outcomes: np.ndarray  # (sizes, thresholds, m): HIT, IGNORED or 0

    def at_lowest_iou(self) -> np.ndarray:
        """(n,) outcomes, among objects of any size."""
        outcomes = np.zeros(len(self.scores), np.int8)
        outcomes[self.matched] = self.outcomes[0, 0]
        return outcomes


def stack(images: Sequence[np.ndarray], classes: int) -> tuple[np.ndarray, np.ndarray]:
    """All rows, and the group of each: image * classes + class."""
    rows = np.concatenate(images, dtype=np.float64)
    owners = np.repeat(np.arange(len(images)), list(map(len, images)))
    return rows, owners * classes + rows[:, 5].astype(int)


def _index_within_groups(groups: np.ndarray) -> np.ndarray:
    """Each item's place within its run of equal, sorted ``groups``."""
    indices = np.arange(len(groups))
    return indices - np.maximum.accumulate(indices * (np.diff(groups, prepend=-1) != 0))


def _overlap(boxes: np.ndarray, objects: np.ndarray) -> np.ndarray:
    """Row by row: the IoU, or for a crowd region the share of the box that it covers."""
    width, height = (
        np.minimum(boxes[:, i] + boxes[:, i + 2], objects[:, i] + objects[:, i + 2])
        - np.maximum(boxes[:, i], objects[:, i])
        for i in (0, 1)
    )
    shared, own = width.clip(0) * height.clip(0), boxes[:, 2] * boxes[:, 3]
    whole = np.where(objects[:, 4], own, own + objects[:, 2] * objects[:, 3] - shared)
    return np.divide(shared, whole, out=np.zeros_like(shared), where=shared > 0)


class Pairs(NamedTuple):
    """Detections and the objects that they overlap: the most first, and of equals the last."""

    found: np.ndarray
    objects: np.ndarray
    overlap: np.ndarray


def close_pairs(
    boxes: np.ndarray, groups: np.ndarray, truth: np.ndarray, true_groups: np.ndarray, least: float
) -> Pairs:
    """Those within each group that overlap by ``least`` or more. ``true_groups`` are sorted."""
    first = np.searchsorted(true_groups, groups)
    counts = np.searchsorted(true_groups, groups, side="right") - first
    cuts = np.searchsorted(counts.cumsum(), np.arange(_PAIRS_AT_ONCE, counts.sum(), _PAIRS_AT_ONCE))
    parts = []
    for part in np.split(np.arange(len(boxes)), cuts):
        found = np.repeat(part, counts[part])
        objects = first[found] + _index_within_groups(found)
        overlap = _overlap(boxes.take(found, 0), truth.take(objects, 0))
        close = np.flatnonzero(overlap >= least)
        close = close[np.lexsort((-objects[close], -overlap[close], found[close]))]
        parts.append((found[close], objects[close], overlap[close]))
    return Pairs(*map(np.concatenate, zip(*parts, strict=True)))


def match(
    pairs: Pairs, turns: np.ndarray, crowd: np.ndarray, ignored: np.ndarray, thresholds: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Every match, as vectors of the threshold's index, the detection and the object.

    In turn, each detection takes its first free object. It takes an ignored one only if it has no
    other, and a crowd region stays free. Groups share no objects, so all take a turn together.

    Args:
        turns: each detection's place within its group, best first.
    """
    found, objects, overlap = pairs
    order = (2 * (turns[found] * len(turns) + found) + ignored[objects]).argsort(kind="stable")
    taken, matches = np.zeros((len(thresholds), len(crowd)), dtype=bool), []
    for turn in np.split(order, np.flatnonzero(np.diff(turns[found[order]])) + 1):
        level, pair = np.nonzero(~taken[:, objects[turn]] & (overlap[turn] >= thresholds[:, None]))
        best = np.diff(level * len(turns) + found[turn[pair]], prepend=-1) != 0
        level, pair = level[best], turn[pair[best]]
        taken[level, objects[pair]] = ~crowd[objects[pair]]
        matches.append((level, found[pair], objects[pair]))
    levels, detections, chosen = map(np.concatenate, zip(*matches, strict=True))
    return levels, detections, chosen


def sorted_objects(truth: Truth) -> tuple[np.ndarray, np.ndarray]:
    """All the objects and their groups, in the order of the groups."""
    objects, groups = stack(truth.images, len(truth.classes))
    order = groups.argsort(kind="stable")
    return objects[order], groups[order]


def best_detections(
    images: Sequence[Found], classes: int, most: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The ``most`` best rows of each group, with their groups and their places within them."""
    # Many small sorts stay in the cache, and so are faster than one of everything.
    boxes, groups = stack([x[np.lexsort((-x[:, 4], x[:, 5]))] for x in images], classes)
    turns = _index_within_groups(groups)
    return boxes[turns < most], groups[turns < most], turns[turns < most]


class Matcher:
    """Matches each mode's detections once. A setting then only picks among those matches.

    Args:
        most: only this many of an image's best detections of a class count.
        sizes: ranges of area, the first of which takes in everything.
    """

    def __init__(
        self,
        truth: Truth,
        found: Mapping[str, Sequence[Found]],
        most: int,
        thresholds: np.ndarray,
        sizes: Sequence[tuple[float, float]] = ((-np.inf, np.inf),),
    ):
        def fits(areas: np.ndarray) -> np.ndarray:
            return np.array([(areas >= low) & (areas <= high) for low, high in sizes])

        classes, self._modes = len(truth.classes), list(found)
        # The last row stays zero, for the images that a setting leaves out.
        self._counts = np.zeros((len(found) + 1, len(truth.images), len(sizes), classes), int)

        # A detection's slot is its column in the table of outcomes, or -1 if it never matches.
        columns, tables, used = [], [], 0
        for mode, images in enumerate(found.values()):
            objects, true_groups = sorted_objects(truth.select_mode(self._modes[mode]))
            crowd = objects[:, 4] > 0
            wanted = fits(objects[:, 6]) & ~crowd
            for size, mask in enumerate(wanted):
                counts = np.bincount(true_groups[mask], minlength=len(truth.images) * classes)
                self._counts[mode, :, size] = counts.reshape(-1, classes)
            boxes, groups, turns = best_detections(images, classes, most)
            pairs = close_pairs(boxes, groups, objects, true_groups, thresholds.min())
            matches = [match(pairs, turns, crowd, ~own, thresholds) for own in wanted]
            matched = np.unique(np.concatenate([detections for _, detections, _ in matches]))
            table = np.zeros((len(sizes), len(thresholds), len(matched)), np.int8)
            for size, (levels, detections, chosen) in enumerate(matches):
                outcomes = np.where(wanted[size, chosen], HIT, IGNORED)
                table[size, levels, np.searchsorted(matched, detections)] = outcomes
            slots = np.full(len(boxes), -1)
            slots[matched], used = used + np.arange(len(matched)), used + len(matched)
            in_size_range = fits(boxes[:, 2] * boxes[:, 3])
            columns.append((np.full(len(boxes), mode), groups, boxes[:, 4], in_size_range, slots))
            tables.append((turns[matched], table))
        self._turns, self._outcomes = _joined(tables)
        modes, groups, scores, in_size_range, slots = _joined(columns)
        order = np.lexsort((truth.ranks[groups // classes], -scores, groups % classes))
        ends = np.bincount(groups % classes, minlength=classes).cumsum()
        self._classes = [
            (modes[own], groups[own] // classes, scores[own], in_size_range[:, own], slots[own])
            for own in np.split(order, ends[:-1])
        ]

    def _get_mode_indices(self, modes: Modes) -> np.ndarray:
        return np.array([-1 if mode is None else self._modes.index(mode) for mode in modes])

    def count_objects(self, modes: Modes) -> np.ndarray:
        """Count the objects by (size, image, class), with each image in its entry of ``modes``."""
        return self._counts[self._get_mode_indices(modes), np.arange(len(modes))].swapaxes(0, 1)

    def pick(self, modes: Modes) -> list[Ranking]:
        """Each class's ranking, when each image is seen in its entry of ``modes``."""
        wanted = self._get_mode_indices(modes)
        rankings = []
        for own, *columns in self._classes:
            chosen = np.flatnonzero(own == wanted[columns[0]])
            images, scores, fits, slots = (column.take(chosen, axis=-1) for column in columns)
            matched = np.flatnonzero(slots >= 0)
            turns, outcomes = self._turns[slots[matched]], self._outcomes[..., slots[matched]]
            rankings.append(Ranking(images, scores, fits, matched, turns, outcomes))
        return rankings


def _joined(parts: Sequence[Sequence[np.ndarray]]) -> list[np.ndarray]:
    return [np.concatenate(column, axis=-1) for column in zip(*parts, strict=True)]
