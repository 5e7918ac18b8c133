"""What every type of source yields."""

from collections.abc import Generator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, Protocol

import numpy as np


@dataclass
class Frame:
    """The cameras' images at one time. They are (H, W, 1 or 3) RGB in their own dtype."""

    key: str
    time: float  # in seconds
    images: dict[str, np.ndarray]
    files: dict[str, str]  # each camera's path or redacted URL; an in-memory image has none
    errors: dict[str, str] = field(default_factory=dict)  # why a camera's could not be used
    compressed: set[str] = field(default_factory=set)  # the cameras behind a lossy video codec
    stale: set[str] = field(default_factory=set)  # the cameras that have no image near `time`
    wall_time: float | None = None  # Unix time, of live cameras and timestamped file names

    def get_source_name(self, camera: str) -> str:
        """Name a camera's image in a message."""
        return self.files.get(camera, f"The {camera} image")


class LazyImage(Protocol):
    """An image that is read or converted only if its frame is selected."""

    def add_to(self, frame: Frame, camera: str) -> None:
        """Put the pixels in ``frame.images``, or the reason for failure in ``frame.errors``."""


class LazyFrame(NamedTuple):
    frame: Frame  # with no images yet
    images: Mapping[str, LazyImage]

    def load(self) -> Frame:
        for camera, image in self.images.items():
            image.add_to(self.frame, camera)
        return self.frame


@dataclass
class FrameSelection:
    """Which frames of a source to load. It is read when the first frame is requested."""

    interval: float = 0  # the minimum seconds between two frames
    max_count: int | None = None
    skip_count: int = 0  # of the selected frames, which an earlier run has processed

    def load_frames(self, frames: Generator[LazyFrame, None, None]) -> Generator[Frame, None, None]:
        count, due_time = 0, -np.inf
        try:
            for lazy_frame in frames:
                frame = lazy_frame.frame
                if frame.time < due_time and not frame.errors:
                    continue
                if self.interval:  # on a fixed grid, so that rounding errors do not accumulate
                    due_time = ((frame.time + 1e-3) // self.interval + 1) * self.interval - 1e-3
                count += 1
                if count > self.skip_count:
                    yield lazy_frame.load()
                if count == self.max_count:
                    return
        finally:
            frames.close()


class Streams(NamedTuple):
    frames: Generator[Frame, None, None]
    length: int | None = None  # if it is known
    fps: float | None = None  # of videos and cameras
    live: bool = False
    paths: Sequence[str] = ()  # every file that will be read
    offset: float = 0  # that is applied between the cameras
    recordings: Sequence[str] = ()  # a fingerprint of each video file
