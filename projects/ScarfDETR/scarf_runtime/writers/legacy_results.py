"""Recognizes the results of releases up to 0.6, which kept no ledger, by their content."""

from pathlib import Path

import numpy as np

from .detections import read_frames
from .pictures import encode_jpeg
from .result_files import DETECTIONS_NAME, VIDEO_NAME, get_picture_name

_JPEG_HEADER_SIZE = 158  # up to the image's size: the JFIF marker and both quantization tables
_VIDEO_MARKERS = (b"mvex", b"x264", b"crf=26.0", b"subme=0")  # fragmented, in our encoder settings


def _read_start(path: Path, byte_count: int) -> bytes:
    if path.is_symlink() or not path.is_file():
        return b""
    with path.open("rb") as file:
        return file.read(byte_count)


def find_legacy_results(directory: Path) -> list[str]:
    """Return the names of detections.json and of the pictures that were written with it."""
    if not _read_start(directory / DETECTIONS_NAME, 1):
        return []
    keys = [str(frame["key"]) for frame in read_frames(directory / DETECTIONS_NAME)]
    if not keys:
        return []
    jpeg_header = encode_jpeg(np.zeros((8, 8, 3), np.uint8))[:_JPEG_HEADER_SIZE]
    names = [
        name
        for name in map(get_picture_name, keys)
        if _read_start(directory / name, _JPEG_HEADER_SIZE) == jpeg_header
    ]
    video_start = _read_start(directory / VIDEO_NAME, 4096)
    if keys[0] == "000000" and all(marker in video_start for marker in _VIDEO_MARKERS):
        names.append(VIDEO_NAME)
    return [DETECTIONS_NAME, *names]
