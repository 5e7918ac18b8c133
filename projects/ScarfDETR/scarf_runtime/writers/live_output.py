"""The output of a live run, which may last for months and is restarted at any time."""

import logging
import os
import re
import shutil
from collections import defaultdict
from contextlib import suppress
from itertools import count
from pathlib import Path

from ..errors import InputError
from ..output_directory import OutputDirectory
from ..result import Result
from .result_files import (
    DETECTIONS_NAME,
    TRACKS_NAME,
    VIDEO_NAME,
    OutputOptions,
    ResultFiles,
    add_name_suffix,
)

logger = logging.getLogger(__name__)

_RECORDING_GROUP, _SEGMENT_GROUP = "recording", "segment"  # only segments are ever removed
_SEGMENT_COUNT, _MAX_SEGMENT_SECONDS = 10, 600.0
# The free space at which the video stops is the smaller of these two.
_RESERVE_BYTES, _RESERVE_FRACTION = 1 << 30, 0.1


class _FreeSpaceSwitch:
    """Turns off below a multiple of the reserve, and on again above twice that."""

    def __init__(self, output_name: str, reserve_multiple: float):
        self._output_name, self._reserve_multiple = output_name, reserve_multiple
        self._is_on = True

    def allows_writing(self, path: Path) -> bool:
        usage = shutil.disk_usage(path)
        min_free = self._reserve_multiple * min(_RESERVE_BYTES, _RESERVE_FRACTION * usage.total)
        if self._is_on and usage.free < min_free:
            self._is_on = False
            logger.warning(
                "The disk of %s has only %.0f MB free, so writing %s is paused. Detection "
                "continues. Free some space, or restart with --max-disk.",
                *(path, usage.free / 1e6, self._output_name),
            )
        elif not self._is_on and usage.free >= 2 * min_free:
            self._is_on = True
            logger.warning("Writing %s resumes, since the disk has space.", self._output_name)
        return self._is_on


class LiveOutput:
    """Writes beside the files of earlier runs, and never fills the disk.

    Args:
        max_bytes: if set, the output is split into segments, of which the oldest are removed so
            that all of them, those of earlier runs too, take no more than this.
    """

    def __init__(self, directory: OutputDirectory, options: OutputOptions, max_bytes: int | None):
        self._directory, self._options, self._max_bytes = directory, options, max_bytes
        self._files: ResultFiles | None = None
        self._segment_start_time = 0.0
        self._video_switch = _FreeSpaceSwitch("the video", reserve_multiple=1)
        self._detections_switch = _FreeSpaceSwitch("the detections", reserve_multiple=0.25)

    @property
    def paths(self) -> list[Path]:
        if not self._files:
            return []
        return [self._directory.path] if self._max_bytes else self._files.paths

    def write(self, result: Result, line: str) -> None:
        path = self._directory.path
        if not self._detections_switch.allows_writing(path):
            return
        if self._files is None or self._is_segment_complete(self._files, result.frame.time):
            self.close()
            self._files, self._segment_start_time = self._open_files(), result.frame.time
        self._files.write_detections(line)
        if self._options.draw and self._video_switch.allows_writing(path):
            try:
                self._files.write_picture(result)
            except InputError as error:
                logger.warning("%s The video stops, and detection continues.", error)
                with suppress(InputError):
                    self._files.close_pictures()

    def close(self) -> None:
        if self._files:
            self._files.close()

    def _is_segment_complete(self, files: ResultFiles, time: float) -> bool:
        if not self._max_bytes:
            return False
        is_full = _sum_sizes(files.paths) >= self._max_bytes / _SEGMENT_COUNT
        return is_full or time - self._segment_start_time >= _MAX_SEGMENT_SECONDS

    def _open_files(self) -> ResultFiles:
        if self._max_bytes:
            segments = self._list_segments()
            self._remove_oldest_segments(segments, self._max_bytes)
            group = _SEGMENT_GROUP
            suffixes = (f"_{number:06}" for number in count(max(segments, default=0) + 1))
        else:
            group = _RECORDING_GROUP
            suffixes = (f"_{number}" if number > 1 else "" for number in count(1))
        suffix = next(filter(self._is_suffix_unused, suffixes))
        return ResultFiles(self._directory, self._options, group, suffix)

    def _is_suffix_unused(self, suffix: str) -> bool:
        names = (add_name_suffix(x, suffix) for x in (DETECTIONS_NAME, TRACKS_NAME, VIDEO_NAME))
        return not any(os.path.lexists(self._directory.path / name) for name in names)

    def _list_segments(self) -> dict[int, list[str]]:
        segments = defaultdict(list)
        for name in self._directory.list_files(_SEGMENT_GROUP):
            if match := re.search(r"_(\d+)", name):
                segments[int(match[1])].append(name)
        return dict(sorted(segments.items()))

    def _remove_oldest_segments(self, segments: dict[int, list[str]], max_bytes: int) -> None:
        """Leave room for two segments, since one is closed only after it has reached its size."""
        path = self._directory.path
        sizes = [_sum_sizes([path / name for name in names]) for names in segments.values()]
        excess = sum(sizes) - max_bytes * (1 - 2 / _SEGMENT_COUNT)
        removed_names = []
        for names, size in zip(segments.values(), sizes, strict=True):
            if excess <= 0:
                break
            removed_names += names
            excess -= size
        if removed_names:
            self._directory.remove_files(removed_names)


def _sum_sizes(paths: list[Path]) -> int:
    """A file that the user has moved away counts as empty."""
    total = 0
    for path in paths:
        with suppress(FileNotFoundError):
            total += path.stat().st_size
    return total
