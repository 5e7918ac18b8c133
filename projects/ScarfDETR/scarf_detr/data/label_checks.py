"""Tells boxes that are written in another way than their format says, from the boxes alone."""

from collections.abc import Iterable, Iterator

import numpy as np

from scarf_runtime.errors import some
from scarf_runtime.images import Size

from .findings import Findings
from .labels import Labels

_COCO_BOX = "A box is [x, y, width, height] in pixels. Convert them, or export them again."


class BoxCheck:
    """Gathers one source's boxes, each with the size of its image."""

    def __init__(self) -> None:
        self._rows: list[float] = []
        self._sources: list[str] = []
        self._doubles: list[str] = []

    def add(self, labels: Labels, size: Size, key: str) -> None:
        height, width = (1, 1) if labels.relative else size
        for item in labels.objects:
            self._rows += (*item.box, width, height)
        self._sources += [labels.source] * len(labels.objects)
        if len(labels.objects) > 1:
            distinct = {(item.name, *item.box) for item in labels.objects}
            self._doubles += [labels.place(key)] * (len(labels.objects) - len(distinct))

    def report(self, findings: Findings) -> None:
        if not self._rows:
            return
        if len(self._doubles) >= 0.45 * len(self._sources):
            findings.errors.append(
                f"{_files(self._doubles)}: {len(self._doubles)} of {len(self._sources)} boxes are "
                "there twice. Remove the copies."
            )
        else:
            findings.doubts.add_all("boxes are there twice", self._doubles)
        for wrong, cause in self._mistakes():
            sources = (self._sources[index] for index in np.flatnonzero(wrong))
            findings.errors.append(f"{_files(sources)}: {cause}")
            return

    def _mistakes(self) -> Iterator[tuple[np.ndarray, str]]:
        """Which boxes show each, and its cause and cure; the likeliest first."""
        corner, size, image = np.array(self._rows).reshape(-1, 3, 2).transpose(1, 0, 2)
        slack, count = image / 100, len(corner)
        tiny = ((corner <= 1) & (size <= 1) & (image > 1)).all(1) & (size > 0).all(1)
        if tiny.mean() > 0.5 or tiny.sum() >= 20:
            yield tiny, f"the boxes are shares of the image, from 0 to 1. {_COCO_BOX}"
        spills = (corner + size > image + slack).any(1)
        if spills.sum() >= max(2, count / 10):
            if ((size > corner) & (size <= image + slack)).all(1).mean() >= 0.99:
                yield spills, f"the boxes are corners, [x0, y0, x1, y1]. {_COCO_BOX}"
            centred = (corner - size / 2 >= -slack) & (corner + size / 2 <= image + slack)
            if count >= 20 and centred.all():
                yield spills, f"the boxes start at their centres, [cx, cy, w, h]. {_COCO_BOX}"
        outside = (corner >= image).any(1)
        if outside.sum() >= max(3, count / 4):
            yield (
                outside,
                (
                    f"{outside.sum()} of {count} boxes lie outside their images, as if made "
                    "for larger ones. Scale them, or name the larger camera in boxes_in."
                ),
            )
        backwards = (size < 0).any(1)
        if backwards.sum() >= max(3, count / 4):
            yield (
                backwards,
                (
                    f"{backwards.sum()} of {count} boxes have a negative width or height. Check "
                    "the order of their numbers, and that corners are not sizes."
                ),
            )


def _files(sources: Iterable[str]) -> str:
    return some(dict.fromkeys(sources), 3)
