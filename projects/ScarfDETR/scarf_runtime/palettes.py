"""Converts a thermal camera's false color back to gray levels."""

from functools import lru_cache

import cv2
import numpy as np

# An OpenCV colormap's name, or evenly spaced RGB colors from cold to hot.
Palette = str | tuple[tuple[int, ...], ...]

PALETTE_NAMES = ("hot", "inferno", "jet", "magma", "plasma", "rainbow", "turbo", "viridis")
_DROPPED_BITS = 2  # of each channel, in the lookup table
_LEVEL_COUNT = 256 >> _DROPPED_BITS


def _get_colors(palette: Palette) -> np.ndarray:
    """Return the (256, 3) RGB color of each gray level."""
    if isinstance(palette, str):
        gray_levels = np.arange(256, dtype=np.uint8)[None]
        colormap = getattr(cv2, f"COLORMAP_{palette.upper()}")
        return cv2.applyColorMap(gray_levels, colormap)[0, :, ::-1].astype(np.float32)
    stops = np.linspace(0, 255, len(palette))
    channels = [np.interp(np.arange(256), stops, values) for values in zip(*palette, strict=True)]
    return np.stack(channels, axis=1).astype(np.float32)


@lru_cache(maxsize=4)
def _build_lookup_table(palette: Palette) -> np.ndarray:
    """For each quantized RGB color, find the gray level whose palette color is nearest."""
    colors = _get_colors(palette)
    bin_width = 1 << _DROPPED_BITS
    bin_centers = np.indices((_LEVEL_COUNT,) * 3, np.float32) * bin_width + (bin_width - 1) / 2
    planes = np.moveaxis(bin_centers, 0, -1)
    half_norms = np.square(colors).sum(1) / 2
    return np.array([(half_norms - plane @ colors.T).argmin(-1) for plane in planes], np.uint8)


def invert_palette(image: np.ndarray, palette: Palette) -> np.ndarray:
    """Convert an (H, W, 3) uint8 RGB image that was rendered with ``palette`` to (H, W, 1)."""
    red, green, blue = np.moveaxis(image >> _DROPPED_BITS, -1, 0)
    return _build_lookup_table(palette)[red, green, blue][..., None]
