"""One set of result files: detections.json, tracks.txt, and video.mp4 or images/."""

import json
import os
from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from ..errors import InputError
from ..output_directory import OutputDirectory
from ..result import Result
from .detections import DetectionsFile, read_frames
from .mot import MotFile
from .pictures import encode_jpeg

if TYPE_CHECKING:
    from .video import VideoFile

DETECTIONS_NAME, TRACKS_NAME, VIDEO_NAME = "detections.json", "tracks.txt", "video.mp4"
IMAGES_NAME = "images"
_MAX_PENDING_PICTURES = 4  # drawing overlaps the model, but lags it by no more than these


class OutputOptions(NamedTuple):
    classes: Sequence[str]
    draw: Callable[[Result], np.ndarray] | None = None  # None writes no pictures
    fps: float | None = None  # with a rate, the pictures are a video
    has_mot: bool = False

    def list_names(self) -> list[str]:
        """Return the default name of each output."""
        pictures = [VIDEO_NAME if self.fps else IMAGES_NAME] if self.draw else []
        return [DETECTIONS_NAME, *[TRACKS_NAME] * self.has_mot, *pictures]


def add_name_suffix(name: str, suffix: str) -> str:
    stem, extension = os.path.splitext(name)  # noqa: PTH122
    return f"{stem}{suffix}{extension}"


def get_picture_name(key: str) -> str:
    return f"{IMAGES_NAME}/{key}.jpg"


class ResultFiles:
    """Writes results as they come, under names that no other file has.

    Args:
        group: under which the directory records the files.
        suffix: for each file's stem, such as ``_2``.
        continued: the name of a detections file to continue, and how many of its frames to keep.

    Attributes:
        names: of the outputs that have been created.
    """

    def __init__(
        self,
        directory: OutputDirectory,
        options: OutputOptions,
        group: str,
        suffix: str = "",
        continued: tuple[str, int] | None = None,
    ):
        self._directory, self._options, self._group, self._suffix = (
            directory,
            options,
            group,
            suffix,
        )
        self._video: VideoFile | None = None
        self._video_name, self._video_frame_count = "", 0
        self._pending: deque[Future[None]] = deque()
        self._thread = ThreadPoolExecutor(1)
        self.names: list[str] = []

        name, kept_count = continued or (self._choose_name(DETECTIONS_NAME), 0)
        self._detections = DetectionsFile(directory.path / name, options.classes, kept_count)
        self._add_growing_file(name, self._detections.header_size)
        self._tracks: MotFile | None = None
        if options.has_mot:
            tracks_name = self._choose_name(TRACKS_NAME)
            self._tracks = MotFile(directory.path / tracks_name)
            self._add_growing_file(tracks_name, header_size=0)
            for frame in read_frames(directory.path / name):
                self._tracks.write(frame)

    def _choose_name(self, default_name: str) -> str:
        return self._directory.find_unused_name(add_name_suffix(default_name, self._suffix))

    def _add_growing_file(self, name: str, header_size: int) -> None:
        self.names.append(name)
        self._directory.register_file(name, self._group, header_size)

    @property
    def paths(self) -> list[Path]:
        return [self._directory.path / name for name in self.names]

    def write_detections(self, line: str) -> None:
        """Append a result's JSON."""
        self._detections.write(line)
        if self._tracks:
            self._tracks.write(json.loads(line))

    def write_picture(self, result: Result) -> None:
        """Draw and save in another thread. This raises the error of an earlier picture."""
        if self._options.draw:
            self._pending.append(self._thread.submit(self._draw_and_save, result))
        pending = self._pending
        while pending and (pending[0].done() or len(pending) > _MAX_PENDING_PICTURES):
            pending.popleft().result()

    def _draw_and_save(self, result: Result) -> None:
        assert self._options.draw
        picture = self._options.draw(result)
        if self._options.fps:
            self._save_video_frame(picture, result.frame.time, self._options.fps)
            return
        name = self._directory.find_unused_name(get_picture_name(result.frame.key))
        self._directory.write_file(name, encode_jpeg(picture), self._group)
        if IMAGES_NAME not in self.names:
            self.names.append(IMAGES_NAME)

    def _save_video_frame(self, picture: np.ndarray, time: float, fps: float) -> None:
        if self._video is None:
            from .video import VideoFile  # PyAV is slow to load, and images need none

            self._video_name = self._choose_name(VIDEO_NAME)
            self._video = VideoFile(self._directory.path / self._video_name, fps)
        self._video.write(picture, time)
        self._video_frame_count += 1
        # By the third frame the file holds picture data, which tells it from any other video.
        if self._video_frame_count in (1, 3):
            if self._video_name not in self.names:
                self.names.append(self._video_name)
            size = (self._directory.path / self._video_name).stat().st_size
            self._directory.register_file(self._video_name, self._group, header_size=size)

    def close_pictures(self) -> None:
        """Save the pending pictures, and accept no more."""
        self._thread.shutdown()
        self._options = self._options._replace(draw=None)
        pending, video = list(self._pending), self._video
        self._pending, self._video = deque(), None
        with ExitStack() as stack:
            if video:
                stack.callback(video.close)
            for future in pending:
                future.result()

    def close(self) -> None:
        try:
            self.close_pictures()
        finally:
            self._detections.close()
            if self._tracks:
                self._tracks.close()
            with suppress(InputError, OSError):  # the records of their headers still identify them
                for name in set(self.names) - {IMAGES_NAME}:
                    self._directory.register_file(name, self._group)
