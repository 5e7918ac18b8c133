"""Fits an image of any aspect ratio into an exported model's input, by padding below and right."""

import cv2
import numpy as np

from .boxes import Boxes
from .coverage import GRID
from .images import Size

_PADDING_LEVEL = 114  # as on the training canvas


def compute_fitted_size(image_size: Size, input_size: Size) -> Size:
    """Return the largest size with the aspect ratio of ``image_size`` within ``input_size``."""
    scale = min(input_size[0] / image_size[0], input_size[1] / image_size[1])
    return max(1, round(scale * image_size[0])), max(1, round(scale * image_size[1]))


def pad_image(image: np.ndarray, input_size: Size) -> np.ndarray:
    if image.shape[:2] == input_size:
        return image
    padded = np.full((*input_size, image.shape[2]), _PADDING_LEVEL, np.uint8)
    padded[: image.shape[0], : image.shape[1]] = image
    return padded


def pad_grid(grid: np.ndarray, extent: np.ndarray) -> np.ndarray:
    """Shrink a coverage grid to ``extent``, the image's (x, y) fractions of the input."""
    columns, rows = (GRID * extent).round().clip(min=1).astype(int).tolist()
    fitted = cv2.resize(grid, (columns, rows), interpolation=cv2.INTER_AREA)
    return np.pad(fitted, ((0, GRID - rows), (0, GRID - columns)), mode="edge")


def remove_padding(detections: Boxes, extent: np.ndarray) -> Boxes:
    """Normalize boxes by the image instead of the input, and drop those within the padding."""
    if (extent == 1).all():
        return detections
    boxes = (detections.boxes / np.tile(extent, 2)).clip(max=1)
    return detections._replace(boxes=boxes).take((boxes[:, :2] < 1).all(axis=1))
