"""Registers manifests, the built-in ones too, in Detectron2's catalogs."""

import logging
import os
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from detectron2.data import DatasetCatalog, MetadataCatalog
from detectron2.utils.file_io import PathManager

from scarf_runtime.cameras import CAMERAS
from scarf_runtime.collector import paused_collector
from scarf_runtime.entries import Entry
from scarf_runtime.errors import InputError, check_choice, did_you_mean
from scarf_runtime.text import read_yaml

from .index import Index, Record
from .manifest import Manifest, parse_manifest
from .objects import Annotator
from .splits import roles_of
from .yolo_yaml import is_yolo_yaml, parse_yolo_yaml

logger = logging.getLogger(__name__)

BUILTIN = {path.stem: path for path in sorted(Path(__file__).with_name("builtin").glob("*.yaml"))}


def read_manifest(path: str | Path, modalities: Sequence[str] = CAMERAS) -> Manifest:
    """Read a manifest, a peer's data set file, or a built-in data set's manifest by its name."""
    if is_builtin := str(path) in BUILTIN and not Path(path).is_file():
        path, base = BUILTIN[str(path)], Path(os.getenv("DETECTRON2_DATASETS", "datasets"))
    else:
        path, base = Path(path), Path(path).parent
    top = Entry(read_yaml(path), path)
    parse = parse_yolo_yaml if is_yolo_yaml(top) else parse_manifest
    manifest = parse(top, tuple(modalities), base.expanduser().absolute())
    return replace(manifest, is_builtin=is_builtin)


@paused_collector()
def classes_of(manifest: Manifest) -> list[str]:
    """The classes that the manifest lists, or else those of all its splits' labels."""
    labelled = [name for name, split in manifest.splits.items() if split.labels]
    if manifest.classes or not labelled:
        return manifest.classes or []
    names, train = [], roles_of(labelled).get("train")
    for split in sorted(labelled, key=lambda split: split != train):
        index = Index(manifest, split)
        if not (found := index.class_names()):
            index.findings.raise_errors()
        names += [name for name in found if name not in (*manifest.drop, *manifest.ignore)]
    if not names:
        raise InputError(f"{manifest.path}: the labels name no classes. List them in `classes`.")
    return list(dict.fromkeys(manifest.rename.get(name, name) for name in names))


def register_manifest(
    name: str, path: str | Path, modalities: Sequence[str] = CAMERAS
) -> dict[str, str]:
    """Register each split as ``{name}_{split}``, and return those names by split.

    Records are Detectron2's, with ``files``, {modality: path}, and the ``key`` that pairs them.
    They are read afresh on every ``DatasetCatalog.get``, so edited labels are never stale.
    """
    manifest = read_manifest(path, modalities)
    names = {split: f"{name}_{split}" for split in manifest.splits}
    if taken := [dataset for dataset in names.values() if dataset in DatasetCatalog]:
        raise InputError(f"{taken[0]} is registered already. Give {path} another name.")
    classes = classes_of(manifest)
    for split, dataset in names.items():
        DatasetCatalog.register(dataset, partial(_load, dataset, manifest, split, classes))
        title = f"{_short_name(manifest.path)}, {split}"
        MetadataCatalog.get(dataset).set(
            thing_classes=classes, miss_rate=manifest.miss_rate, title=title
        )
    return names


def _short_name(manifest: Path) -> str:
    """The file's own name, unless that is the usual ``data.yaml``: then its folder's."""
    return manifest.absolute().parent.name if manifest.stem == "data" else manifest.stem


def manifest_split(path: str, split: str) -> str:
    """The data set name of one split. The manifest is registered at the first call."""
    if (name := f"{path}_{split}") not in DatasetCatalog:
        check_choice(f"The split of {path}", split, read_manifest(path).splits)
        register_manifest(path, path)
    return name


def register_builtin() -> None:
    for name in BUILTIN:
        if f"{name}_train" not in DatasetCatalog:  # a user's own comes first
            register_manifest(name, name)


@paused_collector()
def _load(dataset: str, manifest: Manifest, split: str, classes: list[str]) -> list[Record]:
    if not (entry := manifest.splits[split]).labels:
        place = "labels" if entry.part else f"splits.{split}.labels"
        raise InputError(
            f"{manifest.path}: {place} is missing. Give a COCO .json file, or a folder of .xml or "
            ".txt files."
        )
    index = Index(manifest, split)
    records, findings = index.records(classes), index.findings
    findings.raise_errors()
    for line in [*findings.changes.lines(), *(f"warning: {x}" for x in findings.warnings)]:
        logger.warning("%s: %s", dataset, line)

    label_of = Annotator(manifest, classes, findings).label_of
    # Through __dict__, since the catalog refuses to change a value, and the files may have changed.
    vars(MetadataCatalog.get(dataset)).update(
        subsets=index.subsets,
        is_model_labelled=index.is_model_labelled,
        label_of_category={category: label_of(x) for category, x in index.categories.items()},
        held_out=index.keys if entry.part == "val" and not entry.held else [],
    )
    return records


def load_records(name: str) -> list[dict[str, Any]]:
    """The records of any registered data set, ours or not."""
    if name not in DatasetCatalog:
        raise InputError(
            f"No data set is registered as {name}.{did_you_mean(name, DatasetCatalog.list())} "
            "Pass --data with a manifest, or call register_manifest."
        )
    # iopath 0.1.9 prints a traceback from its own telemetry when Detectron2 first opens a file.
    if hasattr(PathManager, "set_logging"):
        PathManager.set_logging(False)
    if not (records := DatasetCatalog.get(name)):
        raise InputError(f"The data set {name} is empty. Check its files.")
    return records


def class_names(name: str) -> list[str]:
    metadata = MetadataCatalog.get(name)
    if not hasattr(metadata, "thing_classes"):
        load_records(name)  # Detectron2's COCO reader sets them as it loads
    if not hasattr(metadata, "thing_classes"):
        raise InputError(f"The data set {name} names no classes. Set its metadata's thing_classes.")
    return list(metadata.thing_classes)
