"""The labels as a camera that sees only a part of the picture should be judged by."""

from collections.abc import Sequence

import numpy as np

from scarf_runtime.coverage import in_view
from scarf_runtime.errors import InputError

from ..data.index import Record
from ..data.reading import place_record, read_raw
from .matching import Truth, corners_of

IN_VIEW = " in view"  # follows a camera's name, as the name of its setting


def _coverage(record: Record, camera: str) -> np.ndarray | None:
    try:
        return place_record(record, read_raw(record, [camera]))[camera].coverage
    except (InputError, KeyError):  # result files can be scored with no images at hand
        return None


def truth_in_view(truth: Truth, records: Sequence[Record], camera: str) -> Truth | None:
    """With the objects that lie out of view as ignore regions. None if the first image has all."""
    first = next((record for record in records if camera in record.get("files", ())), None)
    if first is None or _coverage(first, camera) is None:
        return None
    images = [rows.copy() for rows in truth.images]
    for record, rows in zip(records, images, strict=True):
        if len(rows) and (coverage := _coverage(record, camera)) is not None:
            rows[~in_view(corners_of(rows), coverage), 4] = 1
    return truth._replace(images=images)
