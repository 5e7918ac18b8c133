"""What labelling tools export works as it is. The layouts follow their own docs and source."""

import json
import math
from hashlib import md5

import cv2
import numpy as np
import pytest
import yaml
from detectron2.data import MetadataCatalog

from scarf_detr import InputError
from scarf_detr.data.labels.shapes import around_turned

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


def digest(*words):
    return md5(repr(words).encode()).hexdigest()


RENAMING = {
    "Roboflow": lambda key, camera: f"{key}_png.rf.{digest(key, camera)}",
    "Label Studio": lambda key, camera: f"{digest(key, camera)[:8]}-{key}",
    "Label Studio, from a store": lambda key, camera: f"{digest(key, camera)[:8]}__{key}",
}


def write_manifest(folder, labels, **split):
    entry = {"visible": "visible", "infrared": "infrared", "labels": labels} | split
    return write(folder / "rig.yaml", yaml.safe_dump({"splits": {"train": entry}}))


def found_in(manifest):
    classes = MetadataCatalog.get(name := register(manifest)).thing_classes
    return objects_of(records_of(manifest), classes), MetadataCatalog.get(name).thing_classes


@pytest.mark.parametrize("renamed", [["visible", "infrared"], ["visible"], []])
@pytest.mark.parametrize("kind", ["coco", "voc", "yolo"])
@pytest.mark.parametrize("tool", RENAMING)
def test_renamed_files(tool, kind, renamed, tmp_path):
    rename = RENAMING[tool]
    for key in OBJECTS:
        for camera in ("visible", "infrared"):
            name = rename(key, camera) if camera in renamed else key
            write_image(tmp_path / f"{camera}/{name}.jpg")
    exported = {rename(key, "visible"): items for key, items in OBJECTS.items()}
    content = coco({f"images\\{name}": items for name, items in exported.items()}, suffix=".jpg")
    write(tmp_path / "export/result.json", json.dumps(content))
    write(tmp_path / "export/classes.txt", "person\ncar\n")
    for name, items in exported.items():
        write(tmp_path / f"export/voc/{name}.xml", voc(items))
        write(tmp_path / f"export/yolo/{name}.txt", yolo(items))
    labels = "export/result.json" if kind == "coco" else f"export/{kind}"
    assert found_in(write_manifest(tmp_path, labels))[0] == OBJECTS


@pytest.mark.parametrize("name", [f"Gate-2-_png.rf.{digest()}", f"{digest()[:8]}-Gate_2"])
@pytest.mark.parametrize("visible", ["Gate (2)", None])
def test_a_tool_also_replaces_spaces_and_brackets(name, visible, tmp_path):
    for path in (f"visible/{visible or name}.jpg", "infrared/Gate (2).png"):
        write_image(tmp_path / path)
    write(tmp_path / f"labels/{name}.xml", voc(OBJECTS["010003"]))
    assert found_in(write_manifest(tmp_path, "labels"))[0] == {"Gate (2)": OBJECTS["010003"]}


def test_a_date_is_no_hash(tmp_path):
    for name in ("visible/20270102-a.jpg", "infrared/20270103-a.jpg"):
        write_image(tmp_path / name)
    write(tmp_path / "labels/20270102-a.xml", voc(OBJECTS["010001"]))
    with pytest.raises(InputError, match="no image has a partner"):
        records_of(write_manifest(tmp_path, "labels"))


def test_augmented_copies_cannot_be_paired(tmp_path):
    for camera in ("visible", "infrared"):
        for copy in range(2):
            write_image(tmp_path / f"{camera}/a_jpg.rf.{digest(camera, copy)}.jpg")
    with pytest.raises(InputError, match="with no augmentation"):
        records_of(write_manifest(tmp_path, "visible"))


