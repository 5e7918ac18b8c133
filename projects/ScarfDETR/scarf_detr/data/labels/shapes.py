"""The upright box, as (x, y, width, height), around other shapes."""

import math
from collections.abc import Sequence


class NoAreaError(ValueError):
    """The shape is a point or a line, which has no bounding box to train on."""


def around_polygon(points: Sequence[float]) -> list[float]:
    """The box around a polygon that is given as x, y, x, y, ..."""
    if len(points) in (2, 4):
        raise NoAreaError("it is a point or a line")
    if not points or len(points) % 2:
        raise ValueError("a polygon needs an x and a y for each of three or more corners")
    x, y = points[::2], points[1::2]
    return [min(x), min(y), max(x) - min(x), max(y) - min(y)]


def around_turned(box: Sequence[float], radians: float) -> list[float]:
    """The upright box around one that is turned about its centre."""
    x, y, width, height = box
    cos, sin = (abs(round(part, 12)) for part in (math.cos(radians), math.sin(radians)))
    across, down = width * cos + height * sin, width * sin + height * cos
    return [x + (width - across) / 2, y + (height - down) / 2, across, down]
