"""What the ids and boxes in another detector's result file mean.

A fixed order of precedence, or the caller, decides how ids are read. The labels' boxes never do:
they are used only to reject a file that is clearly misread.
"""

import logging
from collections.abc import Callable, Mapping, Sequence
from itertools import product
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np

from scarf_runtime.boxes import overlaps
from scarf_runtime.errors import InputError, check_choice, some
from scarf_runtime.keys import clean, split_suffix

from ..data.labels.coco import plain_id
from .benchmark import Benchmark
from .matching import corners_of

logger = logging.getLogger(__name__)

_IMAGES_TRIED = 200
_CLEAR_FIT = 0.3  # a share of the objects that no wrong reading finds by chance
_DROPPED = -1  # the class of a category that the manifest drops

# What boxes may be instead, and how each becomes (x, y, w, h) in an image of (w, h, w, h).
_MISTAKES: dict[str, Callable[[np.ndarray, np.ndarray], np.ndarray]] = {
    "corners, [x0, y0, x1, y1]": lambda x, _: np.hstack([x[:, :2], x[:, 2:] - x[:, :2]]),
    "centres, [cx, cy, w, h]": lambda x, _: np.hstack([x[:, :2] - x[:, 2:] / 2, x[:, 2:]]),
    "in an image of twice the size": lambda x, _: x / 2,
    "in an image of half the size": lambda x, _: x * 2,
    "in percent of the image": lambda x, size: x * size / 100,
}


class IdScheme(NamedTuple):
    """What a result's ids are, in the values of `--image-ids` and `--category-ids`."""

    image_ids: str | None = None  # "file-name", "labels" or "stems"; None follows the precedence
    category_ids: str | None = None  # "labels", "from-0" or "from-1"; likewise

    def format_options(self) -> str:
        return f"--image-ids {self.image_ids} --category-ids {self.category_ids}"


DEFAULT_ID_SCHEME = IdScheme()


class Column(NamedTuple):
    """A field of all results: its distinct values, and which of them each result has."""

    values: list[str]
    choice: np.ndarray

    @classmethod
    def of(cls, items: Sequence[Any]) -> Self:
        places: dict[Any, int] = {}
        choice = np.array([places.setdefault(item, len(places)) for item in items], dtype=int)
        return cls(list(map(plain_id, places)), choice)

    def through(self, meanings: Mapping[str, int]) -> np.ndarray | None:
        """Translate the values, or return None if any of them has no meaning."""
        if not meanings.keys() >= set(self.values):
            return None
        return np.array([meanings[value] for value in self.values], dtype=int)[self.choice]

    def error(self, field: str, known: Mapping[str, int], path: object, data: str) -> InputError:
        unknown = next(place for place, value in enumerate(self.values) if value not in known)
        return InputError(
            f"{path}: result {(self.choice == unknown).argmax() + 1} has {field} "
            f"{self.values[unknown]}, which {data} lacks. Use the ids of its labels: {some(known)}."
        )


class Table(NamedTuple):
    rows: np.ndarray  # x, y, width, height, score
    image_id: Column
    category_id: Column
    file_name: Column  # which Ultralytics adds


def places_by_name(benchmark: Benchmark) -> dict[str, int]:
    """Each record's index, by its files' names, stems and numbers, unless two share one."""
    owners: dict[str, set[int]] = {}
    for place, record in enumerate(benchmark.records):
        for path in record.get("files", {"": record.get("file_name", "")}).values():
            stem = split_suffix(name := clean(Path(path).name))[0]
            for word in (name, stem, str(int(stem)) if stem.isdecimal() else stem):
                owners.setdefault(word, set()).add(place)
    return {word: places.pop() for word, places in owners.items() if len(places) == 1}


class ResolvedIds(NamedTuple):
    record_indices: np.ndarray  # of each result
    class_indices: np.ndarray  # negative for a class that the manifest drops


def _resolve_column(
    field: str,
    lookups: Mapping[str, tuple[Column, Mapping[str, int]]],
    requested: str | None,
    path: object,
    benchmark: Benchmark,
) -> dict[str, np.ndarray]:
    """Return the indices under each scheme that resolves every id, or under the requested one."""
    if requested:
        check_choice(f"The scheme of {field}", requested, lookups)
        lookups = {requested: lookups[requested]}
    resolved = {name: column.through(lookup) for name, (column, lookup) in lookups.items()}
    if not (valid := {name: indices for name, indices in resolved.items() if indices is not None}):
        column, lookup = lookups[requested or "labels"]
        raise column.error(field, lookup, path, benchmark.name)
    return valid