@pytest.mark.parametrize(
    ("folder", "name", "text"),
    [
        ("labels", "classes.txt", "car\nperson\n"),
        ("obj_train_data", "obj.names", "car\nperson\n"),
        ("labels/train", "data.yaml", "names: {0: car, 1: person}\npath: .\ntrain: train.txt"),
        ("train/labels", "data.yaml", "nc: 2\nnames: ['car', 'person']"),
        ("train", "train/_darknet.labels", "car\nperson"),
    ],
)
@pytest.mark.parametrize("pattern", [False, True])
def test_a_tools_list_says_what_yolos_numbers_mean(folder, name, text, pattern, tmp_path):
    labels = f"export/{folder}" + "/*_rgb.txt" * pattern
    manifest = data_set(tmp_path, "none", split={"labels": labels})
    write(tmp_path / "export" / name, text)
    for key, items in OBJECTS.items():
        path = tmp_path / f"export/{folder}/{key}{'_rgb' * pattern}.txt"
        write(path, yolo(items, classes=["car", "person"]))
    assert objects_of(records_of(manifest)) == OBJECTS


def voc_of(shape):
    return f"<annotation><object><name>car</name>{shape}</object></annotation>"


def tags(outer, **values):
    return f"<{outer}>{''.join(f'<{k}>{v}</{k}>' for k, v in values.items())}</{outer}>"


def coco_of(**annotation):
    content = coco({"a": [("car", 0, 0, 1, 1)]})
    content["annotations"][0] |= annotation
    return json.dumps(content)


LYING = tags("bndbox", xmin=12, ymin=14, xmax=28, ymax=18)
DIAMOND = [20, 8, 22, 16, 20, 24, 18, 16]
SHARES = " ".join(str(value / side) for value, side in zip(DIAMOND, [64, 32] * 4, strict=True))
ROW = yolo([("car", 18, 8, 4, 16)]).strip()
SHAPES = {  # each is the box (18, 8, 4, 16)
    "CVAT's turned box.json": coco_of(
        bbox=[12, 14, 16, 4], segmentation=[], attributes={"rotation": 90.0}
    ),
    "a polygon alone.json": coco_of(bbox=[], segmentation=[DIAMOND]),
    "CVAT's turned box.xml": voc_of(
        LYING + tags("attributes", attribute="<name>rotation</name><value>270</value>")
    ),
    "roLabelImg.xml": voc_of(tags("robndbox", cx=20, cy=16, w=16, h=4, angle=math.pi / 2)),
    "DroneVehicle.xml": voc_of(
        tags("polygon", **{f"{'xy'[n % 2]}{n // 2 + 1}": x for n, x in enumerate(DIAMOND)})
    ),
    "LabelMe.xml": voc_of(
        "<polygon>"
        + "".join(tags("pt", x=x, y=y) for x, y in np.reshape(DIAMOND, (4, 2)))
        + "</polygon>"
    ),
    "an oriented row.txt": f"1 {SHARES}",
    "a polygon with a track.txt": f"1 {SHARES} 0.3125 0.5 17",
}
UPRIGHT = {
    "KAIST.xml": voc_of(tags("bndbox", x=18, y=8, w=4, h=16)),
    "a mask's box.json": coco_of(
        bbox=[18, 8, 4, 16], segmentation=[DIAMOND], attributes={"rotation": 30}
    ),
    "a track.txt": f"{ROW} 17",
    "keypoints.txt": f"{ROW} 0.3 0.3 2 0 0 0",
}


@pytest.mark.parametrize("case", SHAPES | UPRIGHT)
def test_other_shapes_become_the_box_around_them_and_are_counted(case, tmp_path, caplog):
    suffix = case.rpartition(".")[2]
    manifest = data_set(tmp_path, "coco" if suffix == "json" else "none", {"a": []})
    write(
        tmp_path / ("labels.json" if suffix == "json" else f"labels/a.{suffix}"),
        (SHAPES | UPRIGHT)[case],
    )
    assert objects_of(records_of(manifest)) == {"a": [("car", 18, 8, 4, 16)]}
    assert ("1 turned boxes and polygons" in caplog.text) == (case in SHAPES)


