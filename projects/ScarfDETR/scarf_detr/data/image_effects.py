"""Image operations that camera simulation and degradation share.

Images are (H, W, 1 or 3) uint8 arrays. Random numbers come from ``numpy.random``.
"""

import cv2
import numpy as np

LEVELS = np.linspace(0, 1, 256, dtype=np.float32)  # every uint8 value, normalized


def sample_bernoulli(probability: float) -> bool:
    """Draws no random number if ``probability`` is 0, so an unused option changes no sample."""
    return probability > 0 and np.random.rand() < probability


def sample_log_uniform(low: float, high: float) -> float:
    return float(np.exp(np.random.uniform(np.log(low), np.log(high))))


def to_uint8(values: np.ndarray) -> np.ndarray:
    """Round and saturate an array of values on the 0..255 scale."""
    return np.rint(values).clip(0, 255).astype(np.uint8)


def apply_tone_curve(image: np.ndarray, curve: np.ndarray) -> np.ndarray:
    """Map ``LEVELS`` to ``curve``, which is (256,), or (256, 3) with a column for each channel."""
    table = to_uint8(255 * curve).reshape(1, 256, -1)
    return cv2.LUT(image, table).reshape(image.shape)


def generate_smooth_field(shape: tuple[int, ...], grid_size: int) -> np.ndarray:
    """Return an (H, W, 1) float32 field in about 0..1, interpolated from a coarse random grid."""
    grid = np.random.rand(grid_size, grid_size).astype(np.float32)
    return cv2.resize(grid, shape[1::-1], interpolation=cv2.INTER_CUBIC)[..., None]


def generate_gaussian_noise(shape: tuple[int, ...], sigma: float) -> np.ndarray:
    generator = np.random.default_rng(np.random.randint(2**31))  # faster than the legacy functions
    return generator.standard_normal(shape, np.float32) * np.float32(sigma)


def add_gaussian_noise(image: np.ndarray, sigma: float) -> np.ndarray:
    noise = generate_gaussian_noise(image.shape, sigma)
    return cv2.add(image, noise, dtype=cv2.CV_8U).reshape(image.shape)


def apply_gaussian_blur(image: np.ndarray, sigma: float) -> np.ndarray:
    return cv2.GaussianBlur(image, (0, 0), sigma).reshape(image.shape)


def blend_with_level(image: np.ndarray, level: float, opacity: np.ndarray) -> np.ndarray:
    """Cover the image with a gray ``level``, by an (H, W, 1) ``opacity`` clipped to 0..1."""
    return to_uint8(image + opacity.clip(0, 1) * (np.float32(level) - image))


def translate_image(image: np.ndarray, shift_x: float, shift_y: float) -> np.ndarray:
    matrix = np.array([[1, 0, shift_x], [0, 1, shift_y]], np.float32)
    shifted = cv2.warpAffine(image, matrix, image.shape[1::-1], borderMode=cv2.BORDER_REPLICATE)
    return shifted.reshape(image.shape)
