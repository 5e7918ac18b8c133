"""Simulates a night camera and a thermal camera from a daytime photograph.

Images are (H, W, 1 or 3) uint8 arrays in RGB. Random numbers come from ``numpy.random``.
"""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from .image_effects import (
    LEVELS,
    add_gaussian_noise,
    apply_gaussian_blur,
    apply_tone_curve,
    generate_smooth_field,
    sample_log_uniform,
    to_uint8,
    translate_image,
)
from .mosaic import Labelled

_HEAT_PROBABILITY = 0.6
_MAX_MISALIGNMENT = 0.012  # as a fraction of the image width
_COLOR_BINS = 6  # for each channel
_MIN_MASK_SIDE = 4
_MAX_DISTRACTORS = 4


def simulate_night(image: np.ndarray) -> np.ndarray:
    """Darken a photograph unevenly, with a color cast, bright lamps, blur and sensor noise."""
    gamma, gain = sample_log_uniform(1.0, 2.2), sample_log_uniform(0.3, 1.2)
    color_cast = np.exp(np.random.normal(0, 0.16, image.shape[2]))
    curve = gain * LEVELS[:, None] ** gamma * color_cast + np.random.uniform(0, 0.06)
    illumination = 0.35 + 1.1 * generate_smooth_field(image.shape, np.random.randint(2, 6))
    image = to_uint8(apply_tone_curve(image, curve) * illumination)
    for _ in range(np.random.randint(4)):
        _add_lamp(image)
    image = apply_gaussian_blur(image, np.random.uniform(0.3, 1.0))
    return add_gaussian_noise(image, sample_log_uniform(0.7, 7))


def _add_lamp(image: np.ndarray) -> None:
    """Add a saturated light source with a halo, in place."""
    radius = round(sample_log_uniform(5, 40))
    center_y, center_x = np.random.randint(image.shape[:2])
    top, left = max(0, center_y - radius), max(0, center_x - radius)
    patch = image[top : center_y + radius, left : center_x + radius]
    rows, columns = np.ogrid[top : top + patch.shape[0], left : left + patch.shape[1]]
    distance = np.hypot(rows - center_y, columns - center_x) / radius
    patch[:] = to_uint8(patch + 500 * (1 - distance.clip(max=1))[..., None] ** 3)


def estimate_foreground(image: np.ndarray, box: np.ndarray) -> tuple[tuple[slice, ...], np.ndarray]:
    """Estimate an object's mask from the colors at the center of its box and around the box.

    Args:
        box: (x0, y0, x1, y1) in pixels.

    Returns:
        The window around the box, as slices of ``image``, and a float32 mask of that window.
    """
    center, half_size = (box[:2] + box[2:]) / 2, (box[2:] - box[:2]) / 2
    left, top = (center - 1.5 * half_size - 1).clip(min=0).astype(int)
    right, bottom = (center + 1.5 * half_size + 2).astype(int)
    window = np.s_[top:bottom, left:right]
    bins = image[window].astype(np.int32) * _COLOR_BINS >> 8
    color_indices = bins @ _COLOR_BINS ** np.arange(bins.shape[2], dtype=np.int32)
    rows, columns = np.ogrid[top : top + bins.shape[0], left : left + bins.shape[1]]
    offset_x = np.abs(columns + 0.5 - center[0]) / half_size[0]
    offset_y = np.abs(rows + 0.5 - center[1]) / half_size[1]

    prior = (1 - offset_x**2).clip(min=0) * (1 - offset_y**6).clip(min=0)
    is_outside = (offset_x > 1) | (offset_y > 1)
    foreground, background = (
        np.bincount(color_indices.ravel(), weights.ravel()) / max(weights.sum(), 1)
        for weights in (prior**3, is_outside)
    )
    odds = prior * ((foreground + 1e-3) / (background + 1e-3))[color_indices]
    mask = (odds**2 / (odds**2 + 0.5)).astype(np.float32)
    return window, cv2.GaussianBlur(mask, (0, 0), 0.4 + 0.05 * half_size.min())


