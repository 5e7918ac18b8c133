"""Inputs that fuzzing found, and seeded mutations. Each loads, or raises InputError."""

import json
import random
import re
from contextlib import suppress

import numpy as np
import pytest

from scarf_detr import InputError
from scarf_detr.data.catalog import read_manifest
from scarf_detr.data.index import Index

from .builders import CLASSES, coco, data_set, records_of, write

INVALID_PATHS = {"long name": "x" * 300, "long path": "a/" * 3000, "null": "a\0", "home": "~no-1/x"}


@pytest.mark.parametrize("case", INVALID_PATHS)
@pytest.mark.parametrize("key", ["root", "visible", "labels", "only", "pairs", "train", "list"])
def test_invalid_path_is_named(key, case, tmp_path):
    path = INVALID_PATHS[case]
    content = {"visible": "a", "infrared": "b", "labels": "c", key: path}
    if key in ("train", "list"):
        content = {
            "nc": 1,
            "train": write(tmp_path / "a.txt", path).name if key == "list" else path,
        }
    with pytest.raises(InputError, match=r"(data\.yaml|a\.txt).* is not a valid path"):
        records_of(write(tmp_path / "data.yaml", json.dumps(content)))


@pytest.mark.parametrize(
    ("section", "values", "message"),
    [
        ("annotations", {"bbox": [0, 0, 10**400, 1]}, "too large"),
        ("annotations", {"bbox": [0, 0, 1e200, 1e200]}, "too large"),
        ("annotations", {"area": 10**400}, "too large"),
        ("annotations", {"iscrowd": 10**400}, "too large"),
        ("images", {"id": []}, "not a number or a string"),
        ("categories", {"name": {}}, "not a string"),
        ("categories", {"id": {}}, "not a number or a string"),
    ],
)
def test_invalid_coco_value_is_named(section, values, message, tmp_path):
    manifest, content = data_set(tmp_path), coco()
    content[section][0] |= values
    write(tmp_path / "labels.json", json.dumps(content))
    with pytest.raises(InputError, match=f"labels.json, entry 1 of {section}: .*{message}"):
        records_of(manifest)


def test_oversized_table_cell_is_named(tmp_path):
    write(tmp_path / "pairs.csv", "x" * 200_000 + ",b.png")
    with pytest.raises(InputError, match=r"pairs\.csv is not a valid table"):
        records_of(data_set(tmp_path, split={"pairs": "pairs.csv"}))


@pytest.mark.parametrize(
    ("label_format", "name"),
    [
        ("coco", "labels.json"),
        ("voc", "labels/010001.xml"),
        ("yolo", "labels/010001.txt"),
        ("kaist", "labels/010001.txt"),
        ("yolo", "data.yaml"),
    ],
)
def test_mutated_file_gives_finite_boxes_or_input_error(label_format, name, tmp_path):
    manifest, generator = data_set(tmp_path, label_format), random.Random(0)
    tokens = re.split(r"([\w.]+)", (tmp_path / name).read_text())
    replacements = ["", "-1", "-1e308", "nan", "9" * 400, "[]", "{}", "null", "²", "~x-1", "*"]
    for _ in range(30):
        mutated = list(tokens)
        mutated[generator.randrange(1, len(tokens), 2)] = generator.choice(replacements)
        write(tmp_path / name, "".join(mutated))
        with suppress(InputError):
            parsed = read_manifest(manifest)
            for record in (x for s in parsed.splits for x in Index(parsed, s).records(CLASSES)):
                annotations = record.get("stated_annotations", record["annotations"])
                assert np.isfinite([item["bbox"] for item in annotations]).all()
