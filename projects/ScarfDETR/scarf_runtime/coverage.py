"""Where a camera sees: (H, W, 1) bytes, 255 there and 0 elsewhere. None stands for everywhere."""

from collections.abc import Mapping, Sequence
from functools import lru_cache

import cv2
import numpy as np

from .images import Size

GRID = 64  # a model is told what share of each cell of a grid this wide and high a camera sees
_NEARLY_ALL = 0.995  # a few dead pixels, or a calibration's thin rim, are no gap in a view


def unless_whole(coverage: np.ndarray) -> np.ndarray | None:
    """Round a mask that was resized or warped."""
    _, rounded = cv2.threshold(np.ascontiguousarray(coverage), 127, 255, cv2.THRESH_BINARY)
    is_whole = cv2.countNonZero(rounded) >= _NEARLY_ALL * rounded.size
    return None if is_whole else np.atleast_3d(rounded)


@lru_cache(maxsize=4)
def warped_coverage(
    homography: tuple[tuple[float, ...], ...], size: Size, frame: Size
) -> np.ndarray | None:
    """That of a whole image of ``size``. Callers share the array, and must not change it."""
    whole = np.full(size, 255, np.uint8)
    return unless_whole(cv2.warpPerspective(whole, np.array(homography, float), frame[::-1]))


def resize_coverage(coverage: np.ndarray, height: int, width: int) -> np.ndarray:
    size, nearest = (width, height), cv2.INTER_NEAREST_EXACT
    return np.atleast_3d(cv2.resize(coverage, size, interpolation=nearest))


def to_grid(coverage: np.ndarray) -> np.ndarray:
    """(GRID, GRID) shares from 0 to 1."""
    samples = resize_coverage(coverage, 4 * GRID, 4 * GRID)
    return cv2.resize(samples, (GRID, GRID), interpolation=cv2.INTER_AREA) / np.float32(255)


def both_grids(grids: Mapping[str, np.ndarray], cameras: Sequence[str]) -> np.ndarray:
    """(2, GRID, GRID). A camera that has no grid sees everything."""
    return np.stack([grids.get(x, np.ones((GRID, GRID), np.float32)) for x in cameras])


def in_view(boxes: np.ndarray, coverage: np.ndarray) -> np.ndarray:
    """Whether the camera sees at least half of each (x0, y0, x1, y1), as far as it is in frame."""
    limits = np.array(coverage.shape[1::-1])
    starts = np.floor(boxes[:, :2]).clip(0, limits - 1).astype(int)
    ends = np.ceil(boxes[:, 2:]).clip(starts + 1, limits).astype(int)
    parts = (coverage[y0:y1, x0:x1] for x0, y0, x1, y1 in np.hstack([starts, ends]))
    return np.array([2 * np.count_nonzero(part) >= part.size for part in parts], bool)