def _list_valid_schemes(
    table: Table, benchmark: Benchmark, path: object, requested: IdScheme
) -> dict[IdScheme, ResolvedIds]:
    """Resolve the ids under each scheme that is valid for all of them, in order of precedence."""
    indices_by_id = {plain_id(x): index for index, x in enumerate(benchmark.image_ids)}
    indices_by_name = places_by_name(benchmark)
    image_lookups = {
        "file-name": (table.file_name, indices_by_name),
        "labels": (table.image_id, indices_by_id),
        "stems": (table.image_id, indices_by_name),
    }
    images = _resolve_column("image_id", image_lookups, requested.image_ids, path, benchmark)

    labels, class_indices = benchmark.label_of_category, range(len(benchmark.classes))
    classes_by_scheme = {
        "labels": {plain_id(x): _DROPPED if y is None else y for x, y in labels.items()},
        "from-1": {str(index + 1): index for index in class_indices},
        "from-0": {str(index): index for index in class_indices},
    }
    order = list(classes_by_scheme)
    if "file-name" in images:  # Ultralytics has counted from 1 for as long as it has written that
        order = ["from-1", "labels", "from-0"]
    elif list(images) == ["labels"] and not requested.category_ids:  # it is not Ultralytics' file
        order = ["labels"]
    class_lookups = {name: (table.category_id, classes_by_scheme[name]) for name in order}
    classes = _resolve_column("category_id", class_lookups, requested.category_ids, path, benchmark)
    return {IdScheme(a, b): ResolvedIds(images[a], classes[b]) for a, b in product(images, classes)}


def _measure_recall(
    rows: np.ndarray,
    ids: ResolvedIds,
    benchmark: Benchmark,
    mode: str,
    convert_boxes: Callable[[np.ndarray, np.ndarray], np.ndarray] = lambda boxes, _: boxes,
) -> float:
    """In a sample of images, return the fraction of the objects that the best few boxes find."""
    ground_truth = benchmark.truth.select_mode(mode).images
    match_count = object_count = 0
    order = ids.record_indices.argsort(kind="stable")
    starts = np.searchsorted(ids.record_indices[order], np.arange(len(benchmark.records) + 1))
    present = np.flatnonzero(np.diff(starts))
    for index in present[:: 1 + len(present) // _IMAGES_TRIED]:
        record, objects = benchmark.records[index], ground_truth[index]
        size = np.array([record["width"], record["height"]] * 2)
        selected = order[starts[index] : starts[index + 1]]
        selected = selected[np.argsort(-rows[selected, 4])[: 2 * len(objects)]]
        iou = overlaps(corners_of(objects), corners_of(convert_boxes(rows[selected, :4], size)))
        is_same_class = objects[:, 5, None] == ids.class_indices[selected]
        match_count += ((iou >= 0.5) & is_same_class).any(1).sum()
        object_count += len(objects)
    return match_count / max(object_count, 1)


def resolve_ids(
    table: Table, benchmark: Benchmark, path: object, mode: str, requested: IdScheme
) -> ResolvedIds:
    """Return each result's record and class. Raise if its ids or boxes are clearly misread."""
    (scheme, ids), *alternatives = _list_valid_schemes(table, benchmark, path, requested).items()
    rows = table.rows
    if len(rows) and 0 < rows[:, :4].max() <= 1.01:
        raise _wrong_boxes(path, "shares of the image, from 0 to 1")
    if (recall := _measure_recall(rows, ids, benchmark, mode)) < 0.5:
        min_recall = max(_CLEAR_FIT, 2 * recall)
        for other_scheme, other_ids in alternatives:
            if _measure_recall(rows, other_ids, benchmark, mode) > min_recall:
                raise InputError(
                    f"{path} has ambiguous ids. Read by default, as `{scheme.format_options()}`, "
                    f"it misses most objects. It may be `{other_scheme.format_options()}`. Pass "
                    "the options that describe how it was written."
                )
        for mistake, convert_boxes in _MISTAKES.items():
            if _measure_recall(rows, ids, benchmark, mode, convert_boxes) > min_recall:
                raise _wrong_boxes(path, mistake)
    if scheme != ("labels", "labels"):
        logger.info("%s is read as `%s`.", path, scheme.format_options())
    warn_of_absent_images(set(ids.record_indices.tolist()), benchmark, path)
    return ids


def _wrong_boxes(path: object, mistake: str) -> InputError:
    return InputError(
        f"{path}: its boxes are {mistake}. Give each as [x, y, width, height], in the pixels of "
        "the labels."
    )


def warn_of_absent_images(present: set[int], benchmark: Benchmark, path: object) -> None:
    wanted = {n: x for n, x in enumerate(benchmark.records) if x.get("annotations")}
    absent = [x.get("key", x["image_id"]) for n, x in wanted.items() if n not in present]
    if len(absent) > len(wanted) / 5:
        logger.warning(
            f"warning: {path} has no results for {len(absent)} of the {len(wanted)} images with "
            f"objects, which count as missed: {some(absent, 3)}. Run the detector on the whole "
            "split, with a low threshold."
        )
