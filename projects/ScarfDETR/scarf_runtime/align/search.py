"""Tries every scale, turn and shift of one camera's view within the other's, on small pictures."""

from collections.abc import Iterator, Sequence
from functools import cache
from typing import NamedTuple

import cv2
import numpy as np

from ..images import Size
from ..warping import scaling
from .edges import Grey, at_width, correlation, edges, shrink, spectra
from .grid import view_through

_AREA = 72 * 54  # of the narrower view, in pixels
_SCALES = np.geomspace(0.26, 1.08, 25)  # the narrower view's share of the other's width
_TURNS = np.linspace(-10.5, 10.5, 7)  # in degrees
_OVERHANG = 0.4  # the share of the narrower view that may lie outside the other


class Guess(NamedTuple):
    score: float
    matrix: np.ndarray  # from the narrower camera's pixels to the wider one's


def guesses(narrow: Sequence[Grey], wide: Sequence[Grey]) -> Iterator[Guess]:
    """The best shift for each scale and turn. The narrower view has one size in all of them."""
    own = narrow[0].shape
    height, width = size = at_width(own, (_AREA * own[1] / own[0]) ** 0.5)
    small, middle = [shrink(x, size) for x in narrow], ((width - 1) / 2, (height - 1) / 2)
    turns = [np.vstack([cv2.getRotationMatrix2D(middle, x, 1), [0, 0, 1]]) for x in _TURNS]
    templates = [edges(view_through(x, np.linalg.inv(turn), size) for x in small) for turn in turns]

    @cache
    def conjugates(padded: Size) -> list[np.ndarray]:
        return [spectra(fields, padded).conj() for fields in templates]

    overhang = (_OVERHANG * np.array(size)).astype(int)
    for scale in _SCALES:
        other = at_width(wide[0].shape, width / scale)
        spans = np.array(other) - size + 2 * overhang + 1  # the shifts to try, down and across
        if spans.min() < 1:
            continue
        rows, columns = (cv2.getOptimalDFTSize(x + -x % 32) for x in (other + overhang).tolist())
        padded = max(rows, height), max(columns, width)
        scene = spectra(edges(shrink(x, other) for x in wide), padded)
        for turn, template in zip(turns, conjugates(padded), strict=True):
            scores = np.roll(correlation(scene, template), overhang, (0, 1))
            _, score, _, place = cv2.minMaxLoc(scores[: spans[0], : spans[1]])
            placed = turn.copy()
            placed[:2, 2] += place - overhang[::-1]
            yield Guess(score, scaling(other, wide[0].shape) @ placed @ scaling(own, size))
