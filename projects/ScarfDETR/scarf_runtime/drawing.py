"""Pictures of boxes on images, laid out in sheets. A picture is an (H, W, 3) RGB array."""

import colorsys
import zlib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cache
from typing import Any, NamedTuple

import cv2
import numpy as np

from .lettering import Colour, lettering

PANEL_WIDTH = 384
BLACK, WHITE, _IGNORED = (0, 0, 0), (255, 255, 255), (176, 176, 176)
_GAP, _TITLE_HEIGHT = 4, 28
_COMMON_CLASSES = {
    ("person", "people", "pedestrian"): (255, 212, 0),
    ("car",): (0, 224, 255),
    ("bike", "bicycle"): (255, 92, 200),
    ("bus",): (125, 255, 92),
    ("truck",): (255, 138, 61),
    ("motorcycle",): (180, 155, 255),
}


class Mark(NamedTuple):
    box: Sequence[float]  # x0, y0, x1, y1
    words: Sequence[str]  # of its label; as much of it is drawn as there is room for
    colour: Colour


@cache
def colour_of(name: str) -> Colour:
    """A light colour that follows from the name alone, and so is the same in every model."""
    for names, colour in _COMMON_CLASSES.items():
        if name.casefold() in names:
            return colour
    number = zlib.crc32(name.casefold().encode(errors="replace"))
    hue, lightness = number % 360 / 360, 0.62 + number // 360 % 3 / 10
    red, green, blue = (round(255 * x) for x in colorsys.hls_to_rgb(hue, lightness, 1))
    return red, green, blue


def detection_marks(
    boxes: np.ndarray, scores: np.ndarray, names: Sequence[str], ids: np.ndarray | None = None
) -> list[Mark]:
    tracks = [[]] * len(names) if ids is None else [[f"#{x}"] for x in ids.tolist()]
    return [
        Mark(box, [*track, name, f"{score:.2f}"], colour_of(name))
        for box, score, name, track in zip(boxes.tolist(), scores, names, tracks, strict=True)
    ]


def label_marks(record: Mapping[str, Any], classes: Sequence[str]) -> list[Mark]:
    """The true boxes of a manifest's record, as marks to draw."""
    marks = []
    for item in record["annotations"]:
        (x, y, width, height), name = item["bbox"], classes[item["category_id"]]
        colour = _IGNORED if item["iscrowd"] else colour_of(name)
        marks.append(Mark((x, y, x + width, y + height), [name], colour))
    return marks


def _scaled(pixels: np.ndarray, height: int, width: int) -> np.ndarray:
    """A new picture. Halving is the only smooth way down that OpenCV takes quickly."""
    pixels = pixels.astype(np.uint8, copy=False)
    while pixels.shape[1] > 2 * width and len(pixels) > 1:
        pixels = cv2.resize(pixels, (pixels.shape[1] // 2, len(pixels) // 2))
    pixels = cv2.resize(pixels, (width, height))
    return cv2.cvtColor(pixels, cv2.COLOR_GRAY2RGB) if pixels.ndim == 2 else pixels


def _places(box: Sequence[int], height: int, width: int) -> Iterator[tuple[int, int]]:
    """Where a label's (top, left) may go, the best place first. It must not hide a small object."""
    x0, y0, x1, y1 = box
    inside = [y0, y1 - height] if x1 - x0 >= width and y1 - y0 >= 3 * height else []
    further = [top for n in (1, 2) for top in (y0 - (n + 1) * height, y1 + n * height)]
    for top in (y0 - height, *inside, y1, *further):
        yield from ((top, x0), (top, x1 - width))


class _Labels:
    """Writes on a picture, and never twice in one place."""

    def __init__(self, picture: np.ndarray, size: int):
        self._picture, self._size = picture, size
        self._taken: list[tuple[int, int, int, int]] = []

    def write(self, mark: Mark, box: Sequence[int], ink: Colour = BLACK) -> None:
        """Write a label. If there is no room, shorten it, and at last leave it out."""
        parts = [lettering(word, self._size, ink, mark.colour) for word in mark.words]
        rows, columns, _ = self._picture.shape
        for count in range(len(parts), 0, -1):
            label = np.hstack(parts[:count])[:rows, :columns]
            height, width, _ = label.shape
            for top, left in _places(box, height, width):
                top, left = max(0, min(top, rows - height)), max(0, min(left, columns - width))
                if self._claim(top, left, top + height, left + width):
                    self._picture[top : top + height, left : left + width] = label
                    return

    def _claim(self, top: int, left: int, bottom: int, right: int) -> bool:
        if any(top < b and t < bottom and left < r and x < right for t, x, b, r in self._taken):
            return False
        self._taken.append((top, left, bottom, right))
        return True


def panel(
    pixels: np.ndarray | None,
    size: Sequence[int],
    marks: Iterable[Mark] = (),
    caption: str = "",
    width: int = PANEL_WIDTH,
) -> np.ndarray:
    """(H, W, 1 or 3) RGB pixels, or black, with marks in the pixels of (height, width) ``size``."""
    scale, zoom = width / size[1], max(1, width / 960)
    height = max(1, round(size[0] * scale))
    picture = _scaled(np.zeros((1, 1, 3)) if pixels is None else pixels, height, width)
    placed = [(mark, [round(value * scale) for value in mark.box]) for mark in marks]
    for mark, box in reversed(placed):  # the best on top
        cv2.rectangle(picture, box[:2], box[2:], mark.colour, round(2 * zoom))
    labels = _Labels(picture, round(13 * zoom))
    if caption:
        labels.write(Mark((), [caption], BLACK), (0, height, 0, height), WHITE)
    for mark, box in placed:
        labels.write(mark, box)
    return picture


def sheet(titles: Sequence[str], grid: Sequence[Sequence[np.ndarray]]) -> np.ndarray:
    """Rows of equally wide panels, under a title for each column."""
    width = grid[0][0].shape[1]
    height = _TITLE_HEIGHT + sum(len(panels[0]) + _GAP for panels in grid) - _GAP
    picture = np.full((height, len(titles) * (width + _GAP) - _GAP, 3), 255, np.uint8)

    def paste(part: np.ndarray, top: int, column: int) -> None:
        left = column * (width + _GAP) + (width - part.shape[1]) // 2
        picture[top : top + len(part), left : left + part.shape[1]] = part

    for column, title in enumerate(titles):
        paste(lettering(title, 17, BLACK, WHITE)[:, :width], 3, column)
    top = _TITLE_HEIGHT
    for panels in grid:
        for column, own in enumerate(panels):
            paste(own, top, column)
        top += len(panels[0]) + _GAP
    return picture


def mode_title(mode: str) -> str:
    return "both cameras" if mode == "both" else f"{mode} only"


def blend(images: Sequence[np.ndarray]) -> np.ndarray:
    return sum((image / len(images) for image in images), np.zeros(1))


def mode_panels(
    images: Mapping[str, np.ndarray],
    size: Sequence[int],
    marks: Mapping[str, list[Mark]],
    caption: str = "",
) -> list[np.ndarray]:
    """A row of the paper's Figure 5: each mode's marks on what it saw. Both are shown blended."""
    panels: list[np.ndarray] = []
    for mode, own in marks.items():
        seen = blend([image for camera, image in images.items() if mode in ("both", camera)])
        panels.append(panel(seen, size, own, "" if panels else caption))
    return panels
