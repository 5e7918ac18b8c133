"""Results that name their images and are in no COCO file: ``predict``'s, and YOLO's text files."""

import logging
from pathlib import Path
from typing import Any

import numpy as np

from scarf_runtime.errors import InputError, some
from scarf_runtime.keys import clean
from scarf_runtime.text import read_lines

from .benchmark import Benchmark
from .matching import Found
from .result_ids import places_by_name, warn_of_absent_images

logger = logging.getLogger(__name__)

_LOW_SCORE = 0.1  # a detector that was run for scoring leaves lower ones
_LARGEST_FILE = 1 << 24


def read_predict_output(
    content: Any, path: Path, benchmark: Benchmark, mode: str
) -> dict[int, Found]:
    """A detections.json, by each record's place. Its classes are matched to the labels' by name."""
    labels = {
        name.casefold(): label for label, name in reversed(list(enumerate(benchmark.classes)))
    }
    keys = {record.get("key"): place for place, record in enumerate(benchmark.records)}
    names, found = places_by_name(benchmark), {}
    try:
        own_labels = {name: labels.get(name.casefold()) for name in content["classes"]}
        if set(own_labels.values()) <= {None}:
            raise InputError(
                f"{path} has the classes {some(content['classes'])}, and none of "
                f"{some(benchmark.classes)}. Rename them in the manifest."
            )
        for frame in content["frames"]:
            files = (names.get(clean(Path(file).name)) for file in frame["files"].values())
            place = keys.get(frame["key"], next((x for x in files if x is not None), None))
            if place is None or frame["detections"] is None:
                continue
            record = benchmark.records[place]
            _check_mode(mode, list(frame["files"]), list(record.get("files", ())), path)
            rows = [
                [*x["box"], x["score"], own_labels[x["class"]]]
                for x in frame["detections"]
                if own_labels[x["class"]] is not None
            ]
            found[place] = own = np.array(rows, float).reshape(-1, 6)
            own[:, 2:4] -= own[:, :2]
            own[:, :4] *= [record["width"] / frame["width"], record["height"] / frame["height"]] * 2
    except InputError:
        raise
    except (AttributeError, KeyError, TypeError, ValueError, ZeroDivisionError) as error:
        raise InputError(
            f"{path} is not as `scarf-detr predict` wrote it. Predict again."
        ) from error
    return _checked(found, path, benchmark, "--threshold 0")


def _check_mode(mode: str, given: list[str], cameras: list[str], path: Path) -> None:
    if mode and cameras and set(given) != (set(cameras) if mode == "both" else {mode}):
        raise InputError(
            f"{path} was predicted from {' and '.join(given)}, and so is not the mode {mode}. Give "
            "it under its own mode."
        )


def read_text_folder(folder: Path, benchmark: Benchmark) -> dict[int, Found]:
    """Ultralytics' ``save_txt``: a file for each image, of lines "class cx cy w h score"."""
    names, found = places_by_name(benchmark), {}
    for path in sorted(folder.glob("*.txt")):
        if (place := names.get(clean(path.stem))) is None:
            continue
        try:
            lines = [line.split() for _, line in read_lines(path, _LARGEST_FILE)]
            rows = np.array(lines, float).reshape(len(lines), 6)
        except ValueError as error:
            raise InputError(
                f'{path} must have lines of "class cx cy w h score". Predict with save_conf=True.'
            ) from error
        if not (
            np.isfinite(rows).all() and np.isin(rows[:, 0], range(len(benchmark.classes))).all()
        ):
            raise InputError(
                f"{path} has an impossible number. Its classes must count from 0 through "
                f"{some(benchmark.classes)}."
            )
        record = benchmark.records[place]
        boxes = rows[:, 1:5] * ([record["width"], record["height"]] * 2)
        boxes[:, :2] -= boxes[:, 2:] / 2
        found[place] = np.column_stack([boxes, rows[:, 5], rows[:, 0]])
    return _checked(found, folder, benchmark, "conf=0.001")


def _checked(
    found: dict[int, Found], path: Path, benchmark: Benchmark, cure: str
) -> dict[int, Found]:
    if not found:
        raise InputError(
            f"{path} has results for no image of {benchmark.title}. Choose its --split."
        )
    warn_of_absent_images(set(found), benchmark, path)
    if _LOW_SCORE < (lowest := min(x[:, 4].min(initial=np.inf) for x in found.values())) < np.inf:
        logger.warning(
            f"warning: {path} has no score below {lowest:.2f}, so its AP and AR are too low. For "
            f"those, predict with {cure}."
        )
    return found
