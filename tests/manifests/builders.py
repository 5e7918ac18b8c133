"""Writes small data sets, in each label format."""

import json
from itertools import count

import cv2
import numpy as np
import yaml
from detectron2.data import DatasetCatalog

from scarf_detr.data import register_manifest

CLASSES = ["person", "car"]
SIZE = (32, 64)  # powers of two, so that YOLO's shares are exact
OBJECTS = {
    "010001": [("person", 4, 2, 10, 20), ("car", 30, 8, 24, 12)],
    "010002": [],
    "010003": [("car", 0, 0, 64, 32)],
}
_names = count()


def write_image(path, size=SIZE, channels=3, pixels=None):
    if pixels is None:
        pixels = np.random.default_rng(next(_names)).integers(
            0, 256, (*size, channels), dtype=np.uint8
        )
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(cv2.imencode(path.suffix.lower(), pixels)[1].tobytes())
    return path


def write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text, encoding="utf-8")
    return path


def coco(objects=OBJECTS, size=SIZE, suffix=".png"):
    images = [
        {"id": i + 1, "file_name": key + suffix, "height": size[0], "width": size[1]}
        for i, key in enumerate(objects)
    ]
    boxes = [(i + 1, item) for i, items in enumerate(objects.values()) for item in items]
    annotations = [
        {"id": n + 1, "image_id": image, "category_id": CLASSES.index(name) + 1, "bbox": box}
        for n, (image, (name, *box)) in enumerate(boxes)
    ]
    categories = [{"id": i + 1, "name": name} for i, name in enumerate(CLASSES)]
    return {"images": images, "annotations": annotations, "categories": categories}


def voc(items, size=SIZE):
    boxes = "".join(
        f"<object><name>{name}</name><bndbox><xmin>{x}</xmin><ymin>{y}</ymin><xmax>{x + w}</xmax>"
        f"<ymax>{y + h}</ymax></bndbox></object>\n"
        for name, x, y, w, h in items
    )
    stated = f"<size><width>{size[1]}</width><height>{size[0]}</height></size>"
    return f'<?xml version="1.0"?>\n<annotation>\n{stated}\n{boxes}</annotation>\n'


def yolo(items, size=SIZE, classes=CLASSES):
    rows, columns = size
    return "".join(
        f"{classes.index(name)} {(x + w / 2) / columns} {(y + h / 2) / rows} "
        f"{w / columns} {h / rows}\n"
        for name, x, y, w, h in items
    )


def kaist(items):
    return "% bbGt version=3\n" + "".join(
        " ".join(map(str, item)) + " 0 0 0 0 0 0 0\n" for item in items
    )


FORMATS = {"voc": (".xml", voc), "yolo": (".txt", yolo), "kaist": (".txt", kaist)}


def data_set(folder, labels="coco", objects=OBJECTS, split=None, **top):
    """Write images, labels and a manifest, whose keys ``split`` and ``top`` add to."""
    for key in objects:
        write_image(folder / "visible" / f"{key}.png")
        write_image(folder / "infrared" / f"{key}.png", channels=1)
        if labels in FORMATS:
            write(folder / "labels" / (key + FORMATS[labels][0]), FORMATS[labels][1](objects[key]))
    if labels == "coco":
        write(folder / "labels.json", json.dumps(coco(objects), indent=1))
    entry = {
        "visible": "visible",
        "infrared": "infrared",
        "labels": "labels.json" if labels == "coco" else "labels",
    }
    content = {"classes": CLASSES, "splits": {"train": entry | (split or {})}} | top
    return write(
        folder / "data.yaml",
        yaml.safe_dump({key: value for key, value in content.items() if value}),
    )


def register(manifest, split="train", **options):
    return register_manifest(f"set{next(_names)}", manifest, **options)[split]


def records_of(manifest, split="train", **options):
    return DatasetCatalog.get(register(manifest, split, **options))


def objects_of(records, classes=CLASSES):
    return {
        r["key"]: [(classes[a["category_id"]], *a["bbox"]) for a in r["annotations"]]
        for r in records
    }
