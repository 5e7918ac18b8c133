"""Saves pictures."""

from pathlib import Path

import cv2
import numpy as np
import simplejpeg

from ..files import replace_files


def encode_jpeg(picture: np.ndarray, quality: int = 90) -> bytes:
    return simplejpeg.encode_jpeg(picture, quality, colorsubsampling="420", fastdct=True)


def encode_png(picture: np.ndarray) -> bytes:
    return cv2.imencode(".png", cv2.cvtColor(picture, cv2.COLOR_RGB2BGR))[1].tobytes()


def save_picture(path: Path, picture: np.ndarray) -> None:
    """RGB as PNG, or else as JPEG. It replaces a link, and not the file that the link leads to."""
    replace_files({path: encode_png(picture) if path.suffix == ".png" else encode_jpeg(picture)})
