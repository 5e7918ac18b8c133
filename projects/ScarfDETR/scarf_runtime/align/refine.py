"""Moves a homography to where two cameras' edges agree best, and says how sure that is."""

from collections.abc import Sequence
from itertools import product
from typing import NamedTuple

import cv2
import numpy as np

from ..warping import magnification, move, outline, scaling
from .edges import Grey, correlation, edges, shrink, slopes, spectra
from .grid import Grid

_CELLS = (18, 24)  # in which the pull on the picture is summed
_BLOCK = 3  # cells to the side of a block. Blocks count as independent witnesses
_LONGEST_STEP, _SHORTEST_STEP = 1.0, 0.04  # of a corner, in pixels
_PEAK = 4  # pixels within which a correlation still belongs to its peak
# Scaling, turning and the two shifts, as combinations of a homography's eight entries.
_RIGID = np.array(
    [[1, 0, 0, 0, 1, 0, 0, 0], [0, -1, 0, 1, 0, 0, 0, 0], np.eye(8)[2], np.eye(8)[5]]
).T


class Fit(NamedTuple):
    matrix: np.ndarray  # from the narrower camera's pixels to the wider one's
    strength: float  # the edges' agreement, in standard deviations of that at wrong shifts
    error: float  # the corners' standard error, as a share of the wider picture's width
    weakest: float  # the least strength in a quarter of the narrower view


def _motions(points: np.ndarray) -> np.ndarray:
    """(N, 2, 8): how (N, 2) points move with each entry of a homography that is near identity."""
    (x, y), one, zero = points.T, np.ones(len(points)), np.zeros(len(points))
    across = [x, y, one, zero, zero, zero, -x * x, -x * y]
    down = [zero, zero, zero, x, y, one, -x * y, -y * y]
    return np.array([across, down]).transpose(2, 0, 1)


def _in_cells(firsts: Sequence[np.ndarray], seconds: Sequence[np.ndarray]) -> np.ndarray:
    """Each cell's mean of the products of some (H, W, 2) fields with others, summed over them."""
    total = np.zeros_like(firsts[0])
    for first, second in zip(firsts, seconds, strict=True):
        cv2.accumulateProduct(first, second, total)
    return cv2.resize(total, _CELLS[::-1], interpolation=cv2.INTER_AREA).sum(2).flatten()


class _Level:
    """The pairs at one resolution. Its coordinates are the template's pixels."""

    def __init__(
        self, narrow: Sequence[Grey], wide: Sequence[Grey], matrix: np.ndarray, width: int
    ):
        own = narrow[0].shape
        zoom = magnification(matrix, own)
        width = round(min(width * (own[1] / own[0] * 0.75) ** 0.5, own[1], own[1] * zoom))
        self._grid = Grid(own, wide[0].shape, matrix, max(width, 32))
        self.size, self._wide = self._grid.size, list(map(self._grid.shrink_wide, wide))
        self.template = edges(shrink(x, self.size) for x in narrow)
        self.slopes = list(zip(*map(slopes, self.template), strict=True))
        # Centred and about 1 long, so that a homography's entries are of one order.
        (height, width), self.half = self.size, self.size[1] / 2
        self._units = np.array(
            [[1, 0, (1 - width) / 2], [0, 1, (1 - height) / 2], [0, 0, self.half]]
        )
        centres = np.indices(_CELLS[::-1]).transpose(2, 1, 0).reshape(-1, 2)
        self.cells = _motions(move(centres, self._units @ scaling(_CELLS, self.size)))
        self.corners = _motions(move(outline(self.size), self._units))

    def seen(self, matrix: np.ndarray) -> list[np.ndarray]:
        """The wider camera's edges, on the template's grid."""
        return edges(self._grid.lay(x, matrix) for x in self._wide)

    def moved(self, matrix: np.ndarray, step: np.ndarray) -> np.ndarray:
        """``step`` is in pixels, for each of :func:`_motions`."""
        units = self._units @ self._grid.from_narrow
        change = np.eye(3) + np.append(step / self.half, 0).reshape(3, 3)
        return matrix @ np.linalg.solve(units, change @ units)

    def stiffness(self, others: Sequence[Sequence[np.ndarray]]) -> np.ndarray:
        """(8, 8): how fast the agreement with fields that have these slopes falls off."""
        moments = np.array([[_in_cells(a, b) for b in others] for a in self.slopes])
        matrix = np.einsum("nai,abn,nbj->ij", self.cells, moments, self.cells, optimize=True)
        return (matrix + matrix.T) / 2


