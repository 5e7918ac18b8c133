"""Turns what each camera is given as (an image, a folder, a video, a device) into paired frames."""

import os
from collections.abc import Mapping
from pathlib import Path

from ..addresses import is_device, public_name
from ..cameras import order_cameras
from ..errors import InputError
from ..keys import IMAGE_SUFFIXES
from .folders import open_directories, open_images
from .frame import Frame, FrameSelection, Streams
from .timing import Timing

__all__ = ["Frame", "FrameSelection", "Streams", "Timing", "open_streams"]

Source = str | int | os.PathLike[str]
# A video library would misread these, or open only a preview.
_UNREAD_IMAGES = (".arw", ".avif", ".cr2", ".dng", ".heic", ".heif", ".nef", ".npz", ".raw")


def _kind(source: str) -> str:
    path = Path(source).expanduser()
    if "://" in source or is_device(source):
        return "a camera or an address"
    if path.is_dir() or ("*" in source and not path.is_file()):
        return "a folder"
    if not path.is_file():
        raise InputError(f"{public_name(source)}: no such image, folder or video. Check the path.")
    if path.suffix.lower() in _UNREAD_IMAGES:
        raise InputError(f"{source}: {path.suffix} images are not read. Save it as PNG or TIFF.")
    return "an image" if path.suffix.lower() in IMAGE_SUFFIXES else "a video"


def open_streams(
    sources: Mapping[str, Source],
    timing: Timing | None = None,
    selection: FrameSelection | None = None,
    sample_count: int = 0,
) -> Streams:
    """Open one or two sources of one type, by camera. No image is read before it is due.

    Args:
        sample_count: if not 0, directories yield only this many pairs, spread over the input.
    """
    timing, selection = timing or Timing(), selection or FrameSelection()
    timing.validate()
    names = {camera: str(sources[camera]) for camera in order_cameras(list(sources))}
    kinds = {camera: _kind(name) for camera, name in names.items()}
    source_types = set(kinds.values())
    if source_types == {"an image"}:
        return open_images(names, timing, selection)
    if source_types == {"a folder"}:
        return open_directories(names, timing, selection, sample_count)
    if source_types and not source_types & {"an image", "a folder"}:
        from .opening import open_videos_or_cameras  # PyAV is slow to load, and images need none

        return open_videos_or_cameras(names, timing, selection)
    given = " and ".join(f"{camera} is {kind}" for camera, kind in kinds.items())
    raise InputError(
        f"Give one or both cameras, as the same kind of input. Now {given or 'neither is'}."
    )
