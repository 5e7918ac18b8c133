"""Detections in COCO's result format, through which any detector can take the benchmark."""

import json
import logging
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from scarf_runtime.errors import InputError
from scarf_runtime.files import write_atomically
from scarf_runtime.text import read_json

from .benchmark import Benchmark
from .matching import NOTHING, Found
from .predictions import read_predict_output, read_text_folder
from .result_ids import DEFAULT_ID_SCHEME, Column, IdScheme, Table, resolve_ids

logger = logging.getLogger(__name__)


def write_results(path: Path, found: Mapping[Any, Found], benchmark: Benchmark) -> None:
    ids = {label: category for category, label in reversed(benchmark.label_of_category.items())}
    with write_atomically(path) as file:  # an image at a time, or they would take gigabytes
        file.write(b"[")
        separator = ""
        for image in benchmark.image_ids:
            results = [
                {"image_id": image, "category_id": ids[int(c)], "bbox": box, "score": score}
                for *box, score, c in found.get(image, NOTHING).tolist()
                if int(c) in ids
            ]
            if results:
                file.write((separator + json.dumps(results, ensure_ascii=False)[1:-1]).encode())
                separator = ", "
        file.write(b"]\n")


def read_results(
    path: str | Path, benchmark: Benchmark, mode: str = "", id_scheme: IdScheme = DEFAULT_ID_SCHEME
) -> dict[Any, Found]:
    """One mode's detections by image_id, from any form that docs/evaluation.md lists."""
    path = Path(path)
    if (path / "detections.json").is_file():
        path /= "detections.json"
    if path.is_dir():
        found = read_text_folder(path / "labels" if (path / "labels").is_dir() else path, benchmark)
    elif isinstance(content := read_json(path), dict) and "frames" in content:
        found = read_predict_output(content, path, benchmark, mode)
    else:
        return _read_coco(content, path, benchmark, mode, id_scheme)
    if any(id_scheme):
        logger.warning("warning: %s is no COCO result file, so no id option applies to it.", path)
    return {benchmark.image_ids[place]: rows for place, rows in found.items()}


def _read_coco(
    results: Any, path: Path, benchmark: Benchmark, mode: str, id_scheme: IdScheme
) -> dict[Any, Found]:
    """Its ids are the labels', or as Ultralytics has them."""
    layout = 'Give a list of {"image_id", "category_id", "bbox": [x, y, w, h], "score"}.'
    if not isinstance(results, list):
        raise InputError(f"{path} is not a COCO result file. {layout}")
    table = _table(results)
    if table is None:
        number = next((n for n, x in enumerate(results, start=1) if _table([x]) is None), 1)
        raise InputError(f"{path}: result {number} is malformed. {layout}")
    rows = table.rows
    if (impossible := ~np.isfinite(rows).all(1) | (rows[:, 2:4] < 0).any(1)).any():
        number = int(impossible.argmax()) + 1
        raise InputError(f"{path}: result {number} has an impossible box or score. {layout}")

    owners, classes = resolve_ids(table, benchmark, path, mode, id_scheme)
    kept = classes >= 0
    rows = np.column_stack([rows, classes])[kept][owners[kept].argsort(kind="stable")]
    ends = np.bincount(owners[kept], minlength=len(benchmark.records)).cumsum()
    return dict(zip(benchmark.image_ids, np.split(rows, ends[:-1]), strict=True))


def _table(results: list[Any]) -> Table | None:
    """The results as columns, or None if any is malformed."""
    try:
        boxes = np.array([x["bbox"] for x in results], dtype=np.float64).reshape(len(results), 4)
        scores = np.array([x["score"] for x in results], dtype=np.float64).reshape(len(results))
        images, categories = (Column.of([x[key] for x in results]) for key in Table._fields[1:3])
        names = Column.of([x.get("file_name") for x in results])
    except (KeyError, TypeError, ValueError, OverflowError):
        return None
    return Table(np.column_stack([boxes, scores]), images, categories, names)
