"""Random changes of light, drawn for each camera by itself."""

import cv2
import numpy as np


def change_light(image: np.ndarray, strength: float) -> np.ndarray:
    """Change the gamma, gain, black level and saturation of (H, W, 1 or 3) bytes."""
    if not strength:
        return image
    saturation, gamma, gain, black = strength * np.random.uniform(
        [-0.7, -0.4, -0.35, -0.06], [0.5, 0.4, 0.35, 0.06]
    )
    if image.shape[2] == 3:
        grey = cv2.cvtColor(cv2.cvtColor(image, cv2.COLOR_RGB2GRAY), cv2.COLOR_GRAY2RGB)
        image = cv2.addWeighted(image, 1 + saturation, grey, -saturation, 0)
    levels = np.linspace(0, 1, 256) ** np.exp(gamma) * np.exp(gain) + black
    return cv2.LUT(image, (255 * levels).round().clip(0, 255).astype(np.uint8)).reshape(image.shape)
