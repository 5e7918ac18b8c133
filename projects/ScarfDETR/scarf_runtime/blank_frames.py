"""Recognizes a single frame that shows no scene: one that is flat, only noise, or only text."""

from functools import cache
from typing import Any

import cv2
import numpy as np

from .depth import with_nan_for_no_data

GRID_SIZE = (32, 32)  # cells, whose means have hardly any of a sensor's or a codec's noise
_MIN_SAMPLED_PIXELS = 300_000  # in rows that are evenly spread
# In gray levels of 8 bits:
_FLAT_SPREAD, _UNIFORM_SPREAD = 3.0, 1.25  # of the cells' means, at either end and at mid-gray
_MAX_BLACK, _MIN_SATURATED = 24, 232
_MIN_TARGET_CONTRAST, _MIN_FAINT_CONTRAST = 8, 2  # of a small object in such images
_MIN_TEXT_CONTRAST = 60
# In standard deviations of the noise:
_MIN_TARGET_SCORE, _MAX_CELL_SCORE, _MAX_NOISE_GRADIENT = 7, 5, 4
_MIN_NOISE_TEST_SIDE = 96  # pixels; smaller cells are so noisy that they could hide a scene
_MAX_NOISE_CORRELATION, _MAX_STRIPE_CORRELATION = 0.15, 0.6
_MIN_BACKGROUND_FRACTION = 0.6  # of the cells, around text
_MIN_STROKE_COUNT, _MIN_TEXT_ASPECT_RATIO = 6, 2.5  # of a line of text
_MAX_STROKE_WIDTH = 0.45  # of a line's height
_MIN_GLYPH_COLUMNS = 0.45  # the fraction of a line's width; people in a row stand further apart