def _give(level: _Level, seen: list[np.ndarray], whitening: np.ndarray) -> np.ndarray:
    """The inverse of the stiffness. Away from the peak, that must first be made positive."""
    stiffness = level.stiffness(list(zip(*map(slopes, seen), strict=True)))
    values, vectors = np.linalg.eigh(whitening @ stiffness @ whitening.T)
    axes = whitening.T @ vectors
    return axes / values.clip(max(values.mean() / 3, 0.01)) @ axes.T


def refine(
    narrow: Sequence[Grey],
    wide: Sequence[Grey],
    matrix: np.ndarray,
    width: int,
    steps: int,
    is_rigid: bool = False,
) -> Fit:
    """Newton's method, with the narrower view at about ``width`` pixels.

    Args:
        is_rigid: only scale, turn and shift it. From afar, perspective would fit the noise.
    """
    level, free = _Level(narrow, wide, matrix, width), _RIGID if is_rigid else np.eye(8)
    own_stiffness = level.stiffness(level.slopes)
    own_stiffness += 1e-6 * (1 + own_stiffness.trace()) * np.eye(8)  # a picture may have no edges
    whitening = np.linalg.solve(np.linalg.cholesky(free.T @ own_stiffness @ free), free.T)
    for _ in range(steps):
        seen = level.seen(matrix)
        pulls = -np.einsum("nai,an->ni", level.cells, [_in_cells(x, seen) for x in level.slopes])
        give = _give(level, seen, whitening)
        step = give @ pulls.sum(0)
        length = np.linalg.norm(level.corners @ step, axis=1).max()
        matrix = level.moved(matrix, step * _LONGEST_STEP / max(length, _LONGEST_STEP))
        if length < _SHORTEST_STEP:
            break

    # The blocks' pulls cancel out at the peak. How much they disagree tells how far off that is.
    blocks = pulls.reshape(_CELLS[0] // _BLOCK, _BLOCK, -1, _BLOCK, 8).sum((1, 3)).reshape(-1, 8)
    spread = np.sqrt(np.square(level.corners @ give @ blocks.T).sum((1, 2)).mean())
    own = narrow[0].shape
    pixel = magnification(matrix, own) * own[1] / level.size[1] / wide[0].shape[1]
    weakest = min(map(_strength, _quarters(level.template), _quarters(seen)))
    error = float((spread + length) * pixel)
    return Fit(matrix / matrix[2, 2], _strength(level.template, seen), error, weakest)


def _quarters(fields: list[np.ndarray]) -> list[list[np.ndarray]]:
    rows, columns = ((slice(-(-x // 2)), slice(x // 2, None)) for x in fields[0].shape[:2])
    return [[field[place] for field in fields] for place in product(rows, columns)]


def _strength(template: list[np.ndarray], seen: list[np.ndarray]) -> float:
    rows, columns = map(cv2.getOptimalDFTSize, template[0].shape[:2])
    theirs, own = (spectra(fields, (rows, columns)) for fields in (seen, template))
    scores = correlation(theirs, own.conj())
    # Near shifts are the fair comparison: they keep the sky on the sky, and the road on the road.
    reach = max(2 * _PEAK, min(rows, columns) // 6)
    near = np.roll(scores, reach, (0, 1))[: 2 * reach + 1, : 2 * reach + 1]
    is_wrong = np.abs(np.indices(near.shape) - reach).max(0) > _PEAK
    return float(scores[0, 0] / (np.sqrt(np.square(near[is_wrong]).mean()) + 1e-6))
