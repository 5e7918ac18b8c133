"""Pairs are found by key, in the layouts that data sets and the peers really have."""

import json
import shutil

import pytest
from detectron2.data import DatasetCatalog, MetadataCatalog

from scarf_detr import InputError

from .builders import (
    OBJECTS,
    coco,
    data_set,
    kaist,
    objects_of,
    records_of,
    register,
    voc,
    write,
    write_image,
    yolo,
)

BOX = [("person", 4, 2, 10, 20)]


def assert_paired(records, keys):
    assert [record["key"] for record in records] == keys
    assert all(len(record["files"]) == 2 and record["annotations"] for record in records)


@pytest.mark.parametrize(
    ("visible", "infrared"),
    [
        ("*_RGB.jpg", "*_PreviewData.jpeg"),
        ("*.jpg", "*.jpeg"),
        ("x/*_co.png", "x/*_ir.png"),
        ("a/*", "b/t*"),
    ],
)
def test_suffix_and_extension_rules(visible, infrared, tmp_path):
    manifest = data_set(tmp_path, "voc", split={"visible": visible, "infrared": infrared})
    name = {rule: rule if "." in rule else f"{rule}.png" for rule in (visible, infrared)}
    for key in OBJECTS:
        for rule in name.values():
            write_image(tmp_path / rule.replace("*", key))
    records = records_of(manifest)
    assert objects_of(records) == OBJECTS
    assert records[2]["files"]["infrared"] == str(tmp_path / name[infrared].replace("*", "010003"))


def test_nested_folders_keep_equal_names_apart(tmp_path):
    objects = {"day/0001": OBJECTS["010001"], "night/0001": OBJECTS["010003"]}
    for kind in ("coco", "yolo"):
        assert objects_of(records_of(data_set(tmp_path / kind, kind, objects))) == objects
    write(tmp_path / "coco/labels.json", json.dumps(coco({"0001": []})))
    with pytest.raises(InputError, match="more than once"):
        records_of(tmp_path / "coco/data.yaml")


def test_a_missing_partner_is_an_error_unless_it_is_expected(tmp_path):
    manifest = data_set(tmp_path, "yolo")
    (tmp_path / "infrared/010001.png").unlink()
    (tmp_path / "visible/010003.png").rename(tmp_path / "visible/010004.png")
    with pytest.raises(
        InputError, match=r"no visible partner.*infrared/010003\.png.*incomplete: true"
    ):
        records_of(manifest)
    write(manifest, manifest.read_text() + "incomplete: true\n")
    cameras = [list(record["files"]) for record in records_of(manifest)]
    assert cameras == [["visible"], ["visible", "infrared"], ["infrared"], ["visible"]]


def test_a_subsets_list_may_name_other_splits_images_and_a_splits_own_may_not(tmp_path):
    write(tmp_path / "list.txt", "010003\n190001\n")
    DatasetCatalog.get(name := register(data_set(tmp_path, subsets={"night": "list.txt"})))
    assert MetadataCatalog.get(name).subsets == {"night": ["010003"]}
    with pytest.raises(InputError, match=r"list\.txt names 1 images.*190001"):
        records_of(data_set(tmp_path, split={"only": "list.txt"}))


def test_unquoted_numbers_stay_names(tmp_path):
    manifest = data_set(tmp_path, "voc", split={"only": ["010001", "010003..010009"]})
    write(manifest, manifest.read_text().replace("'", ""))
    assert list(objects_of(records_of(manifest))) == ["010001", "010003"]


