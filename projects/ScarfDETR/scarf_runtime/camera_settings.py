"""The description of one camera in a calibration, and the parsers of its per-camera keys."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from .depth import Range
from .entries import Entry
from .errors import InputError
from .images import MAX_PIXELS, Size, describe, has_colour
from .orientation import FLIPS
from .palettes import PALETTE_NAMES, Palette, invert_palette

Matrix = tuple[tuple[float, ...], ...]
Crop = tuple[int, int, int, int]  # x, y, width, height

POLARITIES = ("white-hot", "black-hot")
_MAX_RANGE_VALUE = 1e30  # images are normalized in float32
_ASPECT_TOLERANCE = 0.03  # encoders round a substream's size, such as 640x360 to 640x352
_MIN_TINTED_FRACTION = 0.002  # of a false-color image, which may be nearly all black


class OtherViewError(InputError):
    """Two images cannot show the same view. That is likely to hold for every pair of a rig."""


class Camera(NamedTuple):
    """An image is cropped, flipped, converted to white-hot 8-bit pixels, and then warped.

    ``crop`` and ``homography`` are stated for raw images of ``size``, and scale to other
    resolutions of the same aspect ratio.
    """

    name: str
    size: Size | None = None  # of its raw images
    range: Range | None = None  # without one, each high-bit-depth image is normalized by itself
    homography: Matrix | None = None  # from its cropped, flipped pixels to the reference camera's
    is_borrowed: bool = False  # the range is that of the rig which the model was trained on
    crop: Crop | None = None
    flip: str = "none"
    polarity: str = "white-hot"
    palette: Palette | None = None

    @property
    def cropped_size(self) -> Size | None:
        """The size that ``homography`` is stated for."""
        return self.size and self.get_cropped_size(self.size)

    def get_crop(self, raw_size: Size) -> Crop:
        """Return the region to keep of a raw image of ``raw_size``."""
        if self.crop is None:
            return 0, 0, raw_size[1], raw_size[0]
        x, y, width, height = self.crop
        scale_y, scale_x = np.divide(raw_size, self.size or raw_size).tolist()
        left, top = round(x * scale_x), round(y * scale_y)
        right, bottom = round((x + width) * scale_x), round((y + height) * scale_y)
        return left, top, max(1, right - left), max(1, bottom - top)

    def get_cropped_size(self, raw_size: Size) -> Size:
        _, _, width, height = self.get_crop(raw_size)
        return height, width

    def matches_size(self, raw_size: Size) -> bool:
        """Whether an image of ``raw_size`` can be the calibrated view at some resolution."""
        if self.size is None:
            return True
        scale_y, scale_x = np.divide(raw_size, self.size).tolist()
        return abs(scale_x / scale_y - 1) <= _ASPECT_TOLERANCE

    def validate_size(self, raw_size: Size, source: object) -> None:
        if not self.matches_size(raw_size):
            raise OtherViewError(
                f"{source} is {describe(raw_size)}, but the calibration is for a {self.name} "
                f"camera of {describe(self.size or ())}, another aspect ratio. Run `scarf-detr "
                "align` on these images, or pass --calibration none."
            )

    def crop_image(self, image: np.ndarray, source: object) -> np.ndarray:
        if self.crop is None:
            return image
        raw_size = image.shape[:2]
        self.validate_size(raw_size, source)
        x, y, width, height = self.get_crop(raw_size)
        if x + width > raw_size[1] or y + height > raw_size[0]:
            raise OtherViewError(
                f"{source} is {describe(raw_size)}, which the {self.name} crop {list(self.crop)} "
                "exceeds. Correct `crop`, or add the `size` that it is stated for."
            )
        return image[y : y + height, x : x + width]

    def convert_to_white_hot(self, pixels: np.ndarray) -> np.ndarray:
        """Undo ``palette`` and ``polarity``. A gray image has no palette to undo."""
        if self.palette and has_colour(pixels, _MIN_TINTED_FRACTION):
            pixels = invert_palette(pixels, self.palette)
        return 255 - pixels if self.polarity == "black-hot" else pixels

    def transform_raw_box(self, box: list[float], raw_size: Size) -> list[float]:
        """Move (x, y, width, height) from a raw image to its cropped and flipped form."""
        left, top, crop_width, crop_height = self.get_crop(raw_size)
        x, y, width, height = box[0] - left, box[1] - top, box[2], box[3]
        if FLIPS[self.flip].flip_x:
            x = crop_width - x - width
        if FLIPS[self.flip].flip_y:
            y = crop_height - y - height
        return [x, y, width, height]

    def to_dict(self) -> dict[str, Any]:
        """Return the per-camera keys that differ from their defaults, as a file spells them."""
        palette = self.palette
        settings = {
            "range": self.range and list(self.range),
            "size": self.size and list(self.size[::-1]),
            "crop": self.crop and list(self.crop),
            "flip": self.flip != "none" and self.flip,
            "polarity": self.polarity != "white-hot" and self.polarity,
            "palette": list(map(list, palette)) if isinstance(palette, tuple) else palette,
        }
        return {key: value for key, value in settings.items() if value}


def _parse_range(entry: Entry) -> Range:
    hint = "Give [low, high], the values that become black and white."
    low, high = entry.array((2,), hint).tolist()
    if not -_MAX_RANGE_VALUE <= low < high <= _MAX_RANGE_VALUE:
        raise entry.error(hint)
    return low, high


def _parse_size(entry: Entry) -> Size:
    hint = "Give [width, height], in pixels."
    width, height = map(int, entry.array((2,), hint))
    if min(width, height) < 1 or width * height > MAX_PIXELS:
        raise entry.error(hint)
    return height, width


def _parse_crop(entry: Entry) -> Crop:
    hint = "Give [x, y, width, height] of the region to keep, in whole pixels."
    values = entry.array((4,), hint)
    x, y, width, height = map(int, values)
    if (values % 1).any() or min(x, y, width - 1, height - 1) < 0 or values.max() > MAX_PIXELS:
        raise entry.error(hint)
    return x, y, width, height


def _parse_palette(entry: Entry) -> Palette:
    hint = (
        f"Give one of {', '.join(PALETTE_NAMES)}, or 2 to 256 evenly spaced [red, green, blue] "
        "colors from cold to hot."
    )
    if not isinstance(entry.value, list | tuple):
        return entry.parse_choice(PALETTE_NAMES, hint)
    colors = entry.array((len(entry.value), 3), hint)
    if not 2 <= len(colors) <= 256 or colors.min() < 0 or colors.max() > 255:
        raise entry.error(hint)
    return tuple(map(tuple, colors.round().astype(int).tolist()))


# By the key in a calibration file, which is also the name of the field of Camera.
SETTING_PARSERS: dict[str, Callable[[Entry], Any]] = {
    "range": _parse_range,
    "size": _parse_size,
    "crop": _parse_crop,
    "flip": lambda entry: entry.parse_choice(FLIPS),
    "polarity": lambda entry: entry.parse_choice(POLARITIES),
    "palette": _parse_palette,
}