@pytest.mark.parametrize("seed", range(10))
def test_the_box_around_a_turned_one_is_opencvs(seed):
    x, y, width, height, degrees = np.random.default_rng(seed).uniform(1, 360, 5)
    corners = cv2.boxPoints(((x + width / 2, y + height / 2), (width, height), degrees))
    expected = [*corners.min(0), *np.ptp(corners, axis=0)]
    assert around_turned([x, y, width, height], math.radians(degrees)) == pytest.approx(
        expected, abs=1e-3
    )


@pytest.mark.parametrize("project", ["my-project", "car"])
def test_roboflows_category_for_the_project_is_no_class(project, tmp_path):
    manifest, content = data_set(tmp_path, classes=None), coco()
    children = [x | {"supercategory": project} for x in content["categories"]]
    content["categories"] = [{"id": 0, "name": project, "supercategory": "none"}, *children]
    write(tmp_path / "labels.json", json.dumps(content))
    assert found_in(manifest) == (OBJECTS, CLASSES)


def test_roboflows_data_yaml(tmp_path):
    for key, items in OBJECTS.items():
        for camera in ("visible", "infrared"):
            name = RENAMING["Roboflow"](key, camera)
            write_image(tmp_path / f"train/{camera}/images/{name}.jpg")
            write(tmp_path / f"train/{camera}/labels/{name}.txt", yolo(items))
    text = "train: ../train/visible/images\ntest: ../test/visible/images\nnames: [person, car]\n"
    path = write(tmp_path / "data.yaml", text + "roboflow: {project: mine}")
    assert objects_of(records_of(path)) == OBJECTS
    with pytest.raises(
        InputError, match=f"no such folder or list. Paths are relative to {tmp_path}\\.$"
    ):
        records_of(write(path, text), "test")

    write(
        path,
        text + "drop: [person]\nboxes_in: visible\n"
        "homography: {infrared_to_visible: [[1,0,5],[0,1,0],[0,0,1]]}",
    )
    first, *_ = records = records_of(path)
    assert first["rig"]["infrared"].homography[0] == (1, 0, 5)
    assert objects_of(records, ["car"])["010001"] == OBJECTS["010001"][1:]
    with pytest.raises(InputError, match=r"homografy is no known key\. Did you mean homography"):
        records_of(write(path, text + "homografy: 1"))


@pytest.mark.parametrize(
    ("labels", "name", "text", "message"),
    [
        ("a.xml", "a.xml", "<annotations/>", "If it is CVAT's, export the task as COCO"),
        ("x", "x/annotations.xml", "<annotations/>", "CVAT's own XML.*COCO"),
        ("a.json", "a.json", '[{"id": 1, "data": {}, "annotations": []}]', "Label Studio's.*COCO"),
        ("x", "x/010001.json", '{"shapes": [], "imagePath": "a"}', "LabelMe's.*COCO"),
        ("x", "x/_annotations.coco.json", json.dumps(coco()), "Give that file as `labels`"),
        ("x/*.json", "x/010001.json", '{"shapes": [], "imagePath": "a"}', "LabelMe's"),
        ("a.zip", "a.zip", "", "Unpack it"),
    ],
)
def test_a_tools_own_format_is_named_with_the_export_to_choose(
    labels, name, text, message, tmp_path
):
    write(tmp_path / name, text)
    with pytest.raises(InputError, match=message):
        records_of(data_set(tmp_path, "none", split={"labels": labels}))


def test_kaist_as_its_authors_script_leaves_it(tmp_path, monkeypatch):
    monkeypatch.setenv("DETECTRON2_DATASETS", str(tmp_path))
    root, box = tmp_path / "kaist-cvpr15", tags("bndbox", x=4, y=2, w=10, h=20)
    for camera in ("visible", "lwir"):
        write_image(root / f"images/set06/V000/{camera}/I00019.jpg")
    items = (
        f"<object><name>{x}</name>{box}<occlusion>2</occlusion></object>"
        for x in ("person", "person?a")
    )
    write(
        root / "annotations-xml-new-sanitized/set06/V000/I00019.xml",
        f"<annotation>{''.join(items)}</annotation>",
    )
    (record,) = records_of("kaist", "test")
    assert [(x["bbox"], x["iscrowd"], x["occlusion"]) for x in record["annotations"]] == [
        ([4, 2, 10, 20], 0, 2),
        ([4, 2, 10, 20], 1, 2),
    ]


