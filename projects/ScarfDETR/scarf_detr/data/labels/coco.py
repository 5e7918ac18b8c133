"""COCO's JSON, as loosely as data sets write it."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

from scarf_runtime.entries import class_name
from scarf_runtime.errors import InputError
from scarf_runtime.text import read_json

from ..findings import Findings
from .native import json_format
from .shapes import NoAreaError, around_polygon, around_turned
from .types import Labels, Object, parse_numbers, stated_size

_CVAT_MASKS = "masks are not learnt, as CVAT made them crowds. Export them as YOLO's polygons"


def plain_id(value: Any) -> str:
    """One spelling for 7, 7.0 and "7"."""
    return str(int(value) if isinstance(value, float) and value.is_integer() else value)


def _parse_id(entry: dict[str, Any]) -> str:
    if not isinstance(entry["id"], str | int | float):
        raise ValueError("its id is not a number or a string")
    return plain_id(entry["id"])


def _flag(value: Any) -> bool:
    return bool(parse_numbers([value or 0])[0])


class CocoFile(NamedTuple):
    images: list[tuple[str, Labels]]  # each image's file name and labels
    categories: dict[Any, str]  # the class names, in order of category id
    is_model_labelled: bool  # `scarf-detr label` wrote the file, and no tool has exported it since


def read_coco(path: Path, findings: Findings) -> CocoFile:
    content = read_json(path)
    sections = ("images", "annotations", "categories")
    if not isinstance(content, dict) or not all(isinstance(content.get(s), list) for s in sections):
        unknown = f"is no COCO label file. It needs the lists {', '.join(sections)}."
        raise InputError(f"{path} {json_format(content) or unknown}")

    place = ["", 0]

    def entries(section: str) -> Iterator[Any]:
        for place[1], entry in enumerate(content[section], start=1):
            place[0] = section
            yield entry

    @contextmanager
    def naming_the_entry() -> Iterator[None]:
        try:
            yield
        except (AttributeError, KeyError, TypeError, ValueError) as error:
            cause = f"it has no {error}" if isinstance(error, KeyError) else error
            raise InputError(f"{path}, entry {place[1]} of {place[0]}: {cause}. Fix it.") from error

    names: dict[str, str] = {}
    images: dict[str, tuple[str, Labels]] = {}
    with naming_the_entry():
        for entry in entries("categories"):
            if isinstance(entry["name"], list | dict):
                raise ValueError("its name is not a string")
            if entry["name"] is None or not (name := class_name(entry["name"])):
                raise ValueError("its name is empty")
            if names.setdefault(_parse_id(entry), name) != name:
                raise ValueError(f"another category has the id {entry['id']} too")
        for entry in entries("images"):
            if _parse_id(entry) in images:
                raise ValueError(f"another image has the id {entry['id']} too")
            name = entry["im_name"] if "im_name" in entry else entry["file_name"]  # KAIST's, COCO's
            size = stated_size(entry.get("height"), entry.get("width"))
            images[plain_id(entry["id"])] = (
                str(name),
                Labels(str(path), [], size, image_id=entry["id"]),
            )
        for entry in entries("annotations"):
            image, category = plain_id(entry["image_id"]), plain_id(entry["category_id"])
            if image not in images or category not in names:
                lost = f"image_id {image}" if image not in images else f"category_id {category}"
                raise ValueError(f"its {lost} is not listed")
            file_name, labels = images[image]
            try:
                item = _object(entry, names[category])
            except NoAreaError:
                dropped = [*labels.dropped, f"{path} (entry {place[1]} of annotations)"]
                images[image] = file_name, labels._replace(dropped=dropped)
                continue
            labels.objects.append(item)
            if (
                item.ignore
                and "attributes" in entry
                and isinstance(entry.get("segmentation"), dict)
            ):
                findings.doubts.add(_CVAT_MASKS, str(path))
    ids = sorted(
        (c["id"] for c in _classes(content)), key=lambda i: (len(plain_id(i)), plain_id(i))
    )
    categories = {category: names[plain_id(category)] for category in ids}
    description = info.get("description") if isinstance(info := content.get("info"), dict) else ""
    is_model_labelled = str(description).startswith("Model-labelled")
    return CocoFile(list(images.values()), categories, is_model_labelled)


def _object(entry: dict[str, Any], name: str) -> Object:
    box, outline, is_enclosing = entry.get("bbox"), entry.get("segmentation"), False
    if not box and outline and isinstance(outline, list):
        box, is_enclosing = around_polygon(parse_numbers(x for part in outline for x in part)), True
    elif not box and (entry.get("keypoints") or entry.get("point")):
        raise NoAreaError
    elif not isinstance(box, list) or len(box := parse_numbers(box)) != 4:
        raise ValueError("its bbox is not [x, y, width, height]")
    elif not outline and isinstance(attributes := entry.get("attributes"), dict):
        # CVAT gives a turned rectangle as it would lie unturned, and a mask's box as it is.
        (degrees,) = parse_numbers([attributes.get("rotation") or 0])
        if is_enclosing := bool(degrees):
            box = around_turned(box, math.radians(degrees))
    ignore = _flag(entry.get("iscrowd")) or _flag(entry.get("ignore"))
    occlusion = level if isinstance(level := entry.get("occlusion"), int) else 0
    area = stated if isinstance(stated := entry.get("area"), int | float) and stated > 0 else None
    return Object(name, box, ignore, occlusion, is_enclosing, area and parse_numbers([area])[0])


def _classes(content: dict[str, Any]) -> list[dict[str, Any]]:
    """Without the category that Roboflow adds for the project, which is only the others' parent."""
    categories = content["categories"]
    above = {str(x.get("supercategory")) for x in categories}
    parents = {
        x["id"] for x in categories if x["name"] in above and x.get("supercategory") != x["name"]
    }
    if parents:
        used = {plain_id(entry["category_id"]) for entry in content["annotations"]}
        parents = {category for category in parents if plain_id(category) not in used}
    return [x for x in categories if x["id"] not in parents]