def sample_rows(image: np.ndarray) -> np.ndarray:
    """Copy some rows. In a high-bit-depth image, no data becomes the mean of the rest."""
    rows = image[:: max(1, image.shape[0] * image.shape[1] // _MIN_SAMPLED_PIXELS)]
    if image.dtype == np.uint8:
        return rows.copy()
    values = with_nan_for_no_data(rows)
    finite = np.isfinite(values)
    return np.where(finite, values, values[finite].mean() if finite.any() else np.float32(0))


def compute_cell_means(rows: np.ndarray) -> np.ndarray:
    """Bands of rows are averaged first, which is one pass over the bytes as they are."""
    bands = np.array_split(rows, min(len(rows), GRID_SIZE[1]))
    dtype: Any = np.uint16 if rows.dtype == np.uint8 and len(bands[0]) <= 256 else np.float32
    means = [band.sum(0, dtype=dtype) * np.float32(1 / len(band)) for band in bands]
    return np.atleast_3d(cv2.resize(np.stack(means), GRID_SIZE, interpolation=cv2.INTER_AREA))


def blank_fault(image: np.ndarray, cells: np.ndarray | None = None) -> str | None:
    """Return why an image shows no scene, or None. One that is merely dark or faint passes.

    The faults are "black", "saturated", "blank", "noise-only" and "text-only".
    """
    cells = compute_cell_means(sample_rows(image)) if cells is None else cells
    if fault := _find_flat_fault(image, cells):
        return fault
    if image.dtype == np.uint8 and _is_text_only(image, cells):
        return "text-only"
    return "noise-only" if _is_noise_only(image, cells) else None


def _find_flat_fault(image: np.ndarray, cells: np.ndarray) -> str | None:
    if image.dtype != np.uint8:  # its scale is unknown, and a few counts can hold a scene
        values = cv2.medianBlur(np.nan_to_num(image.astype(np.float32), copy=False), 3)
        if values.min() < values.max():
            return None
        if values.max() <= 0:
            return "black"
        return "saturated" if values.max() in (1, 16383, 65535) else "blank"
    if (spread := np.ptp(cells, axis=(0, 1)).max()) > _FLAT_SPREAD:
        return None
    if _MAX_BLACK <= cells.mean() <= _MIN_SATURATED:
        is_uniform = spread <= _UNIFORM_SPREAD and not _has_target(image, _MIN_FAINT_CONTRAST)
        return "blank" if is_uniform else None
    if _has_target(image, _MIN_TARGET_CONTRAST):
        return None
    return "black" if cells.mean() < _MAX_BLACK else "saturated"


def _has_target(image: np.ndarray, min_contrast: float) -> bool:
    """Whether something larger than a hot pixel stands out of the noise, as a drone in the sky."""
    for plane in cv2.split(cv2.medianBlur(np.ascontiguousarray(image), 3)):
        (mean,), (deviation,) = (x[0] for x in cv2.meanStdDev(plane))
        # At the border, the median repeats pixels, so that a hot one would survive it.
        inner = plane[1:-1, 1:-1] if min(plane.shape) > 2 else plane
        contrast = max(inner.max() - mean, mean - inner.min())
        if contrast > max(min_contrast, _MIN_TARGET_SCORE * deviation):
            return True
    return False


@cache
def _get_shading_basis() -> tuple[np.ndarray, np.ndarray]:
    """Return the (cells, terms) polynomials of a lens's shading, and their pseudo-inverse."""
    x, y = (axis.ravel() for axis in np.meshgrid(*(np.linspace(-1, 1, n) for n in GRID_SIZE)))
    basis = np.stack([x, y, x**0, x * x, x * y, y * y, x**4, (x * y) ** 2, y**4], axis=1)
    return basis, np.linalg.pinv(basis)


def _compute_autocorrelation(values: np.ndarray, lag: int) -> float:
    """Along the first axis, of values with a mean of 0."""
    return float((values[lag:] * values[:-lag]).mean() / (np.square(values).mean() + 1e-20))


def _has_outlier(values: np.ndarray, min_deviation: float = 0) -> bool:
    distances = np.abs(values - np.median(values))
    deviation = max(1.48 * float(np.median(distances)), min_deviation)
    return bool(distances.max() > _MAX_CELL_SCORE * deviation)


def _is_noise_only(image: np.ndarray, cells: np.ndarray) -> bool:
    """Whether the image is static, or what a capped lens gives: noise, stripes and shading.

    Any scene makes nearby cells alike, or one cell stand out. A sky has a gradient.
    """
    if min(image.shape[:2]) < _MIN_NOISE_TEST_SIDE:
        return False
    basis, inverse_basis = _get_shading_basis()
    means = cells.mean(2, dtype=np.float64).ravel()
    coefficients = inverse_basis @ means
    residuals = (means - basis @ coefficients).reshape(GRID_SIZE)
    row_stripes, column_stripes = residuals.mean(1), residuals.mean(0)
    residuals = residuals - row_stripes[:, None] - column_stripes
    # A codec or an upscaler correlates adjacent cells, so the lag is 2.
    correlations = [_compute_autocorrelation(x, lag=2) for x in (residuals, residuals.T)]
    if max(correlations) > _MAX_NOISE_CORRELATION or _has_outlier(residuals):
        return False
    cell_noise = float(residuals.std())
    for stripes in (row_stripes, column_stripes):
        is_smooth = _compute_autocorrelation(stripes, lag=1) > _MAX_STRIPE_CORRELATION
        if (is_smooth and stripes.std() > cell_noise) or _has_outlier(stripes, cell_noise):
            return False  # a horizon or a pole

    pixels = np.atleast_3d(image).mean(2, dtype=np.float32)
    pixels = np.where(np.isfinite(pixels), pixels, np.float32(means.mean()))
    shading = (basis @ coefficients).reshape(GRID_SIZE).astype(np.float32)
    pixels -= cv2.resize(shading, pixels.shape[::-1], interpolation=cv2.INTER_CUBIC)
    gradient_span = 2 * np.hypot(*coefficients[:2])
    if gradient_span > _MAX_NOISE_GRADIENT * pixels.std():
        return False
    return not _has_target(pixels, min_contrast=0)


def _is_text_only(image: np.ndarray, cells: np.ndarray) -> bool:
    """Whether the image is one flat color but for lines of text, such as NO SIGNAL or a clock."""
    background = np.median(cells, axis=(0, 1))
    is_background = np.abs(cells - background).max(2) <= _FLAT_SPREAD / 2
    if is_background.mean() < _MIN_BACKGROUND_FRACTION:
        return False
    planes: Any = zip(cv2.split(np.ascontiguousarray(image)), background.tolist(), strict=True)
    contrast = np.maximum.reduce([cv2.absdiff(plane, level) for plane, level in planes])
    if contrast.max() < _MIN_TEXT_CONTRAST:
        return False
    glyph_mask = (contrast > contrast.max() / 3).view(np.uint8)
    lines = _find_text_lines(glyph_mask)
    for x, y, width, height in lines:
        margin = max(8, height // 2)  # for punctuation, and a codec's ringing
        contrast[
            max(0, y - margin) : y + height + margin, max(0, x - margin) : x + width + margin
        ] = 0
    # Anything else in the image may be an object, of which the text is only an overlay.
    remainder = cv2.medianBlur(contrast, 3)[1:-1, 1:-1]
    return bool(lines) and int(remainder.max(initial=0)) <= _MIN_TARGET_CONTRAST


def _find_text_lines(glyph_mask: np.ndarray) -> list[list[int]]:
    """Return (x, y, width, height) of each wide group of many thin strokes."""
    glyph_heights = cv2.connectedComponentsWithStats(glyph_mask)[2][1:, cv2.CC_STAT_HEIGHT]
    word_spacing = int(2 * np.percentile(glyph_heights, 75)) | 1
    line_mask = cv2.morphologyEx(glyph_mask, cv2.MORPH_CLOSE, np.ones((1, word_spacing), np.uint8))
    lines = []
    for x, y, width, height, _ in cv2.connectedComponentsWithStats(line_mask)[2][1:].tolist():
        glyphs = glyph_mask[y : y + height, x : x + width].view(np.int8)
        stroke_counts = (np.diff(glyphs, axis=1, prepend=0) > 0).sum(1)
        is_wide = width >= _MIN_TEXT_ASPECT_RATIO * height
        is_thin = glyphs.sum() <= stroke_counts.sum() * max(3, _MAX_STROKE_WIDTH * height)
        is_dense = glyphs.any(0).mean() >= _MIN_GLYPH_COLUMNS
        if is_wide and is_thin and is_dense and stroke_counts.max() >= _MIN_STROKE_COUNT:
            lines.append([x, y, width, height])
    return lines
