"""Finds the thresholds that give the best F1, at an IoU of 0.5."""

import math
from collections.abc import Mapping, Sequence
from statistics import fmean

import numpy as np

from scarf_runtime.thresholds import Thresholds

from .coco import Setting

Counts = np.ndarray | int
STEPS = np.linspace(0, 1, 101)
MIN_OBJECT_COUNT, _MIN_OBJECTS_PER_CLASS = 10, 30  # with fewer, chance would choose
_PREFIX = "threshold-"
_PLATEAU = 1.0  # points of F1 below the best


def f1(hits: Counts, detections: Counts, objects: Counts) -> np.ndarray:
    """In percent."""
    return 200 * hits / np.maximum(detections + objects, 1)


def _middle_of_the_best(curve: np.ndarray) -> float:
    """The peak itself is noise, and often lies at the edge of a cliff."""
    return round(float(np.median(STEPS[curve >= curve.max() - _PLATEAU])), 3)


def threshold_scores(setting: Setting, *, always_choose: bool = False) -> dict[str, float]:
    """The best F1 that one threshold gives, and a threshold for each class; NaN for no advice.

    A class with few objects gets the threshold that suits all the classes together.

    Args:
        always_choose: give thresholds for any number of objects. With no true positive, they keep
            about as many detections as there are objects.
    """
    (hits, detections), objects = setting.counts(STEPS), setting.objects[0].sum(0)
    together = f1(hits.sum(0), detections.sum(0), objects.sum())
    shared = math.nan
    if together.any() and (always_choose or objects.sum() >= MIN_OBJECT_COUNT):
        shared = _middle_of_the_best(together)
    elif always_choose and objects.any():
        shared = round(float(STEPS[detections.sum(0) >= objects.sum()].max(initial=0)), 3)
    scores = {"best_F1": float(together.max()) if objects.any() else math.nan}
    curves = f1(hits, detections, objects[:, None])
    for name, curve, count in zip(setting.classes, curves, objects, strict=True):
        has_its_own = count >= _MIN_OBJECTS_PER_CLASS and curve.any()
        scores[_PREFIX + name] = _middle_of_the_best(curve) if has_its_own else shared
    return scores


def choose_thresholds(
    old: Thresholds, sets: Sequence[Mapping[str, Mapping[str, float]]], modes: Sequence[str]
) -> Thresholds:
    """What the scores of some data sets advise, and ``old`` wherever they have no advice."""
    advice: dict[tuple[str, str], list[float]] = {}
    for scores in sets:
        for mode in modes:
            for metric, value in scores.get(mode, {}).items():
                if metric.startswith(_PREFIX) and not math.isnan(value):
                    advice.setdefault((mode, metric.removeprefix(_PREFIX)), []).append(value)
    chosen = {(mode, name): score for mode, name, score in old.rows}
    chosen |= {key: round(fmean(values), 3) for key, values in advice.items()}
    return Thresholds(([*key, score] for key, score in chosen.items()), old.default)
