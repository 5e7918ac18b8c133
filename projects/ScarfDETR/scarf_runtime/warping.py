"""Homographies, which as in OpenCV have whole numbers at the centres of pixels."""

import cv2
import numpy as np

from .images import Size

_COARSEST_STEP = 1.5  # in an image's pixels; bilinear samples further apart would alias


def scaling(old: Size, new: Size) -> np.ndarray:
    """From an image's pixels to those of the same image, resized."""
    down, across = np.divide(new, old)
    return np.array([[across, 0, (across - 1) / 2], [0, down, (down - 1) / 2], [0, 0, 1]])


def move(points: np.ndarray, matrix: np.ndarray) -> np.ndarray:
    """Apply a homography to (N, 2) points as (x, y)."""
    return cv2.perspectiveTransform(np.asarray(points, float)[None], matrix)[0]


def outline(size: Size) -> np.ndarray:
    """An image's four corners, clockwise from the top left."""
    return np.array([[0, 0], [1, 0], [1, 1], [0, 1]], float) * size[::-1] - 0.5


def magnification(matrix: np.ndarray, size: Size) -> float:
    """How many times as wide a homography makes the pixels in the middle of an image."""
    middle, right, below = move(
        np.array([[0, 0], [1, 0], [0, 1]]) + np.divide(size[::-1], 2), matrix
    )
    return float(abs(np.linalg.det([right - middle, below - middle])) ** 0.5)


def warp(image: np.ndarray, matrix: np.ndarray, frame: Size) -> np.ndarray:
    """(H, W, C) onto the frame, which is black where the image does not reach."""
    size, matrix = image.shape[:2], matrix.astype(float)
    image = np.ascontiguousarray(image)
    if (factor := magnification(matrix, size)) < 1 / _COARSEST_STEP:
        height, width = (max(1, round(side * factor)) for side in size)
        image = cv2.resize(image, (width, height), interpolation=cv2.INTER_AREA)
        matrix = matrix @ scaling((height, width), size)
    return cv2.warpPerspective(image, matrix, frame[::-1]).reshape(*frame, -1)
