"""Checks whether pairs that should be aligned are."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import cv2
import numpy as np

from ..rig import Picture
from ..warping import move
from .edges import Grey, shrink, to_grey
from .views import JUDGED_WIDTH, Alignment, improve, rough_alignment

WIDTH = 320  # at which pairs are looked at
_LARGE_SHARE, _LARGE_PIXELS = 0.012, 4  # of the width, and at the least
_SMALLEST = 24  # pixels; less is no picture to go by


class Drift(NamedTuple):
    """Where the second camera's edges lie from the first's, in the frame's pixels."""

    cameras: Sequence[str]
    right: int  # in the middle of what both see
    down: int
    distance: float  # the mean, over all of that
    is_large: bool

    def describe(self) -> str:
        first, second = self.cameras
        return (
            f"{second} lies {self.right:+} px right and {self.down:+} px down of {first} in the "
            f"middle, and {self.distance:.0f} px off on average"
        )

    def advice(self) -> str:
        return (
            f"The cameras are not aligned: {self.describe()}. `scarf-detr align` finds the "
            "homography, for --calibration or a manifest."
        )


def small_pair(pictures: Mapping[str, Picture]) -> list[Grey]:
    return [to_grey(picture, WIDTH) for picture in pictures.values()]


def find_drift(pairs: Sequence[Sequence[Grey]], cameras: Sequence[str], width: int) -> Drift | None:
    """None if the pairs do not tell. They come from :func:`small_pair`, of frames of ``width``."""
    size = pairs[0][0].shape
    x, y, across, down = cv2.boundingRect(np.isfinite(sum(pairs[0])).view(np.uint8))
    if min(across, down) < _SMALLEST:
        return None
    pairs = [[shrink(own, size)[y : y + down, x : x + across] for own in pair] for pair in pairs]
    found = improve(pairs, Alignment(0, np.eye(3)), [72, JUDGED_WIDTH], steps=4)
    if not found.is_found and not (found := rough_alignment(pairs)).is_found:
        return None
    # Both views have these places of the narrower one.
    places = (np.indices((3, 3)).reshape(2, -1).T + 0.5) / 3 * (across, down)
    shifts = (move(places, found.matrix) - places) * (width / size[1]) * (-1) ** found.narrower
    distance = float(np.linalg.norm(shifts, axis=1).mean())
    doubt = found.error * across * width / size[1]
    is_large = distance - doubt > max(_LARGE_PIXELS, _LARGE_SHARE * width)
    right, below = (round(value) for value in shifts[4].tolist())
    return Drift(cameras, right, below, distance, is_large)