@pytest.mark.parametrize(
    ("split", "top", "message"),
    [
        ({"infrared": "thermal"}, {}, "thermal: no such folder"),
        ({"infrared": "visible"}, {}, "as both images"),
        ({"infrared": "infrared/*.tif"}, {}, "holds no images"),
        ({"labels": None}, {}, r"splits\.train\.labels"),
        ({"labels": "gone.json"}, {}, r"gone\.json: No such file"),
        ({"labels": "visible"}, {}, "labels for none"),
        ({"lables": "x"}, {}, "Did you mean labels"),
        ({"only": ["zzz"]}, {}, "has no images"),
        ({}, {"classes": ["car", "car"]}, "once"),
        ({}, {"splits": ["train"]}, "key: value"),
        ({}, {"homography": {"infrared_to_visible": [[1, 0, 0]] * 3}}, "boxes_in"),
        (
            {},
            {"boxes_in": "visible", "homography": {"infrared_to_visible": [[1, 0, 0]] * 3}},
            "invertible",
        ),
        (
            {},
            {"boxes_in": "visible", "homography": [[1, 0, 0], [0, 1, 0], [0, 0, 1]]},
            "infrared_to_visible",
        ),
        ({}, {"range": {"infrared": [8000, 7000]}}, "low, high"),
    ],
)
def test_a_bad_manifest_names_the_cause(split, top, message, tmp_path):
    with pytest.raises(InputError, match=message):
        records_of(data_set(tmp_path, split=split, **top))


def test_two_files_with_one_key_and_a_listed_image_that_is_gone(tmp_path):
    manifest = data_set(tmp_path)
    twin = write_image(tmp_path / "visible/010001.jpg")
    with pytest.raises(InputError, match="both have the key 010001"):
        records_of(manifest)
    for path in [twin, *tmp_path.glob("*/010002.png")]:
        path.unlink()
    with pytest.raises(InputError, match=r"labels\.json names 1 images.*010002\.png"):
        records_of(manifest)


PEERS = {  # the file; then where the visible image, the infrared one and the labels lie
    "CFT": (
        "train_rgb: rgb.txt\ntrain_ir: ir.txt\nnc: 2",
        "rgb/images/{}_RGB.jpg",
        "ir/images/{}_PreviewData.jpeg",
        "rgb/labels/{}_RGB.txt",
    ),
    "ICAFusion": (
        "train_rgb: visible/train/\ntrain_ir: infrared/train/",
        "visible/train/{}.jpg",
        "infrared/train/{}.jpg",
        "labels/train/{}.txt",
    ),
    "YOLOv11 beside": (
        "path: set\ntrain: visible/train",
        "set/visible/train/{}.jpg",
        "set/infrared/train/{}.jpg",
        "set/visible/train/{}.txt",
    ),
    "YOLOv11 within": (
        "train: train/visible/images",
        "train/visible/images/{}.jpg",
        "train/infrared/images/{}.jpg",
        "train/visible/labels/{}.txt",
    ),
    "YOLOv11 above": (
        "train: [images/visible/train]",
        "images/visible/train/{}.jpg",
        "images/infrared/train/{}.jpg",
        "labels/visible/train/{}.txt",
    ),
}


@pytest.mark.parametrize("peer", PEERS)
def test_the_peers_files_work_as_manifests(peer, tmp_path):
    text, visible, infrared, labels = PEERS[peer]
    for key, items in OBJECTS.items():
        write_image(tmp_path / visible.format(key))
        write_image(tmp_path / infrared.format(key))
        write(tmp_path / labels.format(key), yolo(items))
    write(tmp_path / "rgb.txt", "\n".join(str(tmp_path / visible.format(key)) for key in OBJECTS))
    write(tmp_path / "ir.txt", "\n".join("./" + infrared.format(key) for key in reversed(OBJECTS)))
    names = "{0: person, 1: car}" if "YOLO" in peer else "['person', 'car']"
    records = records_of(
        write(tmp_path / "data.yaml", f"{text}\nnames: {names}\ndownload: unused\n")
    )
    assert objects_of(records) == OBJECTS
    assert records[0]["files"]["infrared"] == str(tmp_path / infrared.format("010001"))


