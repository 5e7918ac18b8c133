"""What a detector gets right and wrong at one threshold, with TIDE's kinds (Bolya et al., 2020)."""

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from .matching import Found, Modes, Truth, best_detections, close_pairs, match, sorted_objects
from .thresholds import f1

# Of a false alarm, the first that holds: it lies on an object of its class that a better box found;
# on one of another class; near one of its class; or none of these.
FALSE_ALARMS = ("duplicate", "confused", "misplaced", "background")
_ON, _NEAR = 0.5, 0.1  # IoUs


class Judged(NamedTuple):
    """One mode's verdicts."""

    counts: dict[str, np.ndarray]  # by "found", "missed" and kind of false alarm: in each image
    # (classes + 1, classes + 1), true by detected. The last row is nothing, and column, missed.
    confusion: np.ndarray
    missed: list[np.ndarray]  # for each image, the rows of its objects that were not found


def above(rows: Found, thresholds: np.ndarray) -> Found:
    return rows[rows[:, 4] >= thresholds.astype(rows.dtype)[rows[:, 5].astype(int)]]


def judge(truth: Truth, images: Sequence[Found], thresholds: np.ndarray, most: int) -> Judged:
    """``thresholds`` has the least score of each class."""
    classes, (objects, true_groups) = len(truth.classes), sorted_objects(truth)
    boxes, groups, turns = best_detections([above(x, thresholds) for x in images], classes, most)
    labels, true_labels, crowd = groups % classes, true_groups % classes, objects[:, 4] > 0
    pairs = close_pairs(boxes, groups, objects, true_groups, _ON)
    _, matched, chosen = match(pairs, turns, crowd, crowd, np.array([_ON]))
    is_false, is_missed = np.ones(len(boxes), bool), ~crowd
    is_false[matched] = is_missed[chosen] = False

    # Now across classes, with the false alarms alone.
    alarms = np.flatnonzero(is_false)
    near = close_pairs(
        boxes[alarms], groups[alarms] // classes, objects, true_groups // classes, _NEAR
    )
    found, other, overlap = (column[~crowd[near.objects]] for column in near)
    same, on = labels[alarms[found]] == true_labels[other], overlap >= _ON
    kinds = np.full(len(alarms), len(FALSE_ALARMS) - 1)
    for kind, holds in enumerate([same & on, ~same & on, same]):
        np.minimum.at(kinds, found[holds], kind)

    # A missed object counts as taken for the class of the best confused box that lies on it.
    taken_for = np.where(is_missed, classes, true_labels)
    unexplained = np.ones(len(alarms), bool)
    mistakes = np.flatnonzero(
        on & (kinds[found] == FALSE_ALARMS.index("confused")) & is_missed[other]
    )
    for pair in mistakes[np.lexsort((-overlap[mistakes], -boxes[alarms[found[mistakes]], 4]))]:
        if taken_for[other[pair]] == classes and unexplained[found[pair]]:
            taken_for[other[pair]], unexplained[found[pair]] = labels[alarms[found[pair]]], False
    confusion = np.zeros((classes + 1, classes + 1), int)
    np.add.at(confusion, (true_labels[~crowd], taken_for[~crowd]), 1)
    np.add.at(confusion[classes], labels[alarms[unexplained]], 1)

    owners = {"found": true_groups[~crowd & ~is_missed], "missed": true_groups[is_missed]}
    owners |= {name: groups[alarms[kinds == kind]] for kind, name in enumerate(FALSE_ALARMS)}
    counts = {k: np.bincount(x // classes, minlength=len(images)) for k, x in owners.items()}
    return Judged(counts, confusion, np.split(objects[is_missed], counts["missed"].cumsum()[:-1]))


def error_scores(judged: Mapping[str, Judged], modes: Modes) -> dict[str, float]:
    """Precision, recall and F1 in percent, false alarms an image, and the count of each error."""
    seen = {mode: np.array([own == mode for own in modes]) for mode in judged}
    totals = {
        kind: int(sum(own.counts[kind][seen[mode]].sum() for mode, own in judged.items()))
        for kind in ("found", "missed", *FALSE_ALARMS)
    }
    found, alarms = totals.pop("found"), sum(totals[kind] for kind in FALSE_ALARMS)
    objects = found + totals["missed"]
    return {
        "precision": 100 * found / (found + alarms) if found + alarms else math.nan,
        "recall": 100 * found / objects if objects else math.nan,
        "F1": float(f1(found, found + alarms, objects)) if objects else math.nan,
        "false_alarms": alarms / sum(mode is not None for mode in modes),
        **totals,
    }
