"""What was found in one frame."""

import json
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import cv2
import numpy as np

from .drawing import Mark, detection_marks, panel, sheet
from .errors import require
from .images import Size
from .rig import Rig
from .sources import Frame

_NARROWEST_PANEL, _WIDEST_PANEL, _NO_SIZE = 384, 960, (480, 640)


def mode_of(cameras: Collection[str]) -> str:
    return next(iter(cameras)) if len(cameras) == 1 else "both"


class View(NamedTuple):
    """What the usable cameras of a frame show."""

    images: dict[str, np.ndarray]  # 8-bit, and all of ``size``
    size: Size
    rig: Rig  # that made them
    frame: Frame  # from which
    coverage: Mapping[str, np.ndarray] = {}  # of the cameras that see only a part of the frame

    @property
    def mode(self) -> str:
        return mode_of(self.images)


@dataclass
class Result:
    """Its arrays have a row for each object, best first.

    If no camera had a usable picture, they are empty and ``view`` is None. That is not the same as
    an empty scene.
    """

    frame: Frame = field(repr=False)
    class_names: Sequence[str] = field(repr=False)
    faults: dict[str, str]  # why a camera was left out
    view: View | None = field(default=None, repr=False)
    # As x0, y0, x1, y1 in the original pixels.
    boxes: np.ndarray = field(default_factory=lambda: np.empty((0, 4), np.float32))
    scores: np.ndarray = field(default_factory=lambda: np.empty(0, np.float32))
    classes: np.ndarray = field(default_factory=lambda: np.empty(0, np.int64))  # in class_names
    ids: np.ndarray | None = None  # of their tracks, if they are tracked

    @property
    def modalities(self) -> list[str]:
        """The cameras that were used."""
        return list(self.view.images) if self.view else []

    @property
    def names(self) -> list[str]:
        """Each object's class."""
        return [self.class_names[label] for label in self.classes.tolist()]

    def to_dict(self) -> dict[str, Any]:
        """A frame of detections.json."""
        frame = self.frame
        entry: dict[str, Any] = {"key": frame.key, "time": round(frame.time, 4)}
        if frame.wall_time is not None:
            entry["wall_time"] = round(frame.wall_time, 4)
        entry["files"] = frame.files
        entry |= {"modalities": self.modalities, "faults": self.faults}
        entry["errors"] = list(frame.errors.values())
        if self.view is None:
            return entry | {"height": None, "width": None, "detections": None}
        rows = zip(self.names, self.scores.tolist(), self.boxes.tolist(), strict=True)
        detections = [
            {"class": name, "score": round(score, 5), "box": [round(x, 2) for x in box]}
            for name, score, box in rows
        ]
        if self.ids is not None:
            for detection, track in zip(detections, self.ids.tolist(), strict=True):
                detection["id"] = track
        height, width = self.view.size
        return entry | {"height": height, "width": width, "detections": detections}

    def to_json(self) -> str:
        return json.dumps(self.to_dict())

    def to_supervision(self) -> Any:
        require("track", "supervision")
        from supervision import Detections

        return Detections(
            self.boxes,
            confidence=self.scores,
            class_id=self.classes,
            tracker_id=self.ids,
            data={"class_name": np.array(self.names, dtype=str)},
        )

    def draw(self) -> np.ndarray:
        """The boxes on the first usable camera's picture at full size, in BGR as OpenCV has it."""
        return cv2.cvtColor(self.overlay(), cv2.COLOR_RGB2BGR)

    @property
    def _size(self) -> Size:
        """Also of a frame with no picture, since a video takes its size from its first."""
        sizes = (
            image.shape[:2] for c, image in self.frame.images.items() if c not in self.frame.errors
        )
        return self.view.size if self.view else next(sizes, _NO_SIZE)

    def marks(self) -> list[Mark]:
        return detection_marks(self.boxes, self.scores, self.names, self.ids)

    def overlay(self) -> np.ndarray:
        """:meth:`draw` in RGB."""
        if self.view is None:
            return panel(None, self._size, [], "NO USABLE PICTURE", self._size[1])
        caption = ", ".join(f"{camera} is {fault}" for camera, fault in self.faults.items())
        image, size = next(iter(self.view.images.values())), self.view.size
        return panel(image, size, self.marks(), caption, size[1])

    def side_by_side(self, cameras: Sequence[str]) -> np.ndarray:
        """A panel for each camera as the model saw it, with the boxes on each, in RGB."""
        images, size = self.view.images if self.view else {}, self._size
        width, marks = min(max(size[1], _NARROWEST_PANEL), _WIDEST_PANEL), self.marks()
        panels = []
        for camera in cameras:
            if camera in images:
                panels.append(panel(images[camera], size, marks, "", width))
            else:
                why = f"not used: {self.faults.get(camera, 'missing')}"
                panels.append(panel(None, size, [], why if images else "NO USABLE PICTURE", width))
        return sheet(cameras, [panels])
