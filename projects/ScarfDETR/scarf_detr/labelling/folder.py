"""The folder that ``label`` fills: each camera's images, previews, COCO labels and a manifest."""

import json
import re
import time
from collections import Counter
from collections.abc import Mapping, Sequence
from itertools import count
from typing import Any

import cv2
import numpy as np
import yaml

from scarf_runtime.boxes import Boxes
from scarf_runtime.entries import Entry
from scarf_runtime.errors import InputError
from scarf_runtime.images import in_colour
from scarf_runtime.journal import Record, append_record, read_records
from scarf_runtime.keys import natural_order
from scarf_runtime.output_directory import LEDGER_NAME, OutputDirectory
from scarf_runtime.result import View
from scarf_runtime.rig import Rig
from scarf_runtime.writers.pictures import encode_jpeg

from ..data.splits import hold_out

# Labelling tools lose `iscrowd`, or take it for a mask, so an ignore region is a class of its own.
DOUBTFUL = "doubtful"
# As CVAT and Datumaro lay a COCO set out.
_LABELS, _PREVIEWS = "annotations/instances_default.json", "images/default"
_MANIFEST, _GROUP = "data.yaml", "labels"
_JOURNAL = ".labelled-frames.jsonl"  # a record for each finished frame, until the run ends
_SAVE_TIME_FRACTION = 0.05  # of a run, that rewriting the whole label file may take


def _encoded(image: np.ndarray) -> tuple[str, bytes]:
    """A suffix, and a file that keeps the image's depth. Only colour is compressed with loss."""
    suffix, options = ".png", []
    if image.dtype not in (np.uint8, np.uint16):
        suffix, image = ".tiff", image.astype(np.float32)
    elif image.dtype == np.uint8 and image.shape[2] == 3:
        if all(np.array_equal(image[..., 0], image[..., x]) for x in (1, 2)):
            image = image[..., :1]
        else:
            suffix, options = ".jpg", [cv2.IMWRITE_JPEG_QUALITY, 96]
    in_bgr = cv2.cvtColor(image, cv2.COLOR_RGB2BGR) if image.shape[2] == 3 else image
    _, content = cv2.imencode(suffix, in_bgr, options)
    return suffix, content.tobytes()


