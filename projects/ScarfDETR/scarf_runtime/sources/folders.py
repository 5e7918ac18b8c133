"""Frames from image files, which are paired by key or by the timestamps in their names."""

from collections.abc import Callable, Generator, Mapping, Sequence
from dataclasses import replace
from itertools import pairwise
from pathlib import Path
from statistics import median
from typing import NamedTuple

from ..addresses import printable
from ..clock import NOMINAL_FPS
from ..errors import InputError, some
from ..images import read_image
from ..keys import IMAGE_SUFFIXES, evenly, find_files, natural_order
from .file_timestamps import parse_decimal_seconds, parse_wall_time
from .frame import Frame, FrameSelection, LazyFrame, LazyImage, Streams
from .synchronizer import Synchronizer
from .timing import Timing

PathsByKey = Mapping[str, str]


class ImageFile(NamedTuple):
    path: str
    key: str = ""

    def add_to(self, frame: Frame, camera: str) -> None:
        frame.files[camera] = printable(self.path)
        try:
            frame.images[camera] = read_image(self.path, camera)
        except InputError as error:
            frame.errors[camera] = printable(str(error))


def open_images(sources: Mapping[str, str], timing: Timing, selection: FrameSelection) -> Streams:
    timing.reject_offset()
    paths = {camera: str(Path(source).expanduser()) for camera, source in sources.items()}
    key = Path(next(iter(paths.values()))).stem
    files = {camera: {key: path} for camera, path in paths.items()}
    return _create_streams(_pair_by_key(files, timing), files, selection)


def open_directories(
    sources: Mapping[str, str], timing: Timing, selection: FrameSelection, sample_count: int = 0
) -> Streams:
    """With ``sample_count``, yield only that many complete pairs, spread over the input."""
    files = {camera: _find_images(source) for camera, source in sources.items()}
    shared_keys = set.intersection(*map(set, files.values()))
    # Two clocks agree on a few names by chance. One trigger for both makes most names agree.
    has_shared_names = 2 * len(shared_keys) > min(map(len, files.values()))
    wall_times = _parse_timestamps(files, parse_wall_time)
    timestamps = wall_times or _parse_timestamps(files, parse_decimal_seconds)
    offset = 0.0
    if timestamps and (timing.offset or not has_shared_names):
        offset = timing.resolve_offset(len(files))
        frames = _pair_by_time(files, timestamps, offset, is_wall_time=bool(wall_times))
        if not any(len(frame.images) == 2 for frame in frames):
            raise InputError(
                f"The timestamps in the names in {' and '.join(sources.values())} are too far "
                "apart to pair any images. If the cameras' clocks differ, pass --offset."
            )
    elif shared_keys:
        timing.reject_offset()
        frames = _pair_by_key(files, timing)
    else:
        raise InputError(
            f"No name is in both {' and '.join(sources.values())}. Say which part of the names "
            "pairs them, with patterns such as 'folder/*_RGB.jpg', or name each file by its "
            "timestamp."
        )
    if sample_count:
        frames = evenly([x for x in frames if len(x.images) == len(files)], sample_count)
    return _create_streams(frames, files, selection)._replace(offset=offset)


def _find_images(source: str) -> PathsByKey:
    if paths := find_files(Path(), source, IMAGE_SUFFIXES).paths:
        return paths
    raise InputError(
        f"{source} holds no images. Check the path. These are read: "
        f"{some(sorted(IMAGE_SUFFIXES), 20)}."
    )


def _parse_timestamps(
    files: Mapping[str, PathsByKey], parse_timestamp: Callable[[str], float | None]
) -> dict[str, float]:
    """Return each key's timestamp, or nothing unless each camera's are all there and distinct."""
    timestamps = {}
    for paths in files.values():
        for key in paths:
            if (timestamp := parse_timestamp(key)) is None:
                return {}
            timestamps[key] = timestamp
        if len({timestamps[key] for key in paths}) < len(paths):
            return {}
    return timestamps


def _pair_by_key(files: Mapping[str, PathsByKey], timing: Timing) -> list[LazyFrame]:
    keys = sorted(sorted(set().union(*files.values())), key=natural_order)
    wall_times = _parse_timestamps(files, parse_wall_time)
    keys.sort(key=lambda key: wall_times.get(key, 0))
    fps = timing.get_fps(next(iter(files))) or NOMINAL_FPS
    frames = []
    for index, key in enumerate(keys):
        time = wall_times[key] - wall_times[keys[0]] if wall_times else index / fps
        frame = Frame(printable(key), time, {}, {}, wall_time=wall_times.get(key))
        images = {camera: ImageFile(paths[key]) for camera, paths in files.items() if key in paths}
        frames.append(LazyFrame(frame, images))
    return frames


def _pair_by_time(
    files: Mapping[str, PathsByKey],
    timestamps: Mapping[str, float],
    offset: float,
    is_wall_time: bool,
) -> list[LazyFrame]:
    origin = min(timestamps.values())
    recordings: dict[str, list[tuple[float, LazyImage]]] = {
        camera: sorted((timestamps[key] - origin, ImageFile(x, key)) for key, x in paths.items())
        for camera, paths in files.items()
    }
    frame_intervals = {
        camera: median(later - earlier for (earlier, _), (later, _) in pairwise(recording))
        for camera, recording in recordings.items()
        if len(recording) > 1
    }
    synchronizer = Synchronizer(list(files), offset, frame_intervals)
    frames = list(synchronizer.iter_recorded_frames({c: iter(x) for c, x in recordings.items()}))
    used_keys = set()
    for frame, images in frames:
        keys = [image.key for image in images.values() if isinstance(image, ImageFile)]
        # A key names an output file, and a slower camera's image is in several frames.
        key = next((x for x in keys if x not in used_keys), f"{keys[0]}_{frame.key}")
        used_keys.add(key)
        frame.key = printable(key)
        frame.wall_time = origin + frame.time if is_wall_time else None
    return frames


def _create_streams(
    frames: Sequence[LazyFrame], files: Mapping[str, PathsByKey], selection: FrameSelection
) -> Streams:
    def iter_frames() -> Generator[LazyFrame, None, None]:
        for frame, images in frames:  # copies, so that this list retains no loaded image
            yield LazyFrame(replace(frame, images={}, files={}, errors={}), images)

    paths = [path for camera_paths in files.values() for path in camera_paths.values()]
    return Streams(selection.load_frames(iter_frames()), len(frames), paths=paths)
