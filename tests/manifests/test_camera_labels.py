"""Separate labels for each camera, as in DroneVehicle and RGBT-Tiny."""

import json

import numpy as np
import pytest
import torch
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from helpers import sample, tiny_config, tiny_model
from scarf_detr import InputError
from scarf_detr.data import PairedDatasetMapper
from scarf_detr.data.camera_labels import merge_annotations
from scarf_detr.engine.datasets import fingerprint, load_training_set
from scarf_detr.evaluation import Benchmark, read_results
from scarf_detr.evaluation.comparison import summarise
from scarf_detr.evaluation.scored import About, Scored

from .builders import CLASSES, coco, data_set, objects_of, records_of, register, write, write_image

SIZE = (128, 256)
CARS = [(20, 10, 60, 20), (100, 20, 12, 30), (150, 60, 50, 24), (30, 80, 20, 20)]
LABELS = {
    "visible": [("car", *box) for box in CARS],
    "infrared": [("car", x + 15, *rest) for x, *rest in CARS] + [("person", 230, 90, 10, 24)],
}
KEYS = ["a", "b", "c", "d"]


def write_data_set(directory, **options):
    """Each camera's image is white in its own boxes, and black elsewhere."""
    split = {"labels": {camera: f"{camera}.json" for camera in LABELS}}
    manifest = data_set(directory, "none", {}, split, **options)
    for camera, items in LABELS.items():
        write(directory / f"{camera}.json", json.dumps(coco(dict.fromkeys(KEYS, items), SIZE)))
        pixels = np.zeros(SIZE, np.uint8)
        for _, x, y, width, height in items:
            pixels[y : y + height, x : x + width] = 255
        for key in KEYS:
            write_image(directory / f"{camera}/{key}.png", pixels=pixels)
    return manifest


@pytest.mark.parametrize("pair_labels", [None, "merged", "visible", "infrared"])
def test_pair_labels_selects_the_labels_of_a_pair(pair_labels, tmp_path):
    records = records_of(write_data_set(tmp_path, pair_labels=pair_labels))
    merged = LABELS["visible"] + LABELS["infrared"][-1:]
    assert objects_of(records)["a"] == LABELS.get(pair_labels, merged)


def test_invalid_pair_labels_is_rejected(tmp_path):
    with pytest.raises(InputError, match=r"pair_labels is 'rgb'\. Choose from: merged, visible"):
        register(write_data_set(tmp_path, pair_labels="rgb"))
    with pytest.raises(InputError, match="no split has labels for each camera"):
        register(data_set(tmp_path, pair_labels="visible"))


@pytest.mark.parametrize("seed", range(10))
def test_merge_counts_each_displaced_object_once(seed):
    generator = np.random.default_rng(seed)
    corners = 120 * np.array(np.divmod(generator.permutation(25)[:8], 5)).T
    boxes = np.hstack([corners, generator.uniform(6, [20, 70][seed % 2], (8, 2))])
    displaced = boxes + np.pad(generator.uniform(-20, 20, 2), (0, 2))

    def build_annotations(rows):
        return [{"bbox": row, "category_id": 0, "iscrowd": 0} for row in rows.tolist()]

    first, second = build_annotations(boxes[:6]), build_annotations(displaced[2:])
    assert merge_annotations(first, second) == first + second[-2:]


def test_merge_keeps_adjacent_objects_of_aligned_cameras():
    shared, left, right = (
        {"bbox": [x, 0, 10, 20], "category_id": 0, "iscrowd": 0} for x in (0, 50, 62)
    )
    assert merge_annotations([shared, left], [shared, right]) == [shared, left, right]


def compute_coco_ap(labels, results):
    ground_truth = COCO()
    ground_truth.dataset = labels | {"info": {}}
    for item in labels["annotations"]:
        item |= {"iscrowd": 0, "area": 1}
    ground_truth.createIndex()
    scorer = COCOeval(ground_truth, ground_truth.loadRes(results), "bbox")
    scorer.evaluate(), scorer.accumulate(), scorer.summarize()
    return 100 * scorer.stats[0]


