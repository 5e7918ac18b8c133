"""Brings two cameras' pictures onto one small grid, which spans the narrower view."""

import cv2
import numpy as np

from ..images import Size
from ..warping import magnification, scaling
from .edges import Grey, at_width, shrink


def view_through(grey: Grey, matrix: np.ndarray, size: Size) -> Grey:
    """The picture of ``size`` whose pixels ``matrix`` takes to those of ``grey``."""
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    return cv2.warpPerspective(grey, matrix, size[::-1], flags=flags, borderValue=(np.nan,))


class Grid:
    """Each ``matrix`` here goes from the narrower camera's pixels to the wider one's."""

    def __init__(self, narrow: Size, wide: Size, matrix: np.ndarray, width: int):
        self.size = at_width(narrow, width)
        share = width / narrow[1] / magnification(matrix, narrow)
        self._wide_size = at_width(wide, wide[1] * min(1, share))
        self.from_narrow = scaling(narrow, self.size)
        self._from_wide = scaling(wide, self._wide_size)

    def shrink_wide(self, grey: Grey) -> Grey:
        """To the grid's resolution, so that :meth:`lay` does not alias."""
        return shrink(grey, self._wide_size)

    def lay(self, shrunk: Grey, matrix: np.ndarray) -> Grey:
        """The wider camera's picture, from :meth:`shrink_wide`, on the grid."""
        own = self._from_wide @ matrix @ np.linalg.inv(self.from_narrow)
        return view_through(shrunk, own, self.size)
