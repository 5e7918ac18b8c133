"""Reads image files of any depth. An image is (H, W, 1) grey or (H, W, 3) RGB, in its own type."""

import io
import re
from typing import BinaryIO, NamedTuple

import cv2
import numpy as np
import simplejpeg
from PIL import ExifTags, Image

from .errors import InputError
from .orientation import EXIF_ORIENTATIONS, Orientation
from .text import MIB, StrPath, read_bytes

MAX_PIXELS = 64_000_000
MAX_IMAGE_BYTES = 1024 * MIB
_SUBFILE_TYPE, _NO_DATA = 254, 42113  # TIFF tags. The second is GDAL's.
_MOST_PADDING = 64  # bytes that a camera may leave between the parts of a whole JPEG

Size = tuple[int, int]  # height, width


class _Header(NamedTuple):
    size: Size | None = None  # once upright
    format: str | None = None
    mode: str = ""
    orientation: Orientation = Orientation()  # to apply after decoding
    no_data: str | None = None


def describe(size: tuple[int, ...]) -> str:
    return f"{size[1]}x{size[0]}"


def _too_large(path: StrPath) -> InputError:
    return InputError(f"{path} has over {MAX_PIXELS // 10**6} megapixels. Shrink it, or tile it.")


def _damaged(path: StrPath) -> InputError:
    return InputError(
        f"{path} is cut short, damaged or no image. Copy it again, or remove it from the data."
    )


def _has_more_pages(image: Image.Image) -> bool:
    """A TIFF's previews and masks are no pages, nor is the preview that makes a JPEG an MPO."""
    if image.format != "TIFF":
        return image.format != "MPO" and getattr(image, "is_animated", False)
    try:
        while True:
            image.seek(image.tell() + 1)
            if not image.getexif().get(_SUBFILE_TYPE, 0) & 0b101:
                return True
    except (EOFError, TypeError):  # the end, or a link to no page
        return False


def get_exif_orientation(image: Image.Image) -> Orientation:
    """Read the orientation from EXIF alone. Pillow's ``getexif`` would fall back to XMP."""
    tags = Image.Exif()
    tags.load(image.info.get("exif") or b"")
    return EXIF_ORIENTATIONS.get(tags.get(ExifTags.Base.Orientation, 1), Orientation())


def _read_header(file: StrPath | BinaryIO, path: StrPath) -> _Header:
    """An empty one for what Pillow cannot open, such as a TIFF of three float channels."""
    try:
        with Image.open(file) as image:
            # A TIFF has no EXIF block. Both libraries apply its orientation tag themselves.
            orientation = get_exif_orientation(image)
            width, height = image.size[:: -1 if orientation.transpose else 1]
            no_data = image.getexif().get(_NO_DATA) if image.format == "TIFF" else None
            header = _Header((height, width), image.format, image.mode, orientation, no_data)
            has_more_pages = _has_more_pages(image)
    except Image.DecompressionBombError as error:
        raise _too_large(path) from error
    except (OSError, ValueError, SyntaxError):
        return _Header()
    if height * width > MAX_PIXELS:
        raise _too_large(path)
    if has_more_pages:
        raise _many_pages(path)
    return header


def _many_pages(path: StrPath) -> InputError:
    return InputError(
        f"{path} holds several pages or frames. Save each as a file of its own, in one folder."
    )


def image_size(path: StrPath) -> Size:
    """The size that :func:`read_image` gives, from the header where possible."""
    return _read_header(path, path).size or read_image(path).shape[:2]


def read_image(path: StrPath, camera: str = "") -> np.ndarray:
    return decode_image(read_bytes(path, MAX_IMAGE_BYTES), path, camera)


def decode_image(content: bytes, path: StrPath, camera: str = "") -> np.ndarray:
    """Decode an image file's bytes, upright as its EXIF says. ``path`` names them in errors.

    Pixels that a high-bit-depth TIFF tags as no data are NaN.
    """
    if content.startswith(b"\x93NUMPY"):
        return _decode_array(content, path)
    header = _read_header(io.BytesIO(content), path)
    if header.format in ("JPEG", "MPO") and header.mode in ("L", "RGB"):
        image = _decode_jpeg(content, header, path)
    elif header.mode in ("RGBA", "LA"):
        image = _decode_with_alpha(content, header, path, camera)
    else:
        image = _decode(content, path)
    if header.size is None and _has_second_page(content):
        raise _many_pages(path)
    image = header.orientation.apply(image)
    if header.no_data is not None and image.dtype != np.uint8:
        values = image.astype(np.float32)
        return np.where(values == np.float32(float(header.no_data)), np.nan, values)
    return image


def _has_second_page(content: bytes) -> bool:
    _, pages = cv2.imdecodemulti(
        np.frombuffer(content, np.uint8), cv2.IMREAD_UNCHANGED, None, (0, 2)
    )
    return len(pages) > 1


