"""The same boxes give the same records, in any format and however the files were saved."""

import json

import pytest
from detectron2.data import MetadataCatalog

from scarf_detr import InputError

from .builders import (
    CLASSES,
    FORMATS,
    OBJECTS,
    SIZE,
    coco,
    data_set,
    objects_of,
    records_of,
    register,
    voc,
    write,
    write_image,
    yolo,
)

KINDS = ["coco", *FORMATS]
HABITS = {
    "clean": lambda text: text,
    "BOM": lambda text: "\ufeff" + text,
    "CRLF": lambda text: text.replace("\n", "\r\n"),
    "blank lines": lambda text: "\n" + text.replace("\n", "\n\n"),
    "no last newline": str.rstrip,
    "trailing spaces": lambda text: text.replace("\n", "  \n"),
}


@pytest.mark.parametrize("habit", HABITS)
@pytest.mark.parametrize("kind", KINDS)
def test_every_format_as_people_save_it(kind, habit, tmp_path):
    folder = tmp_path / "caméra [2] é"
    manifest = data_set(folder, kind, split={"only": "list.txt"})
    write(folder / "list.txt", "\n".join(OBJECTS) + "\n")
    for path in [
        path for path in folder.rglob("*") if path.suffix in (".json", ".xml", ".txt", ".yaml")
    ]:
        path.write_bytes(HABITS[habit](path.read_text()).encode())
    for path in [*folder.glob("visible/*"), *folder.glob("labels/*")]:
        path.with_name(f"._{path.name}").write_bytes(b"\0\5\26\7")
        path.with_name(".DS_Store").write_bytes(b"\0")
        path.rename(path.with_suffix(path.suffix.upper()))
    records = records_of(manifest)
    assert objects_of(records) == OBJECTS
    assert {(record["height"], record["width"]) for record in records} == {SIZE}
    assert records[0]["files"] == {
        "visible": str(folder / "visible/010001.PNG"),
        "infrared": str(folder / "infrared/010001.png"),
    }


@pytest.mark.parametrize("ids", [(0, 1), (1, 2), (17, 3), ("a", "b")])
def test_coco_as_converters_write_it(ids, tmp_path):
    manifest, content = data_set(tmp_path), coco(suffix=".jpg")
    for image in content["images"]:
        image |= {
            "id": f"frame{image['id']}",
            "height": 32.0,
            "width": "64",
            "file_name": "D:\\old\\" + image["file_name"],
        }
    for number, item in enumerate(content["annotations"]):
        item |= {
            "id": number,
            "image_id": f"frame{item['image_id']}",
            "category_id": ids[item["category_id"] - 1],
        }
    content["annotations"][0]["ignore"] = content["annotations"][1]["iscrowd"] = 1
    content["categories"] = [{"id": i, "name": name} for i, name in zip(ids, CLASSES, strict=True)]
    write(tmp_path / "labels.json", json.dumps(content))
    records = records_of(manifest)
    assert objects_of(records) == OBJECTS
    assert [item["iscrowd"] for record in records for item in record["annotations"]] == [1, 1, 0]
    assert [record["image_id"] for record in records] == ["frame1", "frame2", "frame3"]


@pytest.mark.parametrize(
    ("kind", "expected"), [("coco", ["person", "car"]), ("voc", ["car", "person"])]
)
def test_labels_can_name_the_classes(kind, expected, tmp_path):
    assert (
        MetadataCatalog.get(register(data_set(tmp_path, kind, classes=None))).thing_classes
        == expected
    )


def test_yolos_own_list_of_classes_gives_its_numbers_their_names(tmp_path):
    manifest = data_set(tmp_path, "yolo", classes=["car", "person"])
    write(tmp_path / "labels/classes.txt", "person\ncar\n")
    assert objects_of(records_of(manifest), ["car", "person"]) == OBJECTS


