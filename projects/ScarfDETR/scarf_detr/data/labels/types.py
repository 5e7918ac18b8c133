"""Labels as a file states them, before classes are mapped and boxes clipped."""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from scarf_runtime.entries import numbers
from scarf_runtime.images import Size

_MAX_MAGNITUDE = 1e15  # so that no area or sum of coordinates overflows


class Object(NamedTuple):
    name: str
    box: list[float]  # x, y, width, height
    ignore: bool = False  # a crowd or an ignore region
    occlusion: int = 0  # KAIST's: none, partial or heavy
    is_enclosing: bool = False  # the box is that around a turned one, or around a polygon
    area: float | None = None  # COCO's, which for an object with a mask is the mask's


class Labels(NamedTuple):
    """The labels of one image."""

    source: str  # the file, for messages
    objects: list[Object]
    size: Size | None = None  # of the image, if the file says
    relative: bool = False  # whether the image spans [0, 1] instead of its pixels
    image_id: int | str | None = None
    dropped: Sequence[str] = ()  # the location of each point or line, for messages

    def place(self, key: str) -> str:
        """Where the labels of the image with that key are, in words for a message."""
        return self.source if self.image_id is None else f"{key} in {self.source}"


def parse_numbers(values: Iterable[Any]) -> list[float]:
    """Raise TypeError or ValueError unless all values are numbers that a label can have."""
    try:
        parsed = numbers(values)
    except OverflowError as error:
        raise ValueError("a number is too large") from error
    if any(abs(value) > _MAX_MAGNITUDE for value in parsed):
        raise ValueError("a number is too large")
    return parsed


def stated_size(height: Any, width: Any) -> Size | None:
    """Labelling tools write 0, or nothing, when they did not look."""
    rows, columns = map(round, parse_numbers([height or 0, width or 0]))
    return (rows, columns) if rows > 0 and columns > 0 else None
