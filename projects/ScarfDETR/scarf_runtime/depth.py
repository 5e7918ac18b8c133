"""Brings images of raw counts or temperatures to 8 bits."""

import cv2
import numpy as np

Range = tuple[float, float]  # the values that become 0 and 255

_TAIL = 0.05  # percent of the pixels that a stretch lets saturate, at each end
_NEARLY_ALL = 0.97
# (fraction, factor): values are outliers if they lie beyond an interval that holds only this
# fraction of the pixels, and is this many times as wide as the scene. The first finds a sharp hot
# spot, and the second the wider halo of a blurred one. People on a cold background meet neither.
_OUTLIER_GAPS = ((0.005, 3.5), (0.02, 8.0))
_SCENE_START = 0.05  # the quantile from which the scene's width is measured, past opposite outliers
_SCENE_MARGIN = 0.5  # of that width, which is kept above the start of the interval
_MIN_SCENE_TO_NOISE = 12  # a narrower scene is only noise, as a clear sky around a drone is
_FRINGE = np.ones((9, 9), np.uint8)  # how far a warp blends its fill value into the picture


def stretch(values: np.ndarray, value_range: Range | None) -> np.ndarray:
    """Map ``value_range``, or else the floats' own range, to 0..255. NaN marks no data."""
    low, high = value_range or _own_range(values)
    scaled = (values - low) * (255 / (high - low) if high > low else 0)
    return np.nan_to_num(scaled, copy=False).clip(0, 255).round().astype(np.uint8)


def missed_values(values: np.ndarray, value_range: Range) -> Range | None:
    """The own range of floats, if ``value_range`` would make nearly all of them black or white."""
    sample = values[::4, ::4][np.isfinite(values[::4, ::4])]
    if not sample.size or sample.min() == sample.max():  # there is no picture to lose
        return None
    clipped = (sample <= value_range[0]) | (sample >= value_range[1])
    return _own_range(values) if clipped.mean() >= _NEARLY_ALL else None


def _own_range(values: np.ndarray) -> Range:
    """Return the range of the scene, as a thermal camera's gain control would.

    The median filter ignores hot and dead pixels, and the percentiles a glint. A region far outside
    the scene, such as a fire or a stuck corner, saturates.
    """
    finite = np.isfinite(values)
    if not finite.any():
        return 0, 0
    if not finite.all():
        values = np.where(finite, values, np.median(values[finite]))
    filtered = cv2.medianBlur(values, 3)[::2, ::2]
    samples = np.sort(filtered, axis=None)
    min_value, max_value = -_find_outlier_limit(-samples[::-1]), _find_outlier_limit(samples)
    if min_value > samples[0] or max_value < samples[-1]:
        scene = samples[(samples >= min_value) & (samples <= max_value)]
        noise = 1.5 * np.median(np.abs(values[::2, ::2].reshape(filtered.shape) - filtered))
        if scene.size and np.ptp(scene) > _MIN_SCENE_TO_NOISE * noise:
            samples = scene
    low, high = np.percentile(samples, [_TAIL, 100 - _TAIL])
    return (float(low), float(high)) if high > low else (float(values.min()), float(values.max()))


def _find_outlier_limit(sorted_values: np.ndarray) -> float:
    """Return the value above which there are only outliers, or infinity if there are none."""
    count = len(sorted_values)
    # The percentiles drop the highest values anyway. The scene is at least half of the pixels.
    upper_half = sorted_values[count // 2 : count - int(count * _TAIL / 100)].astype(np.float64)
    scene_widths = upper_half - sorted_values[int(count * _SCENE_START)]
    for fraction, factor in _OUTLIER_GAPS:
        step = max(1, int(fraction * count))
        gap_widths = upper_half[step:] - upper_half[:-step]
        widths = scene_widths[:-step]
        if (starts := np.flatnonzero((gap_widths > factor * widths) & (widths > 0))).size:
            start = starts[0]
            # If the interval holds one sharp step, all that lies below it is scene.
            steps = np.diff(upper_half[start : start + step + 1])
            if steps.max() > gap_widths[start] / 2:
                return float(upper_half[start + steps.argmax()])
            return float(upper_half[start] + _SCENE_MARGIN * widths[start])
    return np.inf


def with_nan_for_no_data(image: np.ndarray) -> np.ndarray:
    """The image as float32, with NaN where registration left a fill value, such as 0 or -9999."""
    with np.errstate(over="ignore"):  # the least float64 is a fill value too
        values = np.ascontiguousarray(image, dtype=np.float32)
    rim = np.concatenate([values[0], values[-1], values[:, 0], values[:, -1]])
    least, most = np.fmin.reduce(values, axis=None), np.fmax.reduce(values, axis=None)
    # A hot object can saturate, so the highest value must frame the picture to count as a fill.
    framing = [value for value in (most, 0) if value != least and (rim == value).mean() > 0.2]
    for fill in [least, *framing] if least <= 0 else framing:
        if (filled := _filled_with(values, fill)) is not None:
            return np.where(filled, np.nan, values)
    return values


def _filled_with(values: np.ndarray, fill: float) -> np.ndarray | None:
    """Where the value stands for no data, if it is no part of the picture's own run of values."""
    filled = (values == fill).all(2, keepdims=True)
    if filled.mean() < _TAIL / 100:
        return None
    near = np.atleast_3d(cv2.dilate(filled.view(np.uint8), _FRINGE)).view(bool)
    low, high = _own_range(np.where(near, np.nan, values))
    if high == low:
        return None
    margin = (high - low) * (0.05 if fill == 0 else 1)
    if fill < low - margin:
        return filled | near & (values < low - (high - low) / 2)
    if fill > high + margin:
        return filled | near & (values > high + (high - low) / 2)
    return filled if fill == 0 and low < 0 < high else None  # among temperatures around freezing
