"""Frames from what Python code holds: paths, encoded bytes, arrays and Pillow's images."""

import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import zip_longest
from typing import Any, NamedTuple

import numpy as np
from PIL import Image

from .clock import NOMINAL_FPS
from .errors import InputError
from .images import check_alpha, decode_image, from_array, get_exif_orientation
from .sources import Frame
from .sources.folders import ImageFile
from .sources.frame import LazyFrame, LazyImage

ENCODED_TYPES = (bytes, bytearray, memoryview)
# Makes an image of what is no path. Its second argument names that, for messages.
Converter = Callable[[Any, str], np.ndarray]


class _MemoryImage(NamedTuple):
    pixels: np.ndarray

    def add_to(self, frame: Frame, camera: str) -> None:
        frame.images[camera] = self.pixels


class _EncodedImage(NamedTuple):
    content: bytes

    def add_to(self, frame: Frame, camera: str) -> None:
        try:
            frame.images[camera] = decode_image(self.content, frame.get_source_name(camera), camera)
        except InputError as error:
            frame.errors[camera] = str(error)


def to_image(given: Any, source: str) -> np.ndarray:
    if isinstance(given, np.ndarray):
        return from_array(given, source)
    if not isinstance(given, Image.Image):
        raise InputError(
            f"{source} is of type {type(given).__name__}. Give a path, an image file's bytes, a "
            "NumPy array or a Pillow image."
        )
    try:
        given.load()
        orientation = get_exif_orientation(given)
    except (OSError, ValueError, SyntaxError) as error:  # Pillow reads the pixels only now
        raise InputError(f"{source} cannot be read: {error}. Open it again.") from error
    if given.mode in ("L", "F") or given.mode.startswith("I"):
        return orientation.apply(from_array(np.asarray(given), source))
    return orientation.apply(np.asarray(given.convert("RGB")))


def by_camera(pair: Any, cameras: Sequence[str]) -> dict[str, Any]:
    """Name the images of a mapping, or of a sequence in the cameras' order, and drop any None."""
    if isinstance(pair, tuple | list) and len(pair) <= len(cameras):
        pair = dict(zip(cameras, pair, strict=False))
    if not isinstance(pair, Mapping):
        raise InputError(
            f"A pair is of type {type(pair).__name__}. Give ({', '.join(cameras)}), with None for "
            "a missing image, or a dict by those names."
        )
    given = {camera: value for camera, value in pair.items() if value is not None}
    if not set(given) <= set(cameras):
        raise InputError(f"Give one or both of {list(cameras)}, not {list(given)}.")
    return {camera: given[camera] for camera in cameras if camera in given}


def zip_cameras(columns: Mapping[str, Iterable[Any]]) -> Iterator[dict[str, Any]]:
    """When either runs out, the other goes on alone."""
    return (dict(zip(columns, row, strict=True)) for row in zip_longest(*columns.values()))


def create_lazy_image(value: Any, camera: str, convert: Converter) -> LazyImage:
    """Wrap a caller's image. Buffers are copied now, since the caller may reuse them."""
    if isinstance(value, str | os.PathLike):
        return ImageFile(os.path.expanduser(value))  # noqa: PTH111
    if isinstance(value, ENCODED_TYPES):
        return _EncodedImage(bytes(value))
    source = f"The {camera} image"
    pixels = convert(value, source)
    if _has_alpha(value):
        check_alpha(np.asarray(value)[..., 3], camera, source)
    return _MemoryImage(pixels)


def frames_of(pairs: Iterable[Any], cameras: Sequence[str], convert: Converter) -> Iterator[Frame]:
    """Load pairs that are no sequence in time."""
    for index, pair in enumerate(pairs):
        values = by_camera(pair, cameras)
        images = {camera: create_lazy_image(x, camera, convert) for camera, x in values.items()}
        yield LazyFrame(Frame(f"{index:06}", index / NOMINAL_FPS, {}, {}), images).load()


def _has_alpha(given: Any) -> bool:
    if isinstance(given, np.ndarray):
        return given.shape[2:] == (4,)
    return isinstance(given, Image.Image) and given.mode == "RGBA"
