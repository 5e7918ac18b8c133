"""A run's data sets: choosing and loading them, and what they tell about the rig and the run."""

import json
import logging
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from hashlib import sha256
from itertools import chain, count
from pathlib import Path
from typing import Any

from detectron2.config import CfgNode
from detectron2.data import DatasetCatalog

from scarf_runtime.errors import InputError, some
from scarf_runtime.images import has_colour, image_size
from scarf_runtime.rig import Rig

from ..data import build_mapper, build_train_loader, class_names, load_records, register_manifest
from ..data.camera_labels import iterate_all_annotations, map_annotations
from ..data.doubts import crowded_images, shared_images
from ..data.index import Record
from ..data.loaders import Batch
from ..data.mapper import Mapper
from ..data.misalignment import estimate_drift
from ..data.mixture import DATASET_INDEX
from ..data.reading import NO_RIG, read_raw
from ..data.splits import roles_of

logger = logging.getLogger(__name__)


def use_manifest(cfg: CfgNode, path: str | Path) -> dict[str, str]:
    """Register a manifest and point DATASETS at it. Returns each split's data set name.

    A split with a name such as ``valid`` is returned under ``val`` too.
    """
    taken = {name.rpartition("_")[0] for name in DatasetCatalog.list()}
    names = (f"{Path(path).stem}{number if number > 1 else ''}" for number in count(1))
    splits = register_manifest(next(n for n in names if n not in taken), path, cfg.INPUT.MODALITIES)
    roles = {role: splits[name] for role, name in roles_of(splits).items()}
    for role in ("train", "val", "test"):
        cfg.DATASETS[role.upper()] = (roles[role],) if role in roles else ()
    return splits | roles


def load_training_set(cfg: CfgNode) -> tuple[list[Record], list[str]]:
    """The records of DATASETS.TRAIN, and their classes."""
    names = cfg.DATASETS.TRAIN
    if not names:
        raise InputError(
            "There is nothing to train on. Pass --data with a manifest that has a train split, "
            "or set DATASETS.TRAIN."
        )
    for key in ("WEIGHTS", "FINAL_WEIGHTS"):
        if len(cfg.DATASETS[key]) not in (0, len(names)):
            raise InputError(
                f"DATASETS.{key} is {cfg.DATASETS[key]}, but DATASETS.TRAIN has {len(names)} data "
                "sets. Give one weight for each, or []."
            )
    records = load_records(names[0])
    classes = class_names(names[0])
    for index, name in enumerate(names[1:], start=1):
        records = records + _load_additional_set(name, index, classes)
    if only := cfg.INPUT.SINGLE_MODALITY:
        records = [record for record in records if only in record.get("files", [only])]
    with_objects = [
        r for r in records if any(not a.get("iscrowd") for a in iterate_all_annotations(r))
    ]
    if not with_objects:
        raise InputError(f"{', '.join(names)} has no objects to learn from. Check its labels.")
    return with_objects if cfg.DATALOADER.FILTER_EMPTY_ANNOTATIONS else records, classes


def _load_additional_set(name: str, dataset_index: int, classes: list[str]) -> list[Record]:
    """Load a further training set, with its class indices mapped by name to those of ``classes``.

    If the set lacks some of the classes, its records list them in ``unlabelled_classes``.
    """
    records, own_classes = load_records(name), class_names(name)
    if unknown := [class_name for class_name in own_classes if class_name not in classes]:
        raise InputError(
            f"{name} has the classes {some(unknown)}, which the first set in DATASETS.TRAIN lacks. "
            "Put the set with all the classes first, or rename or drop these in the manifest."
        )
    additions: dict[str, Any] = {DATASET_INDEX: dataset_index}
    if unlabelled := [i for i, class_name in enumerate(classes) if class_name not in own_classes]:
        additions["unlabelled_classes"] = unlabelled
        unlabelled_names = some([classes[index] for index in unlabelled])
        logger.info("%s has no labels of %s, so it gives those no loss.", name, unlabelled_names)
    class_indices = [classes.index(class_name) for class_name in own_classes]

    def remap_class(item: dict[str, Any]) -> dict[str, Any]:
        return item | {"category_id": class_indices[item["category_id"]]}

    return [map_annotations(record, remap_class) | additions for record in records]


