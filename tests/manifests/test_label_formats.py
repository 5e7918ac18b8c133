"""Class ids, row formats and shapes that labelling tools and public data sets write."""

import json

import cv2
import numpy as np
import pytest
from detectron2.data import MetadataCatalog

from scarf_detr import InputError
from scarf_detr.data.labels.rows import read_rows

from .builders import (
    CLASSES,
    OBJECTS,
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


def load_objects(manifest, split="train"):
    classes = MetadataCatalog.get(register(manifest, split)).thing_classes
    return objects_of(records_of(manifest, split), classes)


def write_label_studio_export(directory, categories, listed_names="person\ncar\n"):
    """Label Studio lists both files in one order, and writes `category` attributes as strings."""
    manifest = data_set(directory, "none")
    class_ids = dict(categories)
    for key, items in OBJECTS.items():
        rows = (f"{class_ids[item[0]]}{yolo([item])[1:]}" for item in items)
        write(directory / f"labels/{key}.txt", "".join(rows))
    notes = {"categories": [{"id": class_id, "name": name} for name, class_id in categories]}
    write(directory / "notes.json", json.dumps(notes))
    if listed_names:
        write(directory / "classes.txt", listed_names)
    return manifest


@pytest.mark.parametrize("listed_names", ["person\ncar\n", None])
@pytest.mark.parametrize("class_ids", [("1", "0"), ("1", "2"), ("17", 0), (0, 1)])
def test_label_studio_class_ids_come_from_notes(class_ids, listed_names, tmp_path):
    categories = list(zip(CLASSES, class_ids, strict=True))
    assert load_objects(write_label_studio_export(tmp_path, categories, listed_names)) == OBJECTS


def test_label_studio_duplicate_class_id_is_rejected(tmp_path):
    manifest = write_label_studio_export(tmp_path, [("person", "0"), ("car", 0)])
    with pytest.raises(InputError, match=r"notes\.json gives the id 0 to both person and car"):
        records_of(manifest)


def test_label_studio_edited_class_list_is_used_only_with_default_ids(tmp_path):
    def write_export(person_id, car_id):
        categories = [("person", person_id), ("car", car_id)]
        manifest = write_label_studio_export(tmp_path, categories, "walker\ncar\n")
        return write(manifest, manifest.read_text().replace("person", "walker"))

    assert load_objects(write_export(0, 1))["010001"][0][0] == "walker"
    manifest = write_export("5", "3")
    with pytest.raises(InputError, match=r"notes\.json has .*classes\.txt has walker"):
        records_of(manifest)
    write(manifest, manifest.read_text() + "yolo_classes: {5: walker, 3: car}")
    assert load_objects(manifest)["010001"][0][0] == "walker"


def write_ultralytics_split(directory, split):
    for key, items in OBJECTS.items():
        for camera in ("visible", "infrared"):
            write_image(directory / f"images/{split}/{camera}/{key}.png")
        write(directory / f"labels/{split}/visible/{key}.txt", yolo(items))
    paths = "".join(f"data/images/{split}/visible/{key}.png\n" for key in OBJECTS)
    write(directory / f"{split}.txt", paths)


@pytest.mark.parametrize(
    ("subset", "split"),
    [("Train", "train"), ("TEST", "test"), ("Validation", "test"), ("Night", "Night")],
)
def test_cvat_subset_keys(subset, split, tmp_path, caplog):
    write_ultralytics_split(tmp_path, subset)
    text = f"{subset}: {subset}.txt\nnames: {{0: person, 1: car}}\npath: .\n"
    assert load_objects(write(tmp_path / "data.yaml", text), split) == OBJECTS
    assert not caplog.messages


def test_split_key_in_two_spellings_is_rejected(tmp_path):
    with pytest.raises(InputError, match="has train in two spellings"):
        register(write(tmp_path / "data.yaml", "train: a\nTrain: b\nnc: 1"))


def test_ultralytics_class_count_without_names(tmp_path):
    write_ultralytics_split(tmp_path, "train")
    text = "train: train.txt\nnc: 2\n"
    path = write(tmp_path / "data.yaml", text)
    split = "{visible: images/train/visible, infrared: images/train/infrared, labels: labels/train"
    manifest = write(tmp_path / "rig.yaml", f"splits: {{train: {split}/visible}}}}")
    write(tmp_path / "labels/data.yaml", text)
    for source in (path, manifest):
        assert [item[0] for item in load_objects(source)["010001"]] == ["class_0", "class_1"]
    for names in ("classes: [person, car]", "rename: {class_0: person, class_1: car}"):
        assert load_objects(write(path, text + names)) == OBJECTS
    with pytest.raises(InputError, match=r"nc is '2'\. Make it agree with the 1 names"):
        register(write(path, text + "classes: [person]"))


def format_dota_row(corners, suffix):
    return " ".join(map(str, corners.ravel())) + suffix


def format_vedai_row(corners, class_id):
    values = [*corners.mean(0), -1.57, f"{class_id:03}", 1, 0, *corners.T.ravel()]
    return " ".join(map(str, values))


@pytest.mark.parametrize(
    ("format_row", "name", "ignore"),
    [
        (lambda x: format_dota_row(x, " small-vehicle 0"), "small-vehicle", False),
        (lambda x: format_dota_row(x, " freight car 1"), "freight car", True),
        (lambda x: format_dota_row(x, " car"), "car", False),
        (lambda x: format_dota_row(x, " 3 0"), "3", False),
        (lambda x: "imagesource:GoogleEarth\ngsd:0.14\n" + format_dota_row(x, " a 2"), "a", True),
        (lambda x: format_vedai_row(x, 23), "boat", False),
        (lambda x: format_vedai_row(x, 201), "class_201", False),
    ],
)
def test_dota_and_vedai_rows_match_opencv_bounding_boxes(format_row, name, ignore, tmp_path):
    for x, y, width, height, degrees in np.random.default_rng(0).uniform(5, 360, (20, 5)):
        corners = cv2.boxPoints(((x, y), (width, height), degrees)).round().astype(np.int32)
        labels = read_rows(str(write(tmp_path / "a.txt", format_row(corners))), pytest.fail)
        (item,) = labels.objects
        assert (item.name, item.ignore, labels.relative) == (name, ignore, False)
        # OpenCV counts both end pixels.
        assert item.box == list(np.subtract(cv2.boundingRect(corners), [0, 0, 1, 1]))


def test_vedai_layout_loads_without_warnings(tmp_path, caplog):
    manifest = data_set(tmp_path, "none", {"00000000": []}, classes=None)
    write(tmp_path / "labels/00000000.txt", "20.174 16 1.5 1 1 0 20 22 20 18 8 16 24 16\n")
    for name in ("fold01", "fold01test", "annotation1024"):
        write(tmp_path / f"labels/{name}.txt", "00000000\n")
    assert load_objects(manifest) == {"00000000": [("car", 18, 8, 4, 16)]}
    assert "warning" not in caplog.text


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("1 1 9 1 9 9 1 9 car 0\n1 1 9 9 car", "line 2: a DOTA row is"),
        ("1 1 9 1 9 9 1 9 car 0.93", "line 1: its `difficult` is 0.93"),
        ("5 5 0 1 1 0 1 9 9 1 1 1 9 9\n0 .5 .5 .1 .1", "line 2: a VEDAI row is"),
        ("145.174 20 0.5 1 1 0 3", "line 1.*not pixels"),
    ],
)
def test_malformed_row_names_its_format(text, message, tmp_path):
    manifest = data_set(tmp_path, "yolo")
    write(tmp_path / "labels/010001.txt", text)
    with pytest.raises(InputError, match=message):
        records_of(manifest)


