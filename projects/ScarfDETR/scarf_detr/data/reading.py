"""Reads a record's images, and brings them onto the pixel grid of its labels."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from scarf_runtime.errors import InputError
from scarf_runtime.images import read_image
from scarf_runtime.rig import Picture, Rig

from .augmentation import resize
from .split_checks import wrong_size

NO_RIG = Rig()


def read_raw(record: Mapping[str, Any], cameras: Iterable[str]) -> dict[str, np.ndarray]:
    return {camera: read_image(record["files"][camera], camera) for camera in cameras}


def read_record(
    record: Mapping[str, Any], cameras: Iterable[str], trained: Rig = NO_RIG
) -> dict[str, np.ndarray]:
    """A record's images from ``cameras``, as (H, W, 1 or 3) uint8 in the frame of its boxes.

    Args:
        trained: the model's rig, which the record's own goes over.
    """
    pictures = place_record(record, read_raw(record, cameras), trained)
    return {camera: picture.pixels for camera, picture in pictures.items()}


def place_record(
    record: Mapping[str, Any], raw: Mapping[str, np.ndarray], trained: Rig = NO_RIG
) -> dict[str, Picture]:
    """:func:`read_record`, for images that have been read, and with where each camera sees."""
    rig, files = record.get("rig", NO_RIG).over(trained), record["files"]
    sizes = {name: rig[name].get_cropped_size(x.shape[:2]) for name, x in raw.items()}
    frame = (
        (record["height"], record["width"]) if "height" in record else next(iter(sizes.values()))
    )
    # The labels' size must be one camera's own, or they were made for other images.
    owners = [rig.frame] if rig.frame else list(files)
    judged = all(camera in raw for camera in owners) and (rig.frame or len(files) > 1)
    if judged and all(sizes[camera] != frame for camera in owners):
        raise InputError(wrong_size(files[owners[0]], sizes[owners[0]], frame))
    return {
        camera: rig.to_frame(
            rig.to_8_bit(image, camera, files[camera]), camera, frame, files[camera], resize
        )
        for camera, image in raw.items()
    }
