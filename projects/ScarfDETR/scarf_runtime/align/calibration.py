"""From pairs to a rig, its calibration file, and a picture to judge it by."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import cv2
import numpy as np
import yaml

from ..drawing import panel, sheet
from ..errors import InputError
from ..keys import evenly
from ..orientation import FLIPS, compose_flips
from ..rig import Picture, Rig
from ..warping import magnification, scaling
from .edges import at_width, shrink, slopes, to_grey
from .views import Alignment, find_alignment

Pairs = Sequence[Mapping[str, Picture]]

_WIDEST = 1024  # pixels that are looked at
_SAME_VIEW = 0.9  # of the area; the first camera keeps the boxes unless it sees less than this
_PANEL_WIDTH, _ROWS, _INK = 560, 3, (255, 40, 220)


class Calibration(NamedTuple):
    rig: Rig
    alignment: Alignment
    pairs: Pairs  # as the rig flips them

    @property
    def error(self) -> float:
        """The standard error of the corners' places, in percent of the wider picture's width."""
        return 100 * self.alignment.error


def _flip_picture(picture: Picture, flip: str) -> Picture:
    coverage = None if picture.coverage is None else FLIPS[flip].apply(picture.coverage)
    return Picture(FLIPS[flip].apply(picture.pixels), coverage)


def calibrate(pairs: Pairs, rig: Rig, boxes_in: str | None = None) -> Calibration:
    """Add a homography and any flip of the second camera to ``rig``, which ``pairs`` were read by.

    Boxes are in the wider camera's pixels, unless ``boxes_in`` names a camera.
    """
    cameras, greys = list(pairs[0]), [[to_grey(x, _WIDEST) for x in y.values()] for y in pairs]
    if not (found := find_alignment(greys)).is_found:
        raise InputError(
            "No way was found to lay one camera's pictures on the other's, so nothing was written. "
            "Check that they show the same scene at the same moments, not turned sideways, "
            "and that the narrower view is at least 0.3 of the wider. Give about 20 pairs with "
            "edges that both cameras see, such as people who walk through all of the view."
        )
    sizes = {name: (x.pixels.shape[0], x.pixels.shape[1]) for name, x in pairs[0].items()}
    narrow, wide = cameras[found.narrower], cameras[1 - found.narrower]
    into = [scaling(sizes[name], grey.shape) for name, grey in zip(cameras, greys[0], strict=True)]
    matrix = np.linalg.solve(into[1 - found.narrower], found.matrix @ into[found.narrower])
    share = (
        magnification(matrix, sizes[narrow]) ** 2 * np.prod(sizes[narrow]) / np.prod(sizes[wide])
    )
    frame = boxes_in or (wide if share < _SAME_VIEW else cameras[0])
    other, matrix = (narrow, matrix) if frame == wide else (wide, np.linalg.inv(matrix))
    rows = tuple(tuple(float(f"{x:.8g}") for x in row) for row in matrix / matrix[2, 2])
    second = cameras[1]
    rig = replace(rig, frame=frame).with_camera(other, homography=rows)
    rig = rig.with_camera(second, flip=compose_flips(rig[second].flip, found.flip))
    flipped_pairs = [{**pair, second: _flip_picture(pair[second], found.flip)} for pair in pairs]
    return Calibration(rig, found, flipped_pairs)


def calibration_text(rig: Rig) -> str:
    return yaml.safe_dump(rig.to_dict(), default_flow_style=None, sort_keys=False)


def _outlines(picture: Picture) -> np.ndarray:
    """Where its strongest edges are, at a panel's size."""
    grey = to_grey(picture, _WIDEST)
    grey = cv2.GaussianBlur(shrink(grey, at_width(grey.shape, _PANEL_WIDTH)), (5, 5), 1)
    across, down = (np.nan_to_num(100 * x).astype(np.int16) for x in slopes(grey))
    strength = np.hypot(across, down)[np.isfinite(grey)]
    low, high = np.percentile(strength, [80, 92]) if strength.size else (1, 1)
    return cv2.Canny(across, down, low, high, L2gradient=True) > 0


def overlay(pairs: Pairs, rig: Rig) -> np.ndarray:
    """For a few pairs: the frame's camera, the other as warped, and its edges on the first."""
    assert rig.frame and rig.warped
    frame, other, rows = rig.frame, rig.warped.name, []
    for pair in evenly(pairs, _ROWS):
        size = pair[frame].pixels.shape[:2]
        warped = rig.to_frame(pair[other], other, size, other)
        first, second = (panel(x.pixels, size, width=_PANEL_WIDTH) for x in (pair[frame], warped))
        both = cv2.cvtColor(cv2.cvtColor(first, cv2.COLOR_RGB2GRAY), cv2.COLOR_GRAY2RGB)
        lines = cv2.resize(_outlines(warped).view(np.uint8), both.shape[1::-1])
        both[lines > 0] = _INK
        rows.append([first, second, both])
    return sheet([frame, f"{other}, warped", f"the edges of {other} on {frame}"], rows)