def simulate_thermal(image: np.ndarray, warm_boxes: np.ndarray) -> np.ndarray:
    """Return an (H, W, 1) white-hot image with the photograph's edges and unrelated intensities.

    Args:
        warm_boxes: (N, 4) boxes of the objects that may be drawn warmer than the scene.
    """
    channel_weights = np.random.dirichlet(np.ones(image.shape[2])).astype(np.float32)
    gray = cv2.transform(image, channel_weights[None]).reshape(*image.shape[:2], 1)
    if np.random.rand() < 0.5:  # thermal images have edges, but little surface texture
        gray = cv2.medianBlur(gray, 3)[..., None]
    thermal = apply_tone_curve(gray, _sample_thermal_curve()).astype(np.float32)

    if np.random.rand() < _HEAT_PROBABILITY:
        texture = thermal[..., 0] - thermal.mean()
        thermal *= np.random.uniform(0.25, 0.95)
        scene_level = float(thermal.mean())
        is_resolved = (warm_boxes[:, 2:] - warm_boxes[:, :2]).min(1) >= _MIN_MASK_SIDE
        for box in [*_sample_distractor_boxes(image.shape), *warm_boxes[is_resolved]]:
            window, mask = estimate_foreground(image, box)
            level = scene_level + np.random.uniform(0.3, 1) * (255 - scene_level)
            warm_object = level + np.random.uniform(-0.5, 0.5) * texture[window]
            patch = thermal[window][..., 0]
            patch += mask * (warm_object - patch)

    shading = np.random.uniform(0, 60) * (generate_smooth_field(image.shape, 3) - 0.5)
    result = apply_gaussian_blur(to_uint8(thermal + shading), np.random.uniform(0.3, 1.0))
    return add_gaussian_noise(result, sample_log_uniform(0.5, 6))


def _sample_distractor_boxes(shape: tuple[int, ...]) -> np.ndarray:
    """Sample warm regions that are no objects, so that warmth alone does not identify a class."""
    count = np.random.randint(_MAX_DISTRACTORS + 1)
    centers = np.random.rand(count, 2) * shape[1::-1]
    sides = np.exp(np.random.uniform(np.log(6), np.log(60), (count, 1)))
    sizes = sides * np.random.uniform([0.8, 0.5], [1.8, 1.2], (count, 2))
    return np.hstack([centers - sizes / 2, centers + sizes / 2])


def _sample_thermal_curve() -> np.ndarray:
    """Sample a tone curve that is rising, falling or folded, over a random part of the range."""
    curve = LEVELS ** sample_log_uniform(0.6, 1.6)
    if np.random.rand() < 0.3:
        curve = np.abs(curve - np.random.uniform(0.25, 0.75))
        curve /= curve.max()
    if np.random.rand() < 0.55:
        curve = 1 - curve
    contrast = np.random.uniform(0.55, 1)
    return contrast * curve + np.random.uniform(0, 1 - contrast)


@dataclass(frozen=True, kw_only=True)
class CameraSimulator:
    """Turns a sample with only a visible image into a visible, infrared or paired sample.

    Args:
        modalities: the names of the visible and the infrared camera.
        pair_ratio: the fraction of samples that get both images.
        infrared_ratio: the fraction that get only the thermal image.
        night_ratio: the fraction of visible images that are darkened.
        warm_classes: the indices of the classes that are warmer than their surroundings.
    """

    modalities: Sequence[str]
    pair_ratio: float
    infrared_ratio: float
    night_ratio: float
    warm_classes: Collection[int] = ()

    def __call__(self, sample: Labelled) -> Labelled:
        visible, infrared = self.modalities
        if list(sample.images) != [visible]:
            return sample
        photograph, choice = sample.images[visible], np.random.rand()
        is_pair = choice < self.pair_ratio
        is_infrared_only = not is_pair and choice < self.pair_ratio + self.infrared_ratio

        images = {}
        if not is_infrared_only:
            is_night = np.random.rand() < self.night_ratio
            images[visible] = simulate_night(photograph) if is_night else photograph
        if is_pair or is_infrared_only:
            is_warm = np.isin(sample.classes, list(self.warm_classes))
            images[infrared] = simulate_thermal(photograph, sample.boxes[is_warm])
        if is_pair:  # real cameras are never registered exactly
            camera = self.modalities[np.random.randint(2)]
            shift = np.random.triangular(-1, 0, 1, 2) * _MAX_MISALIGNMENT * photograph.shape[1]
            images[camera] = translate_image(images[camera], *shift)
        return sample._replace(images=images)
