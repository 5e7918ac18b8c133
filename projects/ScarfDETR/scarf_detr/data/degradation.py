"""Degrades one image of a training pair, so that the model learns to rely on the other camera.

Each function takes and returns an (H, W, 1 or 3) uint8 image, and draws its own severity from
``numpy.random``.
"""

from collections.abc import Callable

import cv2
import numpy as np

from scarf_runtime.images import has_colour

from .image_effects import (
    LEVELS,
    add_gaussian_noise,
    apply_gaussian_blur,
    apply_tone_curve,
    blend_with_level,
    generate_gaussian_noise,
    generate_smooth_field,
    sample_log_uniform,
    to_uint8,
)

_REFERENCE_WIDTH = 320  # blur radii are in pixels of an image this wide
_SECOND_DEGRADATION_PROBABILITY = 0.3


def add_sensor_noise(image: np.ndarray) -> np.ndarray:
    return add_gaussian_noise(image, sample_log_uniform(8, 80))


def add_fixed_pattern_noise(image: np.ndarray) -> np.ndarray:
    """Add a random offset to each column or to each row."""
    height, width = image.shape[:2]
    shape = (1, width, 1) if np.random.rand() < 0.7 else (height, 1, 1)
    return to_uint8(image + generate_gaussian_noise(shape, sample_log_uniform(8, 60)))


def apply_defocus(image: np.ndarray) -> np.ndarray:
    return apply_gaussian_blur(image, sample_log_uniform(1, 7) * image.shape[1] / _REFERENCE_WIDTH)


def apply_motion_blur(image: np.ndarray) -> np.ndarray:
    length = max(2, round(sample_log_uniform(5, 30) * image.shape[1] / _REFERENCE_WIDTH))
    kernel_size = (length, 1) if np.random.rand() < 0.7 else (1, length)
    return cv2.blur(image, kernel_size).reshape(image.shape)


def reduce_contrast(image: np.ndarray) -> np.ndarray:
    contrast = sample_log_uniform(0.03, 0.5)
    return apply_tone_curve(image, contrast * LEVELS + np.random.uniform(0, 1 - contrast))


def overexpose_image(image: np.ndarray) -> np.ndarray:
    return apply_tone_curve(image, LEVELS * sample_log_uniform(2, 8) + np.random.uniform(0, 0.4))


def add_smoke(image: np.ndarray) -> np.ndarray:
    density = np.random.uniform(0.3, 0.9) + 0.8 * (generate_smooth_field(image.shape, 5) - 0.4)
    return blend_with_level(image, np.random.uniform(90, 235), density)


def add_glare(image: np.ndarray) -> np.ndarray:
    intensity = generate_smooth_field(image.shape, np.random.randint(3, 7))
    return blend_with_level(image, 255, 3 * (intensity - np.random.uniform(0.2, 0.6)))


def add_dirt(image: np.ndarray) -> np.ndarray:
    thickness = generate_smooth_field(image.shape, np.random.randint(4, 14))
    opacity = 6 * (thickness - np.random.uniform(0.3, 0.6))
    return blend_with_level(image, np.random.uniform(0, 160), opacity)


def compress_image(image: np.ndarray) -> np.ndarray:
    _, encoded = cv2.imencode(".jpg", image, [cv2.IMWRITE_JPEG_QUALITY, np.random.randint(1, 12)])
    decoded = cv2.imdecode(encoded, cv2.IMREAD_UNCHANGED)
    assert decoded is not None
    return decoded.reshape(image.shape)


def simulate_stale_frame(image: np.ndarray) -> np.ndarray:
    """Move the scene sideways, so that its objects are not where the other camera sees them."""
    return np.roll(image, round(image.shape[1] * np.random.uniform(0.15, 0.85)), axis=1)


DEGRADATIONS: tuple[Callable[[np.ndarray], np.ndarray], ...] = (
    add_sensor_noise,
    add_fixed_pattern_noise,
    apply_defocus,
    apply_motion_blur,
    reduce_contrast,
    overexpose_image,
    add_smoke,
    add_glare,
    add_dirt,
    compress_image,
    simulate_stale_frame,
)


def degrade_one_camera(images: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    """Return the pair with one or two random degradations applied to one random camera."""
    camera = list(images)[np.random.randint(len(images))]
    image = images[camera]
    if not has_colour(image):  # noise must not give a monochrome camera color
        image = image[..., :1]
    image = np.ascontiguousarray(image)
    degradation_count = 1 + int(np.random.rand() < _SECOND_DEGRADATION_PROBABILITY)
    for index in np.random.choice(len(DEGRADATIONS), degradation_count, replace=False):
        image = DEGRADATIONS[index](image)
    return images | {camera: image}