class TrainLoader:
    """The batches of DATASETS.TRAIN, as a function of the seed and the step alone."""

    def __init__(self, cfg: CfgNode, mapper: Mapper | None = None):
        self._cfg, self._mapper = cfg, mapper or build_mapper(cfg, True)
        # The trainer sets these. It has read the records already.
        self.records: list[Record] | None = None
        self.first_step = 0

    def __iter__(self) -> Iterator[Batch]:
        records = self.records or load_training_set(self._cfg)[0]
        steps = range(self.first_step, self._cfg.SOLVER.MAX_ITER)
        return iter(build_train_loader(self._cfg, records, steps, self._mapper))


def remember_rig(cfg: CfgNode, records: list[Record]) -> None:
    """Copy what the manifest says about the cameras to the config, and so to every checkpoint."""
    rig, given = records[0].get("rig", NO_RIG), Rig.from_config(cfg.INPUT)
    rigs = {record.get("rig", NO_RIG) for record in records}
    own = (record for record in records if record.get("rig", NO_RIG) == rig)
    paired = max(own, key=lambda record: len(record.get("files", ())))
    sizes = {name: image_size(path) for name, path in paired.get("files", {}).items()}
    for name in cfg.INPUT.MODALITIES:
        ranges = {other[name].range or given[name].range for other in rigs}
        if len(ranges) > 1:  # one set's range would be lent to the others
            logger.warning("The training sets differ in their %s range, so none is stored.", name)
        shared = ranges.pop() if len(ranges) == 1 else given[name].range
        rig = rig.with_camera(name, size=rig[name].size or sizes.get(name), range=shared)
    sizes = {name: rig[name].get_cropped_size(size) for name, size in sizes.items()}
    if not rig.frame and len(set(sizes.values())) == 2:  # the labels' size tells the frame
        fitting = (name for name in sizes if sizes[name] == (paired["height"], paired["width"]))
        rig = replace(rig, frame=next(fitting, None))
    if given.warped and not rig.warped:
        logger.warning("warning: INPUT.RIG.HOMOGRAPHY is dropped, as the manifest has none.")
    rig.to_config(cfg.INPUT)
    cfg.INPUT.GREY_MODALITIES = _grey_cameras(records)


def _grey_cameras(records: list[Record]) -> list[str]:
    """The cameras with no colour in a sample of images. One image may be grey only at night."""

    def is_color_image(record: Record, camera: str) -> bool:
        with suppress(InputError):  # training reports a bad image when it gets there
            return has_colour(read_raw(record, [camera])[camera])
        return False

    gray_cameras = []
    for camera in dict.fromkeys(name for record in records for name in record.get("files", ())):
        own = [record for record in records if camera in record.get("files", ())]
        if not any(is_color_image(record, camera) for record in own[:: 1 + len(own) // 12]):
            gray_cameras.append(camera)
    return gray_cameras


def fingerprint(records: list[Record], classes: list[str]) -> str:
    """A hash of the images' names and the labels, which stays the same if the set is moved."""
    digest = sha256(json.dumps(classes).encode())
    for record in records:
        objects = [
            [*map(float, item["bbox"]), int(item["category_id"]), int(item.get("iscrowd", 0))]
            for item in iterate_all_annotations(record)
        ]
        name = record.get("key") or Path(record["file_name"]).name
        digest.update(json.dumps([name, sorted(record.get("files", [])), objects]).encode())
    return digest.hexdigest()


def data_warnings(
    records: list[Record], scored: dict[str, list[Record]], most_objects: int
) -> Iterator[str]:
    """What would spoil a run without breaking it."""
    if not scored:
        yield (
            "There is no val or test split, so this run will be scored on nothing. Add one, or "
            "write the manifest with no `splits`, which holds out val."
        )
    for name, others in scored.items():
        yield from shared_images({"the training set": records, name: others})
    yield from crowded_images([*records, *chain(*scored.values())], most_objects)
    if (drift := estimate_drift(records, samples=8)) and drift.is_large:
        yield drift.advice()
