"""COCO's average precision and recall, for any choice of a mode for each image."""

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from .matching import HIT, IGNORED, Found, Matcher, Modes, Ranking, Truth

_THRESHOLDS, _RECALLS = np.linspace(0.5, 0.95, 10), np.linspace(0, 1, 101)
_SIZES = {"": (-np.inf, np.inf), "s": (0, 32**2), "m": (32**2, 96**2), "l": (96**2, np.inf)}


class Setting(NamedTuple):
    """The matches of one choice of modes."""

    rankings: list[Ranking]  # by class
    objects: np.ndarray  # (sizes, images, classes), and 0 for an image that is left out
    classes: Sequence[str]

    def curves(self, size: int = 0, copies: np.ndarray | None = None) -> np.ndarray:
        """Precision by (IoU, recall, class); -1 for a class with no objects.

        Args:
            copies: how often each image counts, if not once: a bootstrap's draw.
        """
        copies = np.ones(self.objects.shape[1], int) if copies is None else copies
        curves = np.full((len(_THRESHOLDS), len(_RECALLS), len(self.classes)), -1.0)
        totals = copies @ self.objects[size]
        for label in np.flatnonzero(totals):
            images, _, fits, matched, _, outcomes = self.rankings[label]
            weights, fits, outcomes = copies[images], fits[size], outcomes[size]
            # Precision peaks only at hits, so the curve needs no point at what never matches.
            # A detection counts if it is a hit, or else is of this size and is not excused.
            own = weights[matched]
            changes = own * (np.where(outcomes, outcomes == HIT, fits[matched]) * 1 - fits[matched])
            counted = (weights * fits).cumsum()[matched] + changes.cumsum(1)
            hits = (own * (outcomes == HIT)).cumsum(1)
            precision = np.pad(hits / counted.clip(1), ((0, 0), (0, 1)))
            envelopes = np.maximum.accumulate(precision[:, ::-1], axis=1)[:, ::-1]
            for level, recall in enumerate(hits / totals[label]):
                curves[level, :, label] = envelopes[level, np.searchsorted(recall, _RECALLS)]
        return curves

    def main_scores(self, copies: np.ndarray | None = None) -> dict[str, float]:
        """AP, AP50 and AP75, in percent."""
        return _main_scores(self.curves(copies=copies))

    def scores(self) -> dict[str, float]:
        """All of COCO's scores, and each class's AP, in percent."""
        precision = self.curves()
        scores = _main_scores(precision)
        for size, name in list(enumerate(_SIZES))[1:]:
            scores[f"AP{name}"] = _mean(self.curves(size))
        scores |= {f"AR{most}": _mean(self._recalls(0, most)) for most in (1, 10)}
        scores |= {f"AR{name}": _mean(self._recalls(size)) for size, name in enumerate(_SIZES)}
        for metric, values in [("AP", precision), ("AP50", precision[0])]:
            for label, name in enumerate(self.classes):
                scores[f"{metric}-{name}"] = _mean(values[..., label])
        return scores

    def _recalls(self, size: int, most: float = np.inf) -> np.ndarray:
        """By class, with the ``most`` best detections of each image; -1 if it has no objects."""
        hits = [((x.outcomes[size] == HIT) & (x.turns < most)).sum(1).mean() for x in self.rankings]
        totals = self.objects[size].sum(0)
        return np.where(totals, hits / totals.clip(1), -1)

    def counts(self, thresholds: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """(classes, thresholds): the hits at an IoU of 0.5, and the detections that count."""
        hits, counted = [], []
        for ranking in self.rankings:
            kept = np.searchsorted(-ranking.scores, -thresholds, side="right")
            found, excused = (
                np.searchsorted(ranking.matched[ranking.outcomes[0, 0] == outcome], kept)
                for outcome in (HIT, IGNORED)
            )
            hits.append(found)
            counted.append(kept - excused)
        return np.array(hits), np.array(counted)


class AveragePrecision:
    """Called with a mode for each image, it gives that :class:`Setting`."""

    def __init__(
        self,
        truth: Truth,
        found: Mapping[str, Sequence[Found]],
        most: int = 100,
        by_size: bool = True,
    ):
        sizes = list(_SIZES.values())[: None if by_size else 1]
        self._matcher, self._classes = (
            Matcher(truth, found, most, _THRESHOLDS, sizes),
            truth.classes,
        )

    def __call__(self, modes: Modes) -> Setting:
        return Setting(self._matcher.pick(modes), self._matcher.count_objects(modes), self._classes)


def _main_scores(precision: np.ndarray) -> dict[str, float]:
    return {"AP": _mean(precision), "AP50": _mean(precision[0]), "AP75": _mean(precision[5])}


def _mean(values: np.ndarray) -> float:
    """In percent, and NaN if there were no objects."""
    valid = values[values >= 0]
    return float(100 * valid.mean()) if valid.size else math.nan
