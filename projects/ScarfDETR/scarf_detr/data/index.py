"""Turns a manifest's split into records: pairs its images by key, and attaches their labels."""

import os
from collections.abc import Iterable, Sequence
from contextlib import suppress
from functools import cache, partial
from pathlib import Path
from typing import Any

from scarf_runtime.errors import InputError, some
from scarf_runtime.images import Size, describe, image_size
from scarf_runtime.keys import Files, matches
from scarf_runtime.text import MAX_LIST_BYTES, read_lines

from .camera_labels import CAMERA_LABELS, iterate_all_annotations, merge_annotations
from .findings import Findings
from .label_checks import BoxCheck
from .labels import Labels, read_coco, read_folder
from .labels.class_lists import YoloClasses, find_classes
from .labels.folder import match_label_files
from .manifest import Finder, Manifest, Selection
from .objects import Annotation, Annotator
from .pairing import Pairing
from .split_checks import check_class_rules, check_pairs, check_sizes
from .splits import hold_out, roles_of

Record = dict[str, Any]


class Index:
    """One look at a split's files. It goes on past what is wrong, so that all can be reported.

    Attributes:
        categories: a COCO file's class names by id.
        is_model_labelled: whether `scarf-detr label` wrote the labels.
        subsets: the keys in each of the manifest's.
    """

    def __init__(self, manifest: Manifest, split: str, findings: Findings | None = None):
        self.manifest, self.name, self._split = manifest, split, manifest.splits[split]
        self.findings = findings or Findings()
        self.categories: dict[Any, str] = {}
        self.is_model_labelled = False
        images = {camera: find() for camera, find in self._split.images.items()}
        for files in images.values():
            if not files.paths:
                raise InputError(f"{manifest.path}: {files.origin} holds no images. Fix the path.")
        self._pairing = Pairing(images, self._split.pairs, self.findings)

        # The frame's labels come first, since theirs is the box kept for an object in both sets.
        self._frame = manifest.rig.frame or manifest.modalities[0]
        sources = dict(sorted(self._split.labels.items(), key=lambda item: item[0] != self._frame))
        coco = {c: self._read_coco(x, c) for c, x in sources.items() if isinstance(x, Path)}
        self.keys = self._choose_keys(list(coco.values()))
        self._labels = {
            camera: coco[camera] if isinstance(source, Path) else self._read_folder(source, camera)
            for camera, source in sources.items()
        }
        self.subsets = {name: self._select(x, self.keys) for name, x in manifest.subsets.items()}

    def _keys_of(
        self, names: Iterable[tuple[str, Any]], source: Path, camera: str | None, *, strict: bool
    ) -> dict[str, Any]:
        """Resolve the images that a file names. If ``strict``, every name must fit one."""
        found: dict[str, Any] = {}
        lost, errors = [], self.findings.errors
        for name, value in names:
            if (key := self._pairing.key_of(name, camera)) is None:
                lost.append(name)
            elif found.setdefault(key, value) is not value:
                errors.append(f"{source} names the image {key} twice. Keep one entry.")
        if lost and strict:
            places = " or ".join(str(files.origin) for files in self._pairing.images.values())
            errors.append(
                f"{source} names {len(lost)} images that are not in {places}, or are there more "
                f"than once: {some(lost)}. Add them, fix the manifest's paths, or pick with `only`."
            )
        elif isinstance(self._split.only, list) and source.suffix.lower() == ".json":
            self.findings.changes.add_all("labelled images left out, as they are not on disk", lost)
        return found

    def _read_coco(self, path: Path, camera: str | None) -> dict[str, Labels]:
        images, categories, is_model_labelled = read_coco(path, self.findings)
        self.is_model_labelled |= is_model_labelled
        self.categories = self.categories or categories
        # A list of pairs or of images is checked name by name instead.
        return self._keys_of(
            images, path, camera, strict=not (self._split.only or self._split.pairs)
        )

    def _select(
        self, selection: Selection, keys: Sequence[str], *, strict: bool = False
    ) -> list[str]:
        """The keys that a list file names, or that fit some patterns."""
        if isinstance(selection, list):
            return [key for key in keys if matches(key, selection)]
        lines = read_lines(selection, MAX_LIST_BYTES)
        listed = self._keys_of(((line, None) for _, line in lines), selection, None, strict=strict)
        return [key for key in keys if key in listed]

    def _choose_keys(self, coco: list[dict[str, Labels]]) -> list[str]:
        split, findings, keys = self._split, self.findings, sorted(self._pairing.files)
        if split.only is not None:
            keys = self._select(split.only, keys, strict=True)
        if coco and len(coco) == len(split.labels):  # then the labels list the images
            unlisted = [key for key in keys if not any(key in labels for labels in coco)]
            if unlisted and isinstance(split.only, Path):
                findings.errors.append(
                    f"{split.only} lists images that the labels lack: {some(unlisted)}. Add them."
                )
            findings.changes.add_all("images left out, since the labels do not list them", unlisted)
            keys = sorted(set(keys).difference(unlisted))
        if split.part:
            held = self._select(split.held, keys, strict=True) if split.held else hold_out(keys)
            keys = sorted(set(held) if split.part == "val" else set(keys).difference(held))
        if not keys and not findings.errors:
            findings.errors.append(
                f"{self.manifest.path}: {self.name} has no images. Check its labels and `only`."
            )
        if split.expected not in (None, len(keys)):
            findings.remarks.append(
                f"{self.manifest.path}: {self.name} has {len(keys)} pairs, where the published "
                f"split has {split.expected}."
            )
        return keys

    def _read_folder(self, find: Finder, camera: str | None) -> dict[str, Labels]:
        files = find()
        classes = cache(partial(self._yolo_classes, files))
        find_other_files = self._find_other_splits_label_files
        return read_folder(
            files, self._pairing, camera, self.keys, classes, self.findings, find_other_files
        )

    def _find_other_splits_label_files(self) -> set[str]:
        paths: set[str] = set()
        for split in (x for name, x in self.manifest.splits.items() if name != self.name):
            with suppress(InputError):  # which that split will report
                images = {camera: find() for camera, find in split.images.items()}
                pairing = Pairing(images, split.pairs, Findings())
                for camera, source in split.labels.items():
                    if not isinstance(source, Path):
                        matched, _ = match_label_files(source(), pairing, camera, Findings())
                        paths.update(map(os.path.normpath, matched.values()))
        return paths

    def _yolo_classes(self, files: Files) -> YoloClasses:
        manifest = self.manifest
        return manifest.yolo_classes or find_classes(
            Path(files.root), manifest.base, manifest.classes or []
        )

    def class_names(self) -> list[str]:
        """What the labels declare, in their order, or else what they use, in alphabetical order."""
        used = {
            x.name for found in self._labels.values() for i in found.values() for x in i.objects
        }
        return list(dict.fromkeys([*self.categories.values(), *sorted(used)]))

    def records(self, classes: Sequence[str]) -> list[Record]:
        manifest, findings = self.manifest, self.findings
        files = {key: self._pairing.files[key] for key in self.keys}
        check_pairs(manifest, self._pairing, files, findings)
        self._any_frame_file = next(
            (x[self._frame] for x in files.values() if self._frame in x), None
        )
        annotator = Annotator(manifest, classes, findings)
        checks = {camera: BoxCheck() for camera in self._labels}
        records, rig = [], {"rig": manifest.rig} if manifest.rig.to_dict() else {}
        for key in self.keys:
            try:
                records.append(self._record(key, files[key], annotator, checks) | rig)
            except InputError as error:
                findings.errors.append(str(error))
        if len({record["image_id"] for record in records}) < len(records):  # from two COCO files
            for record in records:
                record["image_id"] = record["key"]
        if manifest.drop or manifest.ignore or manifest.rename:
            check_class_rules(manifest, self.class_names(), self._other_splits_names, findings)
        findings.errors += [
            f"{source} has the class {name!r}, which is not among {some(classes, 20)}. Add it to "
            f"`classes`, `rename`, `ignore` or `drop` in {manifest.path}."
            for name, source in annotator.undeclared.items()
        ]
        for check in checks.values():
            check.report(findings)
        check_sizes(manifest, records, findings)
        self._check_for_objects(records)
        return records

    def _other_splits_names(self) -> set[str]:
        others = (name for name in self.manifest.splits if name != self.name)
        return {x for name in others for x in Index(self.manifest, name).class_names()}

    def _check_for_objects(self, records: Sequence[Record]) -> None:
        findings, subject = self.findings, f"{self.manifest.path}: {self.name}"
        is_train = roles_of(self.manifest.splits).get("train") == self.name
        if empty := [name for name, keys in self.subsets.items() if not keys and not is_train]:
            findings.remarks.append(f"{subject} has no images of the subsets {some(empty)}.")
        if not self._split.labels:
            findings.remarks.append(f"{subject} has no labels, to train on or to score against.")
        elif records and all(x["iscrowd"] for r in records for x in iterate_all_annotations(r)):
            said = findings.errors if is_train else findings.remarks
            said.append(f"{subject} has no objects. Check its labels.")

    def _record(
        self, key: str, files: dict[str, str], annotator: Annotator, checks: dict[Any, BoxCheck]
    ) -> Record:
        found = {camera: labels[key] for camera, labels in self._labels.items() if key in labels}
        if self._labels and not found:
            self.findings.changes.add("images with no label file, taken to have no objects", key)
        frame = self._frame_size(files, found)
        label_sets: dict[str | None, Record] = {}
        for camera, source in self._labels.items():
            annotations: list[Annotation] = []
            stated = None
            if labels := source.get(key):
                size = frame if camera is None else self._camera_size(camera, labels, files)
                checks[camera].add(labels, size, key)
                annotations, stated = annotator(labels, key, camera, size, frame)
            elif isinstance(self._split.labels[camera], Path) or camera not in files:
                continue  # unlabelled, whereas an image with no label file has no objects
            elif found:
                kind = f"{camera} images with no label file, taken to have no objects"
                self.findings.changes.add(kind, key)
            label_sets[camera] = {"annotations": annotations, "stated_annotations": stated}
        ids = (labels.image_id for labels in found.values() if labels.image_id is not None)
        record: Record = {
            "key": key,
            "image_id": next(ids, key),
            "file_name": files.get(self.manifest.rig.frame or "") or next(iter(files.values())),
            "files": files,
            "height": frame[0],
            "width": frame[1],
            "annotations": [],
        }
        sets = list(label_sets.values())
        if len(sets) == 2 and sets[0] != sets[1]:
            record[CAMERA_LABELS] = label_sets
            sets = [self._choose_pair_labels(key, files, label_sets)]
        return record | {name: value for x in sets for name, value in x.items() if value}

    def _choose_pair_labels(
        self, key: str, files: dict[str, str], label_sets: dict[str | None, Record]
    ) -> Record:
        """Return the labels of a record whose cameras' labels differ."""
        if camera := self.manifest.pair_labels if len(files) == 2 else next(iter(files)):
            return label_sets[camera]
        first, second = (labels["annotations"] for labels in label_sets.values())
        merged = merge_annotations(first, second)
        self.findings.changes.add_all(
            "objects that only one camera labels are in the pairs' labels (see `pair_labels`)",
            [key] * (2 * len(merged) - len(first) - len(second)),
        )
        return {"annotations": merged}

    def _camera_size(self, camera: str, labels: Labels, files: dict[str, str]) -> Size:
        if labels.size is None and camera not in files:
            raise InputError(f"{labels.source} labels a {camera} image that is missing. Remove it.")
        return labels.size or image_size(files[camera])

    def _frame_size(self, files: dict[str, str], found: dict[str | None, Labels]) -> Size:
        """The size of the image that the boxes are on. Opens an image only if no label says."""
        manifest = self.manifest
        frame = manifest.rig.frame or manifest.modalities[0]
        get_cropped_size = manifest.rig[frame].get_cropped_size
        if size := next((found[c].size for c in (None, frame) if c in found), None):
            return size if None in found else get_cropped_size(size)
        if manifest.rig.frame:
            if path := files.get(frame, self._any_frame_file):
                return get_cropped_size(image_size(path))
            if stated := manifest.rig[frame].cropped_size:
                return stated
            raise InputError(
                f"{manifest.path}: the boxes are in {frame}'s pixels, but {self.name} has no such "
                "image to tell its size. Add `size` to it."
            )
        first, *others = (manifest.rig[c].get_cropped_size(image_size(x)) for c, x in files.items())
        if None in found and not found[None].relative and any(size != first for size in others):
            raise InputError(
                f"{found[None].source} does not say whether its boxes are on the {describe(first)} "
                f"image or the {describe(others[0])} one. Set boxes_in in {manifest.path}."
            )
        return first