def _decode(content: bytes, path: StrPath) -> np.ndarray:
    flags = cv2.IMREAD_ANYDEPTH | cv2.IMREAD_ANYCOLOR | cv2.IMREAD_IGNORE_ORIENTATION
    try:
        image = cv2.imdecode(np.frombuffer(content, np.uint8), flags)
    except cv2.error:
        image = None
    if image is None:
        raise _damaged(path)
    if image.shape[0] * image.shape[1] > MAX_PIXELS:
        raise _too_large(path)
    return from_opencv(image)


def _decode_jpeg(content: bytes, header: _Header, path: StrPath) -> np.ndarray:
    """OpenCV and Pillow make up whatever is missing from the middle of a JPEG."""
    try:
        return simplejpeg.decode_jpeg(content, "GRAY" if header.mode == "L" else "RGB")
    except ValueError as error:
        if _means_damage(str(error), content):
            raise _damaged(path) from error
        return _decode(content, path)


def _means_damage(complaint: str, content: bytes) -> bool:
    """Some cameras pad their files, and libjpeg complains of that too."""
    if not (extra := re.search(r"(\d+) extraneous bytes before marker 0x(..)", complaint)):
        return bool(re.search("Corrupt|Premature|Bogus|marker|SOF|file structure", complaint))
    count, end = int(extra[1]), content.rfind(b"\xff\xd9")
    is_filler = extra[2] == "d9" and len(set(content[end - count : end])) == 1
    follows_pixels = extra[2] in ("c4", "da") or "d0" <= extra[2] <= "d9"
    return follows_pixels and count > _MOST_PADDING and not is_filler


def check_alpha(alpha: np.ndarray, camera: str, source: object) -> None:
    is_a_picture = np.ptp(alpha) and ((alpha > 0) & (alpha < alpha.max())).mean() > 0.5
    if camera == "infrared" and is_a_picture:
        raise InputError(
            f"{source} has a picture in its alpha channel, where MFNet keeps the thermal image. "
            "Save that channel as a grey image, and give it as the infrared one."
        )


def _decode_with_alpha(content: bytes, header: _Header, path: StrPath, camera: str) -> np.ndarray:
    image = _decode(content, path)
    if image.dtype != np.uint8 or (header.format != "TIFF" and camera != "infrared"):
        return image
    with Image.open(io.BytesIO(content)) as opened:
        pixels = np.asarray(opened)
    check_alpha(pixels[..., -1], camera, path)
    # OpenCV multiplies a TIFF's colours by its alpha.
    return np.ascontiguousarray(pixels[..., :-1]) if header.format == "TIFF" else image


def _decode_array(content: bytes, path: StrPath) -> np.ndarray:
    try:
        array = np.load(io.BytesIO(content), allow_pickle=False)
    except (ValueError, EOFError, MemoryError) as error:
        raise _damaged(path) from error
    return from_array(array, path)


def from_array(array: np.ndarray, source: object) -> np.ndarray:
    """A copy of an array as OpenCV has it, which is checked first."""
    channels = array.shape[2] if array.ndim == 3 else 1
    if array.ndim not in (2, 3) or channels not in (1, 3, 4) or not array.size:
        raise InputError(f"{source} has shape {array.shape}. Give (H, W), or (H, W, 3) in BGR.")
    if array.dtype.kind not in "uif":
        raise InputError(f"{source} has the type {array.dtype}. Give integers or floats.")
    if array.shape[0] * array.shape[1] > MAX_PIXELS:
        raise _too_large(str(source))
    image = from_opencv(array.astype(array.dtype.newbyteorder("="), copy=False))
    return image.copy() if np.may_share_memory(image, array) else image


def from_opencv(image: np.ndarray) -> np.ndarray:
    """Turn OpenCV's grey, BGR or BGRA array into one of our images."""
    image = np.atleast_3d(image)
    if image.shape[2] > 1 and image.dtype in (np.uint8, np.uint16, np.float32):
        return cv2.cvtColor(image, cv2.COLOR_BGR2RGB)
    return image[..., 2::-1]


def resize(image: np.ndarray, height: int, width: int) -> np.ndarray:
    """An 8-bit image, by the filter that models are trained with: bilinear, with antialiasing."""
    if image.shape[:2] == (height, width):
        return image
    picture = Image.fromarray(image[..., 0] if image.shape[2] == 1 else image)
    return np.atleast_3d(picture.resize((width, height), Image.Resampling.BILINEAR))


def in_colour(image: np.ndarray) -> np.ndarray:
    return cv2.cvtColor(image, cv2.COLOR_GRAY2RGB) if image.shape[2] == 1 else image


def has_colour(image: np.ndarray, min_fraction: float = 0.1) -> bool:
    """Whether ``min_fraction`` of an 8-bit image has more tint than a codec leaves on gray."""
    if image.shape[2] == 1 or image.dtype != np.uint8:
        return False
    sample = image[:: max(1, len(image) // 24), :: max(1, image.shape[1] // 24)]
    return bool((np.ptp(sample, axis=2) > 12).mean() > min_fraction)
