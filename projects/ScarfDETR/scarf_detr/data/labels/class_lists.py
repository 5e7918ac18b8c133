"""Finds the names of YOLO's class ids, in the file where each labelling tool stores them."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple, Self

from scarf_runtime.entries import Entry, class_name
from scarf_runtime.errors import InputError, some
from scarf_runtime.text import MAX_SMALL_BYTES, read_json, read_lines, read_yaml

from .coco import plain_id

# Label Studio's and LabelImg's; CVAT's; and Roboflow's for Darknet.
_TEXT_FILES = ("classes.txt", "obj.names", "classes.names", "_darknet.labels")
_ULTRALYTICS_FILES = ("data.yaml", "data.yml")
_LABEL_STUDIO_FILE = "notes.json"
_LEVELS_UP = 2  # from labels/train
_MAX_CLASS_ID = 100_000


class YoloClasses(NamedTuple):
    names: Mapping[int, str]  # by class id
    has_keypoints: bool = False  # after each row's box

    @classmethod
    def from_list(cls, names: Sequence[str]) -> Self:
        return cls(dict(enumerate(names)))


def _parse_class_id(text: str) -> int | None:
    is_integer = text.isdecimal() and len(text) <= len(str(_MAX_CLASS_ID))
    return int(text) if is_integer and int(text) <= _MAX_CLASS_ID else None


def parse_class_names(entry: Entry) -> dict[int, str]:
    """Return the names by class id, from a list of names or a mapping from ids to names."""
    if not isinstance(entry.value, dict):
        return dict(enumerate(entry.classes()))
    names = {}
    for key, value in entry.items():
        if (class_id := _parse_class_id(key)) is None or class_id in names:
            raise entry.error(f"Give distinct integers from 0 to {_MAX_CLASS_ID} as its keys.")
        names[class_id] = class_name(value.text("a class name"))
    return dict(sorted(names.items()))


def parse_ultralytics_classes(root: Entry, default_names: Sequence[str]) -> YoloClasses:
    """Parse ``names`` and ``nc`` of an Ultralytics data set file.

    With ``nc`` alone, the names are ``default_names``. If that is empty, they are class_0, class_1
    and so on, as in Ultralytics.
    """
    names = parse_class_names(root["names"]) or dict(enumerate(default_names))
    if root["nc"]:
        class_count = _parse_class_id(root["nc"].text("the number of classes"))
        if not class_count:
            raise root["nc"].error(f"Give the number of classes, from 1 to {_MAX_CLASS_ID}.")
        names = names or {class_id: f"class_{class_id}" for class_id in range(class_count)}
        if len(names) != class_count:
            raise root["nc"].error(f"Make it agree with the {len(names)} names.")
    return YoloClasses(names, bool(root["kpt_shape"]))


def find_classes(directory: Path, base: Path, manifest_classes: Sequence[str]) -> YoloClasses:
    """Read the nearest class list in or above a label directory, but never above ``base``."""
    for candidate in [directory, *directory.parents][: _LEVELS_UP + 1]:
        if classes := _read_classes(candidate, manifest_classes):
            return classes
        if candidate == base:
            break
    return YoloClasses.from_list(manifest_classes)


def _read_classes(directory: Path, manifest_classes: Sequence[str]) -> YoloClasses | None:
    list_path = next((directory / x for x in _TEXT_FILES if (directory / x).is_file()), None)
    lines = read_lines(list_path, MAX_SMALL_BYTES) if list_path else []
    listed_names = [class_name(line) for _, line in lines]
    # Label Studio writes its `category` attributes as class ids. Only notes.json records them.
    notes_path = directory / _LABEL_STUDIO_FILE
    if names := _read_label_studio_names(notes_path):
        if not list_path or set(listed_names) == set(names.values()):
            return YoloClasses(dict(sorted(names.items())))
        if list(names) != list(range(len(names))):
            raise InputError(
                f"{notes_path} has the classes {some(names.values())}, but {list_path} has "
                f"{some(listed_names)}. Remove the outdated file, or set `yolo_classes`."
            )
    if list_path:
        return YoloClasses.from_list(listed_names)
    for path in (directory / name for name in _ULTRALYTICS_FILES):
        content = read_yaml(path) if path.is_file() else None
        if isinstance(content, dict) and (
            "names" in content or ("nc" in content and not manifest_classes)
        ):
            return parse_ultralytics_classes(Entry(content, path), manifest_classes)
    return None


def _read_label_studio_names(path: Path) -> dict[int, str]:
    """Return the names by class id, or nothing if ``path`` is not Label Studio's notes.json."""
    content = read_json(path) if path.is_file() else None
    categories = content.get("categories") if isinstance(content, dict) else None
    names: dict[int, str] = {}
    for number, category in enumerate(categories if isinstance(categories, list) else [], start=1):
        fields = category if isinstance(category, dict) else {}
        class_id = _parse_class_id(plain_id(fields.get("id")).strip())
        if class_id is None or not fields.get("name"):
            raise InputError(f"{path}, category {number}: give it an integer `id` and a `name`.")
        name = class_name(fields["name"])
        if names.setdefault(class_id, name) != name:
            raise InputError(
                f"{path} gives the id {class_id} to both {names[class_id]} and {name}. In Label "
                "Studio, give every label its own `category` attribute, and export again."
            )
    return names
