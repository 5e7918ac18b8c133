"""Joins several looks at one frame. A score here is a vote: 0.5 at the teacher's threshold."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import scipy

from scarf_runtime.boxes import Boxes, nms, overlaps
from scarf_runtime.coverage import in_view

SURE, DOUBTFUL = 0.3, 0.1  # the least mean votes of a label, and of an ignore region
_FAINTEST = 0.05
_SAME_IOU, _DOUBLE_IOU = 0.6, 0.5  # of two looks' boxes on one object, and within one look
_LINK_IOU = 0.3  # of an object's boxes in neighbouring frames


class Look(NamedTuple):
    found: Boxes
    weight: float
    coverage: np.ndarray | None = None  # it has no vote on what it cannot see


def as_votes(found: Boxes, thresholds: np.ndarray) -> Boxes:
    """One box for each object, with scores stretched to put its class's threshold at 0.5."""
    scores, middle = found.scores, thresholds.clip(0.01, 0.99)[found.classes]
    votes = np.where(scores < middle, scores / middle, 1 + (scores - middle) / (1 - middle)) / 2
    has_area = (found.boxes[:, 2:] > found.boxes[:, :2]).all(1)
    return nms(found._replace(scores=votes).take((votes >= _FAINTEST) & has_area), _DOUBLE_IOU)


def _joined(parts: Sequence[Boxes]) -> Boxes:
    return Boxes(*map(np.concatenate, zip(*parts, strict=True)))


def _links(a: Boxes, b: Boxes) -> np.ndarray:
    return overlaps(a.boxes, b.boxes) * np.equal.outer(a.classes, b.classes)


def _voters(look: Look, boxes: np.ndarray) -> np.ndarray:
    if look.coverage is None:
        return np.full(len(boxes), look.weight)
    return look.weight * in_view(boxes * (look.coverage.shape[1::-1] * 2), look.coverage)


def fuse(looks: Sequence[Look]) -> Boxes:
    """Each object's mean box, and its mean vote. A look that missed it votes 0."""
    every = _joined([look.found for look in looks])
    owners = np.repeat(np.arange(len(looks)), [len(look.found.scores) for look in looks])
    votes = every.scores * np.array([look.weight for look in looks])[owners]
    iou = _links(every, every)
    iou[iou < _SAME_IOU] = 0
    free, centres, boxes, sums = np.ones(len(votes), bool), [], [], []
    agreement = iou @ votes  # of each box, with those that are free
    while free.any():
        # The box that most others agree with takes the closest one of each look.
        centres.append(centre := int(np.where(free, agreement, -1).argmax()))
        near = np.flatnonzero(free & (iou[centre] > 0))
        near = near[np.argsort(-iou[centre, near], kind="stable")]
        members = near[np.unique(owners[near], return_index=True)[1]]
        taken = np.union1d(members, centre)
        free[taken] = False
        agreement -= votes[taken] @ iou[taken]
        boxes.append(np.average(every.boxes[members], 0, votes[members] * every.scores[members]))
        sums.append(votes[members].sum())
    means = np.reshape(boxes, (-1, 4))
    voters = np.sum([_voters(look, means) for look in looks], axis=0)
    return Boxes(means, np.divide(sums, voters).clip(max=1), every.classes[centres])


def _same_objects(a: Boxes, b: Boxes) -> tuple[np.ndarray, np.ndarray]:
    """Indices that link two frames one to one, so that no stray box shares another's track."""
    iou = _links(a, b)
    worth = iou * (iou >= _LINK_IOU) * np.outer(a.scores, b.scores)
    first, second = scipy.optimize.linear_sum_assignment(worth, maximize=True)
    is_linked = worth[first, second] > 0
    return first[is_linked], second[is_linked]


def with_neighbours(found: Boxes, before: Boxes, after: Boxes) -> Boxes:
    """Let the frames just before and after have a say, through each object's short track.

    A flicker loses half of its vote. A gap in a track gets a box, though never a sure one.
    """
    support = np.zeros(len(found.scores))
    for neighbour in (before, after):
        own, theirs = _same_objects(found, neighbour)
        support[own] += neighbour.scores[theirs]
    tracked = found._replace(scores=found.scores / 2 + support / 4)
    first, last = _same_objects(before, after)
    votes = np.minimum(before.scores[first], after.scores[last]) * SURE * 0.99
    gaps = Boxes((before.boxes[first] + after.boxes[last]) / 2, votes, before.classes[first])
    return _joined([tracked, gaps.take(_links(gaps, found).max(1, initial=0) < _LINK_IOU)])


def verdicts(found: Boxes) -> tuple[Boxes, Boxes]:
    """The labels, and the ignore regions, which have no class."""
    found = nms(found.take(np.argsort(-found.scores, kind="stable")), _DOUBLE_IOU)
    is_sure = found.scores >= SURE
    regions = found.take(~is_sure & (found.scores >= DOUBTFUL))
    return found.take(is_sure), nms(regions._replace(classes=0 * regions.classes), _DOUBLE_IOU)