@pytest.fixture
def flir_v2(tmp_path):
    """Its names share only a frame's number. Returns the pairs."""
    pairs = [[f"video-{c}-frame-{key}-{digest(key, c)[:17]}.jpg" for c in "vi"] for key in OBJECTS]
    for slot, camera in enumerate(["visible", "infrared"]):
        names = {f"data/{pair[slot]}": x for pair, x in zip(pairs, OBJECTS.values(), strict=True)}
        write(tmp_path / f"{camera}/coco.json", json.dumps(coco(names, suffix="")))
        for name in names:
            write_image(tmp_path / camera / name)
    return pairs


PAIR_FILES = {
    "map.json": lambda pairs: json.dumps(dict(pairs)),
    "backwards.json": lambda pairs: json.dumps([pair[::-1] for pair in pairs]),
    "pairs.csv": lambda pairs: (
        "\ufeffrgb;thermal\r\n" + "".join(f'"{a}";{b}\r\n' for a, b in pairs)
    ),
    "notes.csv": lambda pairs: "Rig 2\n" + "".join(f"1,{a},,{b},day\n" for a, b in pairs),
    "pairs.txt": lambda pairs: "".join(f"visible/data/{a}  {b}\n" for a, b in pairs),
}


@pytest.mark.parametrize("way", [*PAIR_FILES, "braces"])
def test_pairs_by_a_list_or_by_a_part_of_their_names(way, flir_v2, tmp_path):
    split = {c: f"{c}/data/video-*-frame-{{*}}-*.jpg" for c in ("visible", "infrared")}
    if way in PAIR_FILES:
        split = {"pairs": write(tmp_path / way, PAIR_FILES[way](flir_v2)).name}
    labels = {camera: f"{camera}/coco.json" for camera in ("visible", "infrared")}
    records = records_of(write_manifest(tmp_path, labels, **split))
    assert [[x.rpartition("/")[2] for x in r["files"].values()] for r in records] == flir_v2
    assert list(objects_of(records).values()) == list(OBJECTS.values())


def test_pairs_that_are_wrong_or_none(flir_v2, tmp_path):
    manifest = write_manifest(tmp_path, "visible/coco.json", pairs="pairs.json")
    for pairs, message in [
        ([*flir_v2, [flir_v2[0][0], flir_v2[1][1]]], "twice"),
        ([*flir_v2[1:], [flir_v2[0][0], "gone.jpg"]], "one image is not on disk"),
        ([["a", "b"]], "names no pair"),
        ([["a"]], "row 1: give two file names"),
    ]:
        write(tmp_path / "pairs.json", json.dumps(pairs))
        with pytest.raises(InputError, match=message):
            records_of(manifest)
    manifest = write_manifest(tmp_path, "visible/coco.json")
    with pytest.raises(InputError, match=r"no image has a partner.*in braces"):
        records_of(write(manifest, manifest.read_text() + "incomplete: true"))


def test_a_list_may_pair_equal_names_crosswise(tmp_path):
    labels = {"visible": "labels", "infrared": "heat"}
    manifest = data_set(tmp_path, "yolo", {"1": [], "2": []}, {"labels": labels, "pairs": "p.txt"})
    write(tmp_path / "p.txt", "1.png 2.png\n")
    write(tmp_path / "heat/2.txt", yolo(OBJECTS["010003"]))
    write(tmp_path / "heat/1.txt", "")
    assert objects_of(records_of(manifest)) == {"1": OBJECTS["010003"]}
