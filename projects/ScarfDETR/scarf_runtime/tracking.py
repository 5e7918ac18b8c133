"""Follows objects from frame to frame, with ByteTrack from the ``trackers`` package."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from itertools import count
from typing import Any, cast

import numpy as np

from .boxes import Boxes, nms, overlaps
from .clock import NOMINAL_FPS, SteadyClock
from .errors import require
from .result import Result

_MIN_SCORE = 0.1  # a box with this score can keep a track alive, but starts none and is not shown
_DOUBLE_IOU = 0.5  # a second box on an object would start a second track
_SAME_PLACE_IOU = 0.3
_MEMORY = 2.0  # seconds for which an object may go unseen
# Boxes are tracked in a square of this side, whichever camera's pixels they are in. Each class has
# a square of its own, so that no track changes its class.
_SIDE = 1000
# Boxes are padded before they are matched, by this many times their longer side for each second
# between frames. A person who runs 6 m/s then still overlaps their last box.
_PADDING_RATE, _MAX_PADDING = 2.5, 1.0


class _PaddedIoU:
    """The similarity that ByteTrack matches boxes by, in the interface of its ``BaseIoU``."""

    def __init__(self) -> None:
        self._padding = 0.0

    def set_frame_interval(self, seconds: float) -> None:
        """At 30 frames a second and above, this is the plain IoU."""
        self._padding = float(np.clip(_PADDING_RATE * (seconds - 1 / NOMINAL_FPS), 0, _MAX_PADDING))

    def compute(self, predicted_boxes: np.ndarray, detected_boxes: np.ndarray) -> np.ndarray:
        return overlaps(self._pad_boxes(predicted_boxes), self._pad_boxes(detected_boxes))

    def _pad_boxes(self, boxes: np.ndarray) -> np.ndarray:
        longer_sides = (boxes[:, 2:] - boxes[:, :2]).max(1, keepdims=True)
        return boxes + self._padding * longer_sides * [-1, -1, 1, 1]


@dataclass
class _Sighting:
    """An object's last."""

    box: np.ndarray
    cameras: set[str]
    unseen: float = 0  # seconds since, but only those in which all of these cameras worked


class Tracker:
    """ByteTrack follows what moves. What only a failed camera saw waits here, however long."""

    def __init__(self, thresholds: Mapping[str, np.ndarray], first_id: int = 1):
        """``thresholds`` has the least score of each class, by mode."""
        require("track", "trackers")
        from trackers import ByteTrackTracker

        self._thresholds = thresholds
        self.min_input_scores = {mode: x.clip(max=_MIN_SCORE) for mode, x in thresholds.items()}
        self._ids, self._clock, self._time = count(first_id), SteadyClock(), 0.0
        self._similarity = _PaddedIoU()
        self._sightings: dict[int, _Sighting] = {}
        self._tracker = ByteTrackTracker(
            lost_track_buffer=round(30 * _MEMORY),
            track_activation_threshold=1,
            high_conf_det_threshold=1,
            iou=cast(Any, self._similarity),
        )

    def update(self, result: Result) -> Result:
        """The result's boxes above the threshold, one for each object, with their ids."""
        found = nms(Boxes(result.boxes, result.scores, result.classes), _DOUBLE_IOU)
        size, cameras = result.view.size if result.view else (1, 1), set(result.modalities)
        apart = _SIDE * (found.boxes / (size[::-1] * 2) + 10 * found.classes[:, None])
        least = self._thresholds[result.view.mode if result.view else "both"]
        shown = found.scores >= least[found.classes]
        time = self._clock.advance(result.frame.time)
        self._similarity.set_frame_interval(time - self._time)
        self._forget(time, cameras)
        # ByteTrack has one threshold for all, and reads only which side of it a score is on.
        ids = self._follow(apart, np.where(shown, 1, 0.5), time)
        # ByteTrack would name a track only at its second sighting.
        new = [track for track in self._tracker.tracks if track.tracker_id == -1]
        for row, track in zip(np.flatnonzero(shown & (ids == -1)), new, strict=True):
            ids[row] = track.tracker_id = self._recognise(apart[row], ids) or next(self._ids)
        for number, box in zip(ids[shown].tolist(), apart[shown], strict=True):
            self._sightings[number] = _Sighting(box, cameras)
        boxes, scores, classes = found.take(shown)
        return replace(result, boxes=boxes, scores=scores, classes=classes, ids=ids[shown])

    def _follow(self, boxes: np.ndarray, scores: np.ndarray, time: float) -> np.ndarray:
        """Each box's track, or -1."""
        from supervision import Detections

        rows, ids = np.arange(len(boxes)), np.full(len(boxes), -1)
        given = Detections(boxes, confidence=scores, data={"row": rows})
        if len(tracked := self._tracker.update(given, timestamp=time)):
            ids[np.asarray(tracked["row"])] = tracked.tracker_id
        return ids

    def _forget(self, time: float, cameras: set[str]) -> None:
        for number, sighting in list(self._sightings.items()):
            sighting.unseen += (time - self._time) * (sighting.cameras <= cameras)
            if sighting.unseen > _MEMORY:
                del self._sightings[number]
        self._time = time

    def _recognise(self, box: np.ndarray, taken: np.ndarray) -> int | None:
        """The id of an object that was last seen in this place, which its old track gives up."""
        free = [number for number in self._sightings if number not in taken]
        if not free:
            return None
        (iou,) = overlaps(box[None], np.array([self._sightings[number].box for number in free]))
        if iou.max() < _SAME_PLACE_IOU:
            return None
        number = free[iou.argmax()]
        self._tracker.tracks = [x for x in self._tracker.tracks if x.tracker_id != number]
        return number
