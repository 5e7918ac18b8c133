"""What two kinds of camera have in common: where edges lie and how they run, but not their sign."""

from collections.abc import Iterable

import cv2
import numpy as np

from ..images import Size
from ..rig import Picture

Grey = np.ndarray  # (H, W) float32, with NaN where there is no picture

_FAINTEST = 0.05  # a slope, in grey levels a pixel, that rounding alone can make
_SURROUNDINGS = (7, 7)
_REPEATED = 0.5  # how much is taken away of what all of a camera's images share


def to_grey(picture: Picture, widest: int) -> Grey:
    pixels, coverage = picture
    grey = cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY) if pixels.shape[2] == 3 else pixels[..., 0]
    values = grey.astype(np.float32)
    if coverage is not None:
        values[coverage[..., 0] == 0] = np.nan
    return shrink(values, at_width(grey.shape, min(widest, grey.shape[1])))


def at_width(size: tuple[int, ...], width: float) -> Size:
    return max(1, round(size[0] * width / size[1])), max(1, round(width))


def shrink(grey: Grey, size: Size) -> Grey:
    """Halving is the only smooth way down that OpenCV takes quickly."""
    while grey.shape[1] >= 3 * size[1] and not (grey.shape[0] % 2 or grey.shape[1] % 2):
        grey = cv2.resize(grey, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)
    method = cv2.INTER_AREA if size[1] < grey.shape[1] else cv2.INTER_LINEAR
    return cv2.resize(grey, size[::-1], interpolation=method)


def slopes(image: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The change for a pixel to the right, and for one down."""
    return cv2.Scharr(image, -1, 1, 0, scale=1 / 32), cv2.Scharr(image, -1, 0, 1, scale=1 / 32)


def edges(images: Iterable[Grey]) -> list[np.ndarray]:
    """The edge fields of one camera's images.

    What stays in place counts for less than what changes. A fixed scene is one witness, however
    often it is seen, and the people who pass through it are many.
    """
    fields = list(map(edge_field, images))
    shared = sum(fields) * np.float32(_REPEATED / len(fields))
    return [field - shared for field in fields]


def edge_field(grey: Grey) -> np.ndarray:
    """(H, W, 2): the gradient at twice its angle, so that opposite ones are equal.

    Its length levels off, so that a lamp counts for no more than a kerb. What it has in common with
    its surroundings is taken away, since any two streets share their upright and level lines.
    """
    across, down = slopes(grey)
    energy = across * across + down * down
    has_data = np.isfinite(energy)
    sample = energy[::3, ::3][has_data[::3, ::3]]
    typical = float(np.median(sample)) if sample.size else 0
    around = cv2.blur(cv2.patchNaNs(energy, 0), _SURROUNDINGS)
    weight = 1 / (energy + around + (typical + _FAINTEST**2))
    field = cv2.merge([(across * across - down * down) * weight, 2 * across * down * weight])
    cv2.patchNaNs(field, 0)
    field -= cv2.blur(field, _SURROUNDINGS)
    return cv2.copyTo(field, has_data.view(np.uint8))


def spectra(fields: list[np.ndarray], size: Size) -> np.ndarray:
    """(N, *size) complex: each field's Fourier transform, after padding it with zeros."""
    padded = np.zeros((len(fields), *size, 2), np.float32)
    for own, field in zip(padded, fields, strict=True):
        own[: field.shape[0], : field.shape[1]] = field
        cv2.dft(own, own)
    return padded.view(np.complex64)[..., 0]


def correlation(spectra: np.ndarray, conjugates: np.ndarray) -> np.ndarray:
    """How well some fields agree with others that are shifted by (row, column), circularly."""
    product = (spectra * conjugates).sum(0)
    return cv2.idft(product[..., None].view(np.float32), flags=cv2.DFT_SCALE)[..., 0]