@pytest.mark.parametrize("noise", [0, 3])
def test_each_camera_is_scored_on_its_labels(noise, tmp_path):
    benchmark = Benchmark(register(write_data_set(tmp_path, miss_rate=True)))
    generator, results, detections = np.random.default_rng(0), {}, {}
    for camera in LABELS:
        results[camera] = [
            item
            | {"score": generator.uniform(0.5, 1)}
            | {"bbox": list(item["bbox"] + generator.uniform(-noise, noise, 4))}
            for item in json.loads((tmp_path / f"{camera}.json").read_text())["annotations"]
        ]
        path = write(tmp_path / "results.json", json.dumps(results[camera]))
        detections[camera] = read_results(path, benchmark, camera)
    scores = benchmark.score(detections)
    benchmark.scored(About()).write(tmp_path / "scored.npz")
    stored = Scored.read(tmp_path / "scored.npz")
    summary = summarise(stored.truth, stored.settings, {"run": {0: stored.found}}, 2)["run"]

    assert list(scores) == ["visible", "infrared", "mix30", "mix50", "mix70"]
    for setting, metrics in scores.items():
        cameras = benchmark.settings()[setting]
        labels = coco({key: LABELS[x] for key, x in zip(KEYS, cameras, strict=True)}, SIZE)
        selected = [x for c in LABELS for x in results[c] if cameras[x["image_id"] - 1] == c]
        expected = compute_coco_ap(labels, selected) if noise else 100
        assert metrics["AP"] == pytest.approx(expected)
        assert summary[setting]["AP"]["mean"] == pytest.approx(expected)
        assert noise or (metrics["missed"], metrics["false_alarms"]) == (0, 0)


def assert_boxes_cover_white_regions(image, targets):
    for x0, y0, x1, y1 in targets["instances"].gt_boxes.tensor.round().int().tolist():
        assert (image[0, y0 + 2 : y1 - 2, x0 + 2 : x1 - 2] > 120).all()


@pytest.mark.parametrize(
    "settings",
    [
        ["INPUT.AUGMENTATION", "resize"],
        ["INPUT.AUGMENTATION", "mosaic", "INPUT.MOSAIC.MIXUP", 0.5],
        ["INPUT.AUGMENTATION", "mosaic", "INPUT.MOSAIC.OBJECT_SIZES", [20, 60]],
    ],
)
@pytest.mark.parametrize("dropout", ["pseudo", "vanilla"])
def test_camera_alone_trains_on_its_labels(dropout, settings, tmp_path):
    records = records_of(write_data_set(tmp_path))
    settings = [*settings, "INPUT.MOSAIC.PHOTOMETRIC", 0, "INPUT.JITTER.SIZE", list(SIZE)]
    mapper = PairedDatasetMapper(tiny_config(*settings, "INPUT.MODALITY_DROPOUT.MODE", dropout))
    object_count = 0
    for seed in range(6):
        np.random.seed(seed)
        mapped = mapper(records[0] | {"dropout": True, "companions": records * 2, "progress": 0})
        for camera, image in mapped["images"].items():
            targets = mapped["camera_targets"][camera] if dropout == "pseudo" else mapped
            assert_boxes_cover_white_regions(image, targets)
            object_count += len(targets["instances"])
    assert object_count >= 12


def test_split_pair_passes_each_cameras_targets_to_the_detector(monkeypatch):
    model = tiny_model().train()
    monkeypatch.setattr(model.detector, "losses", lambda features, padding, targets: targets)
    camera_targets = {"visible": sample(1, objects=1), "infrared": sample(2, objects=3)}
    with torch.no_grad():
        assert model([sample(camera_targets=camera_targets)]).counts == [2]
        targets = model([sample(split=True, camera_targets=camera_targets)])
    assert targets.counts == [3, 1]  # samples are sorted by the modality that they lack


def test_additional_training_set_remaps_camera_classes(tmp_path):
    cfg = tiny_config()
    first = register(data_set(tmp_path / "first"))
    second = register(write_data_set(tmp_path / "second", classes=CLASSES[::-1]))
    cfg.DATASETS.TRAIN = (first, second)
    record = load_training_set(cfg)[0][-1]
    annotations = record["camera_labels"]["infrared"]["annotations"]
    assert [CLASSES[x["category_id"]] for x in annotations] == [x[0] for x in LABELS["infrared"]]
    before = fingerprint([record], CLASSES)
    annotations[0]["bbox"][0] += 1
    assert fingerprint([record], CLASSES) != before
