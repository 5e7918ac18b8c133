"""Tells a labelling tool's own format, and which of its exports to choose instead."""

from pathlib import Path
from typing import Any

from scarf_runtime.errors import InputError
from scarf_runtime.text import read_json

CVAT_XML = "is CVAT's own XML. In CVAT, export the task as COCO 1.0, and give that .json file."
_BY_SUFFIX = {
    ".csv": "is a table, which is not read. Export the labels as COCO, YOLO or VOC.",
    ".ndjson": "is Ultralytics' NDJSON. Export the set as YOLO, and give its labels folder.",
    ".xml": "is one XML file. If it is CVAT's, export the task as COCO 1.0. If it is VOC's, give "
    "its folder.",
    ".zip": "is an archive. Unpack it, and give the labels inside.",
}


def json_format(content: Any) -> str | None:
    """What to say of a JSON file that is some tool's own."""
    first = content[0] if isinstance(content, list) and content else content
    keys = set(first) if isinstance(first, dict) else set()
    if {"shapes", "imagePath"} <= keys:
        return "is LabelMe's own JSON. Convert the folder to COCO, as labelme2coco does."
    if "data" in keys or "annotation_id" in keys or {"result", "task"} <= keys:
        return "is Label Studio's own JSON. In Label Studio, export the project as COCO."
    if {"image", "annotations"} <= keys:
        return "is CreateML's JSON. Export the set as COCO."
    if {"items", "categories"} <= keys:
        return "is Datumaro's JSON. In CVAT, export the task as COCO 1.0."
    return None


def check_is_no_file(path: Path) -> None:
    """Raise, and name its format, if a path that should be a folder of labels is a file."""
    if path.is_file():
        default = "is a file. Give a COCO .json file, or the folder of the .xml or .txt files."
        raise InputError(f"{path} {_BY_SUFFIX.get(path.suffix.lower(), default)}")


def check_for_json(folder: Path) -> None:
    """Raise if a folder with no labels that we can read holds JSON files."""
    if path := min((x for x in folder.rglob("*.json") if x.name != "notes.json"), default=None):
        content = read_json(path)
        if isinstance(content, dict) and "annotations" in content and "images" in content:
            raise InputError(f"{folder} has its labels in {path}. Give that file as `labels`.")
        if said := json_format(content):
            raise InputError(f"{path} {said}")
