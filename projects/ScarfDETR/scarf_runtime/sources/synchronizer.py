"""Pairs the cameras' images by timestamp, applies the offset, and decides which are stale.

Video files, timestamped image files, live cameras and Python callers all go through it.
"""

import math
from collections import deque
from collections.abc import Iterator, Mapping, Sequence
from statistics import median
from typing import NamedTuple

from .frame import Frame, LazyFrame, LazyImage

# In seconds:
MAX_LIVE_OFFSET = 30.0  # the earlier camera's images are held in memory for that long
_LATENESS_TOLERANCE = 0.15  # beyond the time at which a camera's frame rate predicts an image
_MAX_IMAGE_AGE = 1.0  # at any frame rate
_ROUNDING = 1e-3  # of a container's timestamps
_DEFAULT_INTERVAL = 0.35  # until a camera's rate is known, so that it may start slowly
_MIN_INTERVAL = 0.004  # a shorter one is a backlog that is being read
_INTERVAL_WINDOW = 15  # frames


class TimedImage(NamedTuple):
    time: float
    image: LazyImage


class _CameraQueue:
    """One camera's images, from the last one before the current time onwards."""

    def __init__(self, delay: float, frame_interval: float | None):
        self.delay, self.has_ended = delay, False
        self.images: deque[TimedImage] = deque()
        # A stated rate counts three times, so that a gap right after the start cannot outvote it.
        self._intervals = deque([frame_interval] * 3 if frame_interval else [], _INTERVAL_WINDOW)

    @property
    def frame_interval(self) -> float:
        return median(self._intervals) if self._intervals else _DEFAULT_INTERVAL

    @property
    def longest_usual_interval(self) -> float:
        """A network delivers in bursts. One long interval is a gap, and two are a pattern."""
        if len(self._intervals) < 3:
            return max([_DEFAULT_INTERVAL, *self._intervals])
        intervals = sorted(x for x in self._intervals if x <= _MAX_IMAGE_AGE)
        return max([self.frame_interval, *intervals[-2:-1]])

    def push(self, timestamp: float, image: LazyImage) -> None:
        time = timestamp + self.delay
        if self.images and time - self.images[-1].time > _MIN_INTERVAL:
            self._intervals.append(time - self.images[-1].time)
        while self.images and time <= self.images[-1].time:  # the source's clock was set back
            self.images.pop()
        self.images.append(TimedImage(time, image))

    def discard_before(self, time: float) -> None:
        while len(self.images) > 1 and self.images[1].time <= time:
            self.images.popleft()

    def is_running(self, time: float) -> bool:
        """Whether ``time`` lies between the start of the first image and the end of the last."""
        interval = self.frame_interval
        if not self.images or time < self.images[0].time - interval / 2 - _ROUNDING:
            return False
        return not self.has_ended or time + _ROUNDING < self.images[-1].time + interval

    def find_nearest(self, time: float) -> TimedImage:
        return min(self.images, key=lambda image: abs(image.time - time))

    def find_fresh_image(self, time: float) -> LazyImage | None:
        """Return the nearest image, unless the frame rate predicts a nearer one."""
        if not self.is_running(time):
            return None
        nearest = self.find_nearest(time)
        is_next_known = self.images[-1].time >= time
        expected_distance = self.longest_usual_interval / (2 if is_next_known else 1)
        max_distance = min(expected_distance + _LATENESS_TOLERANCE, _MAX_IMAGE_AGE)
        return nearest.image if abs(nearest.time - time) <= max_distance else None


class Synchronizer:
    """Callers push timestamped images, and select the pair for each time in increasing order.

    Args:
        offset: the seconds by which the second of ``cameras`` shows an event later than the first.
            The earlier camera is delayed by that.
        frame_intervals: the seconds between images, of the cameras that state a rate.
    """

    def __init__(
        self,
        cameras: Sequence[str],
        offset: float = 0,
        frame_intervals: Mapping[str, float] | None = None,
    ):
        delays = (max(0.0, offset), max(0.0, -offset))
        self._queues = {
            camera: _CameraQueue(delay, (frame_intervals or {}).get(camera))
            for camera, delay in zip(cameras, delays, strict=False)
        }

    def push(self, camera: str, timestamp: float, image: LazyImage) -> None:
        self._queues[camera].push(timestamp, image)

    def discard_before(self, time: float) -> None:
        """Release the images that no selection from ``time`` on can return."""
        for queue in self._queues.values():
            queue.discard_before(time)

    def select_images(self, time: float) -> dict[str, LazyImage]:
        """Return the image nearest to ``time`` of each camera that is not stale."""
        self.discard_before(time)
        images = {camera: queue.find_fresh_image(time) for camera, queue in self._queues.items()}
        return {camera: image for camera, image in images.items() if image is not None}

    def iter_recorded_frames(
        self, recordings: Mapping[str, Iterator[tuple[float, LazyImage]]]
    ) -> Iterator[LazyFrame]:
        """Yield a frame for each image of the fastest camera, and for the other's in its gaps.

        Args:
            recordings: each camera's (timestamp, image), with increasing timestamps.
        """
        queues = self._queues
        lead_queue = min(queues.values(), key=lambda queue: round(queue.frame_interval, 4))
        time, index = -math.inf, 0
        while True:
            self._read_past(time, recordings)
            upcoming = [x.time for queue in queues.values() for x in queue.images if x.time > time]
            if not upcoming:
                return
            time = min(upcoming)
            self._read_past(time, recordings)
            self.discard_before(time)
            lead_distance = abs(lead_queue.find_nearest(time).time - time)
            if 0 < lead_distance <= 0.75 * lead_queue.frame_interval:
                continue  # the frame of that lead image covers this time
            images = self.select_images(time)
            running = {camera for camera, queue in queues.items() if queue.is_running(time)}
            frame = Frame(f"{index:06}", time, {}, {}, stale=running - images.keys())
            index += 1
            yield LazyFrame(frame, images)

    def _read_past(
        self, time: float, recordings: Mapping[str, Iterator[tuple[float, LazyImage]]]
    ) -> None:
        """Read until each camera has an image after ``time``, or has ended."""
        for camera, queue in self._queues.items():
            while not queue.has_ended and not (queue.images and queue.images[-1].time > time):
                if (item := next(recordings[camera], None)) is None:
                    queue.has_ended = True
                else:
                    queue.push(*item)
