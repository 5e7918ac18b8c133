"""Finds the homography between two cameras from a few pairs."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from ..keys import evenly
from ..orientation import FLIPS
from ..warping import magnification, move, outline
from .edges import Grey
from .refine import refine
from .search import guesses

Pairs = Sequence[Sequence[Grey]]  # each has one image of each camera

_SEARCHED_PAIRS, _CANDIDATES = 10, 6
_DISTINCT = 0.06  # of its own width, by which a guess must differ from a better one
# Agreement is judged at this width. Finer pictures share their codecs' blocks, whatever they show.
JUDGED_WIDTH = 128
_LEAST_STRENGTH = 10.0
_SURE_ERROR, _SURE_QUARTER = 0.003, 3.5
CONCLUSIVE_STRENGTH = 25.0  # at which no other flip or lag need be tried
_MIN_FLIP_ADVANTAGE = 1.3  # over the strength with no flip, since a scene may be symmetric


class Alignment(NamedTuple):
    narrower: int  # which of the two cameras
    matrix: np.ndarray  # from its pixels to the other's
    strength: float = 0  # these three are as in refine.Fit
    error: float = np.inf
    weakest: float = 0
    flip: str = "none"  # of the second camera's images, before `matrix` applies

    @property
    def is_found(self) -> bool:
        """Whether the pictures agree far better than unrelated ones ever do."""
        return self.strength >= _LEAST_STRENGTH

    @property
    def is_sure(self) -> bool:
        """Edges on one side can fit well while the far corners are anywhere, so all must agree."""
        return self.is_found and self.error <= _SURE_ERROR and self.weakest >= _SURE_QUARTER


def _cameras(pairs: Pairs, narrower: int) -> tuple[list[Grey], list[Grey]]:
    return [pair[narrower] for pair in pairs], [pair[1 - narrower] for pair in pairs]


def improve(
    pairs: Pairs, start: Alignment, widths: Sequence[int], steps: int = 10, is_rigid: bool = False
) -> Alignment:
    """Refine an alignment at each of some resolutions in turn."""
    for width in widths:
        fit = refine(*_cameras(pairs, start.narrower), start.matrix, width, steps, is_rigid)
        start = Alignment(start.narrower, *fit)
    return start


def rough_alignment(pairs: Pairs) -> Alignment:
    """The best of all the ways in which either view could lie in the other."""
    pairs = evenly(pairs, _SEARCHED_PAIRS)
    found = [(x, narrower) for narrower in (0, 1) for x in guesses(*_cameras(pairs, narrower))]
    chosen: list[Alignment] = []
    for guess, narrower in sorted(found, key=lambda item: -item[0].score):
        start = Alignment(narrower, guess.matrix)
        if all(_distance(pairs, start, other) > _DISTINCT for other in chosen):
            chosen.append(start)
        if len(chosen) == _CANDIDATES:
            break
    improved = (improve(pairs, start, [72, JUDGED_WIDTH], 4, is_rigid=True) for start in chosen)
    return max(improved, key=lambda x: x.strength, default=Alignment(1, np.eye(3)))


def _distance(pairs: Pairs, one: Alignment, other: Alignment) -> float:
    """Between the places that they give the first's corners, as a share of that view's width."""
    size = pairs[0][one.narrower].shape
    theirs = other.matrix if one.narrower == other.narrower else np.linalg.inv(other.matrix)
    apart = move(outline(size), one.matrix) - move(outline(size), theirs)
    return np.linalg.norm(apart, axis=1).mean() / (size[1] * magnification(one.matrix, size))


def flip_second_images(pairs: Pairs, flip: str) -> Pairs:
    return [(first, FLIPS[flip].apply(second)) for first, second in pairs]


def search_flips(search: Callable[[str], Alignment]) -> Alignment:
    """Call ``search`` for each flip of the second camera, and return the strongest result."""
    unflipped = best = search("none")
    for flip in list(FLIPS)[1:]:
        if best.strength > CONCLUSIVE_STRENGTH:
            break
        flipped = search(flip)._replace(flip=flip)
        is_better = flipped.strength > max(best.strength, _MIN_FLIP_ADVANTAGE * unflipped.strength)
        if is_better and flipped.is_found:
            best = flipped
    return best


def _find_judged_alignment(pairs: Pairs) -> Alignment:
    return improve(pairs, rough_alignment(pairs), [JUDGED_WIDTH])


def find_alignment(pairs: Pairs) -> Alignment:
    judged = search_flips(lambda flip: _find_judged_alignment(flip_second_images(pairs, flip)))
    if not judged.is_found:
        return judged
    fine = improve(flip_second_images(pairs, judged.flip), judged, [200, 320])
    return judged._replace(matrix=fine.matrix, error=fine.error)