def test_boxes_are_clipped_and_empty_ones_dropped_with_counts(tmp_path, caplog):
    objects = {"a": [("car", -4, 20, 10, 30), ("car", 70, 0, 5, 5), ("person", 3, 3, 0, 9)]}
    assert objects_of(records_of(data_set(tmp_path, objects=objects))) == {
        "a": [("car", 0, 20, 6, 12)]
    }
    assert "1 boxes clipped" in caplog.text
    assert "2 empty boxes dropped" in caplog.text


def test_classes_are_renamed_dropped_and_ignored_but_never_in_silence(tmp_path):
    objects = {"a": [(name, 1, 1, 5, 5) for name in ("People", "dog", "crowd", "car")]}
    rules = {"rename": {"People": "person"}, "ignore": ["crowd"]}
    with pytest.raises(InputError, match=r"a\.xml has the class 'dog'.*`drop`"):
        records_of(data_set(tmp_path, "voc", objects, **rules))
    (record,) = records_of(data_set(tmp_path, "voc", objects, drop=["dog"], **rules))
    assert [(a["category_id"], a["iscrowd"]) for a in record["annotations"]] == [
        (0, 0),
        (0, 1),
        (1, 1),
        (1, 0),
    ]


def test_each_cameras_labels_are_merged_in_the_frame(tmp_path):
    split = {"labels": {"visible": "labels", "infrared": "heat"}}
    manifest = data_set(tmp_path, "voc", {"a": OBJECTS["010001"]}, split)
    write_image(tmp_path / "infrared/a.png", (16, 32))
    seen = [
        ("person", 2, 1, 5, 11),
        ("person", 15, 4, 12, 6),
    ]  # the same person, and one on the car
    write(tmp_path / "heat/a.txt", yolo(seen, (16, 32)))
    assert objects_of(records_of(manifest)) == {
        "a": [*OBJECTS["010001"], ("person", 30, 8, 24, 12)]
    }


@pytest.mark.parametrize(
    ("kind", "text", "message"),
    [
        ("yolo", "0 .5 .5 .1 .1\n\n1 .5 .5 .1", "line 3.*five numbers"),
        ("yolo", "2 .5 .5 .1 .1", "line 1.*class 2"),
        ("yolo", "0 30 16 10 10", "line 1.*not pixels"),
        ("yolo", "0 0,5 0,5 0,1 0,1", "line 1.*0,5"),
        ("yolo", "0 nan .5 .1 .1", "line 1.*not finite"),
        ("kaist", "% bbGt version=3\nperson 1 2", "line 2"),
        ("voc", "<annotation>\n<object>", "line 2"),
        ("voc", voc([("car", 1, 1, 2, 2)]).replace("<xmin>1", "<xmin>one"), "object 1.*one"),
        ("coco", '{"images": [],\n}', "line"),
        ("coco", "[]", "no COCO label file"),
        ("coco", json.dumps(coco() | {"categories": []}), "entry 1 of annotations.*category_id 1"),
        ("coco", json.dumps(coco()).replace('"bbox"', '"box"'), "entry 1 of annotations.*bbox"),
    ],
)
def test_a_bad_file_is_named_with_the_place_and_the_cause(kind, text, message, tmp_path):
    manifest = data_set(tmp_path, kind)
    path = write(
        tmp_path / ("labels.json" if kind == "coco" else f"labels/010001{FORMATS[kind][0]}"), text
    )
    with pytest.raises(InputError, match=f"{path.name}.*{message}"):
        records_of(manifest)


@pytest.mark.parametrize(("kind", "name"), [("coco", "labels.json"), ("voc", "labels/010001.xml")])
def test_a_file_past_the_limit_is_refused_unread(kind, name, tmp_path):
    manifest = data_set(tmp_path, kind)
    with (tmp_path / name).open("r+b") as file:
        file.truncate(2**40)  # sparse: reading it would exhaust any machine
    with pytest.raises(InputError, match="the limit"):
        records_of(manifest)