@pytest.mark.parametrize(
    "shape",
    [
        "<point><x>40</x><y>20</y></point>",
        "<polygon><x1>4</x1><y1>5</y1><x2>9</x2><y2>8</y2></polygon>",
        "<polyline><x1>4</x1><y1>5</y1></polyline>",
        {"bbox": [], "keypoints": [40, 20, 2]},
        {"segmentation": [[4, 5, 9, 8]]},
    ],
)
def test_points_and_lines_are_dropped_and_named(shape, tmp_path, caplog):
    if isinstance(shape, str):
        manifest, location = data_set(tmp_path, "voc"), "010001.xml (object 3)"
        ending = f"<object><name>car</name>{shape}</object></annotation>"
        text = voc(OBJECTS["010001"]).replace("</annotation>", ending)
        write(tmp_path / "labels/010001.xml", text)
    else:
        manifest, location = data_set(tmp_path), "labels.json (entry 4 of annotations)"
        content = coco()
        content["annotations"].append({"id": 9, "image_id": 1, "category_id": 2} | shape)
        write(tmp_path / "labels.json", json.dumps(content))
    records = records_of(manifest)
    assert objects_of(records) == OBJECTS
    assert "stated_annotations" not in records[0]
    assert "warning: 1 points and lines dropped" in caplog.text
    assert location in caplog.text


@pytest.mark.parametrize("is_ultralytics", [False, True])
def test_label_file_without_image_warns_unless_another_split_has_it(
    is_ultralytics, tmp_path, caplog
):
    for split, key in [("train", "010001"), ("test", "010003")]:
        directory = "images" if is_ultralytics else split
        for camera in ("visible", "infrared"):
            write_image(tmp_path / f"{directory}/{camera}/{key}.png")
        write(tmp_path / f"{split}.txt", f"images/visible/{key}.png")
        write(tmp_path / f"labels/visible/{key}.txt", yolo(OBJECTS[key]))
    text = "classes: [person, car]\nsplits:\n" + "".join(
        f"  {x}: {{visible: {x}/visible, infrared: {x}/infrared, labels: labels/visible}}\n"
        for x in ("train", "test")
    )
    if is_ultralytics:
        text = "names: [person, car]\ntrain: train.txt\ntest: test.txt"
    manifest = write(tmp_path / "rig.yaml", text)
    records_of(manifest)
    assert not caplog.messages
    orphan = write(tmp_path / "labels/visible/deleted.txt", yolo(OBJECTS["010003"]))
    records_of(manifest)
    assert f"warning: 1 label files match no image: {orphan}" in caplog.text


@pytest.mark.parametrize("rule", ["ignore", "drop"])
@pytest.mark.parametrize("label_format", ["coco", "voc", "yolo"])
def test_rule_for_a_class_that_the_export_omitted_loads(label_format, rule, tmp_path):
    assert load_objects(data_set(tmp_path, label_format, **{rule: ["doubtful"]})) == OBJECTS
    with pytest.raises(InputError, match="Did you mean person"):
        records_of(data_set(tmp_path, label_format, **{rule: ["persn"]}))