@pytest.fixture
def root(tmp_path, monkeypatch):
    monkeypatch.setenv("DETECTRON2_DATASETS", str(tmp_path))
    return tmp_path


def test_builtin_data_sets_are_registered_on_import():
    for name in ("flir", "flir_aligned", "m3fd", "llvip", "kaist"):
        assert {f"{name}_train", f"{name}_test"} <= set(DatasetCatalog.list())
    assert MetadataCatalog.get("flir_val").thing_classes == ["person", "bicycle", "car"]


def test_flir(root):
    for key in ("FLIR_00001", "FLIR_video_00001"):
        for suffix in (".jpg", ".jpeg", ".tiff"):
            write_image(root / f"FLIR_PP/Train_Test_Split/dev/{key}{suffix}")
        write(root / f"FLIR_PP/Train_Test_Split/dev/{key}.txt", yolo(BOX))
    assert_paired(records_of("flir", "val"), ["FLIR_00001", "FLIR_video_00001"])


def test_flir_aligned(root):
    for key in ("FLIR_00002", "FLIR_08864"):
        for name in (
            "JPEGImages/{}_RGB.jpg",
            "JPEGImages/{}_PreviewData.jpeg",
            "Annotations/{}_mask.jpg",
        ):
            write_image(root / "align" / name.format(key))
        write(root / f"align/Annotations/{key}_PreviewData.xml", voc([*BOX, ("dog", 1, 1, 5, 5)]))
    write(root / "align/align_validation.txt", "FLIR_08864_PreviewData\n")
    assert_paired(records_of("flir_aligned", "test"), ["FLIR_08864"])


def test_m3fd_has_the_papers_split(root):
    image, labels = (
        write_image(root / "one.png"),
        write(root / "one.xml", voc([("People", 1, 1, 5, 5)])),
    )
    for folder, source in [("Vis", image), ("Ir", image), ("Annotation", labels)]:
        (root / "M3FD_Detection" / folder).mkdir(parents=True)
        for number in range(4200):
            (root / f"M3FD_Detection/{folder}/{number:05}{source.suffix}").hardlink_to(source)
    train, test = (
        {record["key"] for record in records_of("m3fd", split)} for split in ("train", "test")
    )
    assert (len(train), len(test), len(train | test)) == (3368, 831, 4199)
    assert "01300" not in train | test


def test_llvip_and_a_download_that_is_not_whole(root, caplog):
    for split, key in [("train", "010001"), ("test", "190001")]:
        for camera in ("visible", "infrared"):
            write_image(root / f"LLVIP/{camera}/{split}/{key}.jpg")
        write(root / f"LLVIP/Annotations/{key}.xml", voc(BOX))
    assert_paired(records_of("llvip", "test"), ["190001"])
    assert "1 pairs, where the published split has 3463" in caplog.text
    shutil.rmtree(root / "LLVIP")
    with pytest.raises(InputError, match="LLVIP/visible/test: no such folder"):
        records_of("llvip", "test")


def test_kaist(root):
    for key in ("set00/V000/I00001", "set06/V000/I00019", "set06/V000/I00029", "set10/V001/I00039"):
        video, frame = key.rsplit("/", 1)
        for camera in ("visible", "lwir"):
            write_image(root / f"kaist/images/{video}/{camera}/{frame}.jpg")
        name = key.replace("/", "_") if "set10" in key else key
        write(root / f"kaist/annotations/{name}.txt", kaist([*BOX, ("person?", 1, 1, 5, 5)]))
    assert_paired(records_of("kaist", "train"), ["set00/V000/I00001"])
    records = DatasetCatalog.get(name := register("kaist", "test"))
    assert_paired(records, ["set06/V000/I00019", "set10/V001/I00039"])
    assert [item["iscrowd"] for item in records[0]["annotations"]] == [0, 1]
    assert MetadataCatalog.get(name).subsets == {
        "day": ["set06/V000/I00019"],
        "night": ["set10/V001/I00039"],
    }
