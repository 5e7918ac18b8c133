"""The pretraining config on miniature copies of its data sets, and the tools that prepare them."""

import json

import numpy as np
import pytest
from detectron2.data import DatasetCatalog

from manifests.builders import SIZE, coco, voc, write, write_image
from pretraining.label_m3svd import merge_sets
from pretraining.restore_coco import recover_side
from scarf_detr.checkpoint import Checkpoint
from scarf_detr.data import register_manifest
from scarf_detr.data.catalog import read_manifest

OBJECTS = {"000001": [("person", 4, 2, 10, 20), ("car", 30, 8, 24, 12)]}


def write_coco(root):
    manifest, content = read_manifest("coco_road"), coco(OBJECTS)
    other_names = [name for name in (*manifest.classes, *manifest.drop) if name not in "person car"]
    content["categories"] += [{"id": 3 + i, "name": name} for i, name in enumerate(other_names)]
    for split in ("train2017", "val2017"):
        write_image(root / split / "000001.png")
        write(root / f"annotations/instances_{split}.json", json.dumps(content))


def write_hit_uav(root):
    names = ["Person", "Car", "Bicycle", "OtherVehicle", "DontCare"]
    for split in ("train", "val", "test"):
        write_image(root / f"JPEGImages/{split}.jpg", channels=1)
        objects = [(name, 10 * index, 4, 9, 20) for index, name in enumerate(names)]
        write(root / f"Annotations/{split}.xml", voc(objects, SIZE))
        write(root / f"ImageSets/Main/{split}.txt", split)


def write_m3svd(root):
    videos, content = [root / "videos" / name for name in ("first", "second")], coco(OBJECTS)
    content["categories"].append({"id": 3, "name": "doubtful"})
    for video in videos:
        write_image(video / "visible/000001.png")
        write_image(video / "infrared/000001.png", channels=1)
        write(video / "annotations/instances_default.json", json.dumps(content))
    merge_sets(videos, ["visible", "infrared"], root / "paired")
    merge_sets(videos, ["infrared"], root / "unpaired")


def test_pretraining_config_trains_on_the_documented_layout(tmp_path, monkeypatch, cli):
    write_coco(tmp_path / "coco")
    write_hit_uav(tmp_path / "hit_uav/normal_xml")
    write_m3svd(tmp_path / "m3svd")
    monkeypatch.setenv("DETECTRON2_DATASETS", str(tmp_path))
    for name in ("coco_road", "hit_uav", "m3svd"):  # they were registered at another root
        for split in read_manifest(name).splits:
            monkeypatch.delitem(DatasetCatalog.data, f"{name}_{split}")
        register_manifest(name, name)
    assert len(DatasetCatalog.get("m3svd_train")) == 2

    cli(
        *("train", "--config-file", "realtime/pretrain_nano.yaml", "MODEL.WEIGHTS", "scarf-nano"),
        *("SOLVER.MAX_ITER", 2, "INPUT.JITTER.SIZE", [64, 96], "INPUT.MIN_SIZE_TEST", 64),
        *("DATASETS.WEIGHTS", [1, 1, 1, 1], "OUTPUT_DIR", tmp_path / "run"),
    )
    trained = Checkpoint.read(tmp_path / "run/model_final.pth")
    assert trained.classes == Checkpoint.read("scarf-nano").classes
    assert trained.trainer["skipped_steps"] == 0


@pytest.mark.parametrize("side", [640, 481, 427, 333, 375])
def test_recover_side_from_rounded_yolo_rows(side):
    generator = np.random.default_rng(side)
    starts, extents = generator.uniform(1, side / 2, (2, 4)).round(2)
    centers = starts + extents / 2
    assert recover_side((centers / side).round(6), (extents / side).round(6)) == side