class LabelledSet:
    """The images are saved as the cameras gave them, and the manifest has the rig.

    Each frame is journaled as it is added, so that a run with the same ``run_settings`` resumes an
    interrupted one.

    Args:
        listed_classes: are in the label file even if no box has them.

    Attributes:
        counts: the boxes of each class, and the doubtful ones.
    """

    def __init__(
        self,
        directory: OutputDirectory,
        run_settings: Mapping[str, str],
        *,
        teacher_name: str,
        cameras: Sequence[str],
        classes: Sequence[str],
        listed_classes: Sequence[str],
    ):
        if DOUBTFUL in classes:
            raise InputError(f"The model has a class {DOUBTFUL}, which is our word for a region.")
        _validate_directory(directory, run_settings)
        self._directory, self._run_settings = directory, run_settings
        self._teacher_name, self._cameras = teacher_name, cameras
        self._classes, self._listed_classes = classes, listed_classes
        self.manifest, self._journal = directory.path / _MANIFEST, directory.path / _JOURNAL
        self.counts = Counter[str]()
        self._records: list[Record] = []
        self._source_keys: set[str] = set()
        self._folded_keys: set[str] = set()  # as a case-insensitive file system compares them
        self._rig, self._next_save_time = Rig(), 0.0
        for record in read_records(self._journal):
            self._apply_record(record)

    def __len__(self) -> int:
        return len(self._records)

    def has_frame(self, source_key: str) -> bool:
        return source_key in self._source_keys

    def _apply_record(self, record: Record) -> None:
        self._records.append(record)
        self._source_keys.add(record["source_key"])
        self._folded_keys.add(record["key"].casefold())
        self.counts.update(name for name, _ in record["boxes"])
        if "rig" in record:
            self._rig = Rig.parse(Entry(record["rig"], self._journal), self._cameras)

    def _create_key(self, source_key: str) -> str:
        """Return an unused key that has no directory, and that no labelling tool would change."""
        stem = re.sub(r"\W+", "_", source_key)[-100:]
        keys = (f"{stem}_{number}" if number > 1 else stem for number in count(1))
        return next(key for key in keys if key.casefold() not in self._folded_keys)

    def add(self, view: View, labels: Boxes, regions: Boxes) -> None:
        directory, key = self._directory, self._create_key(view.frame.key)
        if directory.unfinished_run is None:
            directory.start_run(self._run_settings)
        for camera in view.images:
            suffix, content = _encoded(view.frame.images[camera])
            directory.write_file(f"{camera}/{key}{suffix}", content, _GROUP, sync=True)
        preview = encode_jpeg(_preview(view))
        directory.write_file(f"{_PREVIEWS}/{key}.jpg", preview, _GROUP, sync=True)

        names = [self._classes[label] for label in labels.classes] + [DOUBTFUL] * len(regions.boxes)
        corners = (np.vstack([labels.boxes, regions.boxes]) * (view.size[::-1] * 2)).round(2)
        boxes = np.hstack([corners[:, :2], corners[:, 2:] - corners[:, :2]]).round(2).tolist()
        record: Record = {"source_key": view.frame.key, "key": key, "cameras": list(view.images)}
        record |= {"size": view.size, "boxes": list(zip(names, boxes, strict=True))}
        if (rig := _create_manifest_rig(view.rig).to_dict()) != self._rig.to_dict():
            record["rig"] = rig  # it may gain a crop when a camera's first image is seen
        append_record(self._journal, record, sync=True)
        self._apply_record(record)
        if (start_time := time.monotonic()) >= self._next_save_time:
            self.save()
            self._next_save_time = (
                start_time + (time.monotonic() - start_time) / _SAVE_TIME_FRACTION
            )

    def save(self) -> None:
        """Write the labels, the splits and the manifest, for all frames so far."""
        if not self._records:
            return
        classes = [x for x in self._classes if self.counts[x] or x in self._listed_classes]
        classes = classes or list(self._classes)
        split_keys = self._split_keys()
        manifest = yaml.safe_dump(
            self._build_manifest(classes, list(split_keys)),
            default_flow_style=None,
            sort_keys=False,
            allow_unicode=True,
        )
        texts = {
            _LABELS: json.dumps(self._build_coco(classes), ensure_ascii=False) + "\n",
            **{f"{split}.txt": "\n".join(keys) + "\n" for split, keys in split_keys.items()},
            _MANIFEST: f"# These labels are a model's.\n{manifest}",
        }
        for name, text in texts.items():
            self._directory.write_file(name, text.encode(), _GROUP, sync=True)

    def mark_finished(self) -> None:
        """Call this after the last :meth:`save`. The set is then the user's to correct."""
        if self._records:
            self._directory.finish_run()
            self._journal.unlink()

    def _build_coco(self, classes: Sequence[str]) -> dict[str, Any]:
        category_ids = {name: number for number, name in enumerate([*classes, DOUBTFUL], start=1)}
        images: list[dict[str, Any]] = []
        annotations: list[dict[str, Any]] = []
        for image_id, record in enumerate(self._records, start=1):
            (height, width), file_name = record["size"], f"{record['key']}.jpg"
            images.append(
                {"id": image_id, "file_name": file_name, "width": width, "height": height}
            )
            for name, box in record["boxes"]:
                annotations.append(
                    {
                        "id": len(annotations) + 1,
                        "image_id": image_id,
                        "category_id": category_ids[name],
                        "bbox": box,
                        "area": box[2] * box[3],
                        "iscrowd": 0,
                        "segmentation": [],
                    }
                )
        return {
            "info": {"description": f"Model-labelled by Scarf-DETR, with {self._teacher_name}."},
            "licenses": [],
            "categories": [{"id": number, "name": name} for name, number in category_ids.items()],
            "images": images,
            "annotations": annotations,
        }

    def _split_keys(self) -> dict[str, list[str]]:
        keys = sorted((record["key"] for record in self._records), key=natural_order)
        validation_keys = hold_out(keys)
        splits = {
            "train": [key for key in keys if key not in validation_keys],
            "val": [key for key in keys if key in validation_keys],
        }
        return {split: split_keys for split, split_keys in splits.items() if split_keys}

    def _build_manifest(self, classes: Sequence[str], split_names: Sequence[str]) -> dict[str, Any]:
        modes = {tuple(record["cameras"]) for record in self._records}
        directories = {x: x for x in self._cameras if any(x in mode for mode in modes)}
        splits = {x: directories | {"labels": _LABELS, "only": f"{x}.txt"} for x in split_names}
        content: dict[str, Any] = {"classes": list(classes), "ignore": [DOUBTFUL], "splits": splits}
        is_incomplete = any(len(mode) < 2 for mode in modes)
        return content | ({"incomplete": True} if is_incomplete else {}) | self._rig.to_dict()


def _validate_directory(directory: OutputDirectory, run_settings: Mapping[str, str]) -> None:
    """Raise unless the directory is empty, or holds an interrupted run with these settings."""
    path, earlier_settings = directory.path, directory.unfinished_run
    if earlier_settings is None:
        if any(entry.name != LEDGER_NAME for entry in path.iterdir()):
            raise InputError(f"{path} is not an empty folder. Choose another --output.")
        return
    if changed := [
        key for key, value in run_settings.items() if earlier_settings.get(key) != value
    ]:
        raise InputError(
            f"{path} holds an interrupted run that differs from this one in its "
            f"{', '.join(changed)}. Repeat that command to resume it, or choose another --output."
        )
    for name in (_LABELS, _MANIFEST):
        if (path / name).exists() and not directory.owns(name):
            raise InputError(
                f"{path / name} was edited after the run was interrupted, and resuming would "
                "replace it. Move it away to resume, or choose another --output."
            )


def _create_manifest_rig(rig: Rig) -> Rig:
    """Drop what describes only the teacher's own training images."""
    for camera in rig.cameras:
        size = camera.size if rig.warped or camera.crop else None
        value_range = None if camera.is_borrowed else camera.range
        rig = rig.with_camera(camera.name, size=size, range=value_range)
    return rig


def _preview(view: View) -> np.ndarray:
    """Both cameras blended, on the pixels that the boxes are in."""
    images = [in_colour(image) for image in view.images.values()]
    whole = np.full(view.size, 255, np.uint8)
    weights = [view.coverage.get(name, whole).astype(np.float32) for name in view.images]
    return cv2.blendLinear(images[0], images[-1], weights[0], weights[-1])
