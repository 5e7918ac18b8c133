"""The state of one rig: its synchronizer, health check and tracker."""

import math
import threading
import time
from collections.abc import Generator, Iterable, Iterator, Mapping
from contextlib import closing
from itertools import count
from numbers import Real
from typing import TYPE_CHECKING, Any

from .cameras import order_cameras
from .errors import InputError
from .inputs import by_camera, create_lazy_image
from .result import Result
from .sources import Frame, Timing
from .sources.frame import LazyFrame
from .sources.synchronizer import MAX_LIVE_OFFSET, Synchronizer
from .threads import read_ahead
from .tracking import Tracker

if TYPE_CHECKING:
    from .predictor import Predictor

Timestamp = float | Mapping[str, float]  # in seconds, for the pair or by camera


class Processor:
    """Detects in one rig's pairs, in the order of their arrival. Any thread may call it.

    Create one with :meth:`Predictor.create_processor`.
    """

    def __init__(
        self,
        predictor: "Predictor",
        timing: Timing,
        threshold: float | str | None,
        track: bool,
        first_track_id: int = 1,
    ):
        timing.validate()
        self._predictor, self._timing = predictor, timing
        self._viewer = predictor.create_viewer(timing.rig)
        self._min_scores = predictor.resolve_thresholds(threshold)
        self._tracker = Tracker(self._min_scores, first_track_id) if track else None
        if self._tracker:
            self._min_scores = self._tracker.min_input_scores
        self._synchronizer: Synchronizer | None = None  # sources that are opened by name have one
        self._indices, self._start_time = count(), time.monotonic()
        self._lock = threading.Lock()

    def process(self, *pair: Any, timestamp: Timestamp | None = None, **images: Any) -> Any:
        """Return the result for one pair. A camera's fault is in the result, and does not raise.

        Args:
            pair, images: as for a call of the predictor. None is a missing image.
            timestamp: the seconds at which the pair was captured, on any clock; by default, now.
                With a dict by camera, an image that is too old beside the other is left out.
        """
        cameras = self._predictor.cameras
        values = by_camera(pair, cameras) | by_camera(images, cameras)
        with self._lock:
            wall_time = time.time() if timestamp is None else None
            if timestamp is None:
                timestamp = time.monotonic() - self._start_time
            frame = self.create_frame(values, timestamp)
            frame.wall_time = wall_time
            (result,) = self.process_frames([frame])
            return result

    def create_frame(self, values: Mapping[str, Any], timestamp: Timestamp) -> Frame:
        """Pass a caller's images through the synchronizer, which may delay or drop one."""
        if self._synchronizer is None:
            offset = self._timing.resolve_offset(2, max_offset=MAX_LIVE_OFFSET)
            self._synchronizer = Synchronizer(order_cameras(self._predictor.cameras), offset)
        timestamps, frame_time = _parse_timestamp(timestamp, values)
        convert = self._predictor.convert_image
        new_images = {camera: create_lazy_image(x, camera, convert) for camera, x in values.items()}
        for camera, image in new_images.items():
            self._synchronizer.push(camera, timestamps[camera], image)
        selected = self._synchronizer.select_images(frame_time)
        frame = Frame(f"{next(self._indices):06}", frame_time, {}, {})
        frame.stale = values.keys() - selected.keys()
        return LazyFrame(
            frame, {name: selected[name] for name in values if name in selected}
        ).load()

    def process_frames(
        self, frames: Iterable[Frame], batch_size: int = 1, prefetch_count: int = 0
    ) -> Generator[Result, None, None]:
        """Yield a result for each frame. Another thread prepares ``prefetch_count`` in advance."""
        predictor = self._predictor
        inputs: Iterator[Any] = (
            predictor.prepare_input(predictor.preprocess_frame(frame, self._viewer))
            for frame in frames
        )
        with closing(read_ahead(inputs, prefetch_count)) as prefetched:
            for result in predictor.detect_inputs(prefetched, batch_size, self._min_scores):
                yield self._tracker.update(result) if self._tracker else result


def _parse_timestamp(timestamp: Any, cameras: Iterable[str]) -> tuple[dict[str, float], float]:
    """Return each camera's timestamp, and the pair's, which is the latest."""
    if isinstance(timestamp, Mapping):
        timestamps: dict[str, Any] = {camera: timestamp.get(camera) for camera in cameras}
        values = list(timestamps.values() or timestamp.values())
    else:
        timestamps, values = dict.fromkeys(cameras, timestamp), [timestamp]
    if not values or not all(isinstance(x, Real) and math.isfinite(x) for x in values):
        raise InputError(
            f"timestamp is {timestamp!r}. Give seconds as a number, or a dict with a number for "
            "each camera that has an image."
        )
    return {camera: float(x) for camera, x in timestamps.items()}, float(max(values))
