"""The eight orientations of an image, as EXIF tags and video display matrices state them."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np


class Orientation(NamedTuple):
    """The operations that make stored pixels upright, in this order."""

    transpose: bool = False
    flip_x: bool = False
    flip_y: bool = False

    def apply(self, image: np.ndarray) -> np.ndarray:
        """Reorient an (H, W, C) image. The identity returns the same array."""
        if not any(self):
            return image
        image = image.swapaxes(0, 1) if self.transpose else image
        return np.ascontiguousarray(image[:: -1 if self.flip_y else 1, :: -1 if self.flip_x else 1])


# By the values of a calibration's `flip` key. "both" is a rotation by 180 degrees.
FLIPS = {
    "none": Orientation(),
    "horizontal": Orientation(flip_x=True),
    "vertical": Orientation(flip_y=True),
    "both": Orientation(flip_x=True, flip_y=True),
}


def compose_flips(first: str, second: str) -> str:
    """Return the name of the flip that equals one after the other."""
    composed = Orientation(*(a != b for a, b in zip(FLIPS[first], FLIPS[second], strict=True)))
    return next(name for name, orientation in FLIPS.items() if orientation == composed)


EXIF_ORIENTATIONS = {
    2: FLIPS["horizontal"],
    3: FLIPS["both"],
    4: FLIPS["vertical"],
    5: Orientation(transpose=True),
    6: Orientation(transpose=True, flip_x=True),
    7: Orientation(transpose=True, flip_x=True, flip_y=True),
    8: Orientation(transpose=True, flip_y=True),
}


def parse_display_matrix(matrix: Sequence[int]) -> Orientation:
    """Return the orientation nearest to a row-major 3x3 matrix of ISO 14496-12.

    The matrix displays the pixel (x, y) at (a x + c y, b x + d y).
    """
    a, b, _, c, d, *_ = matrix
    if abs(b) + abs(c) > abs(a) + abs(d):
        return Orientation(transpose=True, flip_x=c < 0, flip_y=b < 0)
    return Orientation(flip_x=a < 0, flip_y=d < 0)
