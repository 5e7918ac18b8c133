"""Finds by how much one camera's video lags the other's."""

from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np

from ..keys import evenly
from ..orientation import FLIPS
from .edges import Grey, edge_field, shrink
from .grid import Grid
from .views import CONCLUSIVE_STRENGTH, Alignment, flip_second_images, rough_alignment, search_flips

Clip = Sequence[Grey]  # frames at one rate, which both cameras share

_LEAST_OVERLAP = 0.4  # of the shorter clip
_GUESSES, _WIDTH = 2, 80
_SLOW, _PEAK = 0.5, 0.3  # in seconds: changes that are too slow to tell a time, and a peak's width
_LEAST_STRENGTH = 8.0  # of the best lag, in standard deviations of the others


class Lag(NamedTuple):
    frames: int  # by which the second camera shows a thing later
    is_sure: bool


def _along_lags(first: np.ndarray, second: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Lags, and how well two (frames, features) series agree at each, in units of their noise."""
    products, least = first @ second.T, max(1, int(_LEAST_OVERLAP * min(len(first), len(second))))
    lags = np.arange(least - len(first), len(second) - least + 1)
    diagonals = (products.diagonal(lag) for lag in lags)
    return lags, np.array([x.sum() / len(x) ** 0.5 for x in diagonals])


def _changes(series: np.ndarray, frames: float) -> np.ndarray:
    """What differs from the mean of the frames around."""
    return series - cv2.blur(series, (1, 2 * max(1, round(frames)) + 1))


def _activity(clip: Clip, rate: float) -> np.ndarray:
    """(frames, 1): how much moves. That needs no alignment, but is only a hint."""
    small = np.nan_to_num([shrink(x, (24, 32)).flatten() for x in clip])
    small = (small - small.mean(1, keepdims=True)) / (small.std(1, keepdims=True) + 1)
    amount = np.sqrt(np.abs(_changes(small, rate / 8)).mean(1, keepdims=True))
    return _changes(amount, 2 * rate)


def _guesses(clips: Sequence[Clip], rate: float) -> list[int]:
    lags, scores = _along_lags(*(_activity(clip, rate) for clip in clips))
    chosen = [0]
    for lag in lags[np.argsort(-scores)].tolist():
        if len(chosen) <= _GUESSES and min(abs(lag - x) for x in chosen) > _PEAK * rate / 2:
            chosen.append(lag)
    return chosen


def _pairs(clips: Sequence[Clip], lag: int) -> list[tuple[Grey, Grey]]:
    return list(zip(clips[0][max(0, -lag) :], clips[1][max(0, lag) :], strict=False))


def _fields(clips: Sequence[Clip], alignment: Alignment) -> list[np.ndarray]:
    """For each camera, (frames, features): its edges in the part of the picture that both see."""
    narrow, wide = clips[alignment.narrower], clips[1 - alignment.narrower]
    grid = Grid(narrow[0].shape, wide[0].shape, alignment.matrix, _WIDTH)
    views = [
        [shrink(x, grid.size) for x in narrow],
        [grid.lay(grid.shrink_wide(x), alignment.matrix) for x in wide],
    ]
    fields = [np.array([edge_field(x).flatten() for x in view]) for view in views]
    return fields[::-1] if alignment.narrower else fields


def find_lag(clips: Sequence[Clip], rate: float) -> Lag:
    """The lag at which edges come and go together. In a still scene there is none to find."""
    candidate_lags = _guesses(clips, rate)

    def align_at_best_lag(flip: str) -> Alignment:
        alignments = []
        for lag in candidate_lags:
            pairs = flip_second_images(evenly(_pairs(clips, lag), 8), flip)
            alignments.append(rough_alignment(pairs))
            if alignments[-1].strength > CONCLUSIVE_STRENGTH:
                break
        return max(alignments, key=lambda alignment: alignment.strength)

    alignment = search_flips(align_at_best_lag)
    clips = [clips[0], list(map(FLIPS[alignment.flip].apply, clips[1]))]
    lags, scores = _along_lags(*(_changes(x, _SLOW * rate) for x in _fields(clips, alignment)))
    best = int(lags[scores.argmax()])
    others = scores[np.abs(lags - best) > _PEAK * rate]
    noise = np.sqrt(np.square(others).mean()) if len(others) >= 10 else np.inf
    # A walker's steps, or the key frames of two codecs, agree at several lags.
    has_one_peak = (np.diff(lags[scores > scores.max() / 2]) == 1).all()
    is_sure = has_one_peak and scores.max() > _LEAST_STRENGTH * noise
    return Lag(best if is_sure else 0, bool(is_sure))
