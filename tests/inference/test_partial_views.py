"""A camera that sees a part of the picture, from the manifest to an exported file."""

import json

import cv2
import numpy as np
import onnxruntime
import pytest
import torch

from helpers import assert_same_detections, tiny_config
from runtime.rigs import RELEASED
from scarf_detr import Predictor
from scarf_detr.checkpoint import Checkpoint, load_model
from scarf_detr.data import build_train_loader, load_records
from scarf_detr.data.demo_scenes import draw_scene
from scarf_detr.engine import use_manifest
from scarf_detr.evaluation import Benchmark
from scarf_detr.export import export_onnx
from scarf_runtime.engines import BACKENDS

RIG = "boxes_in: visible\nhomography: {infrared_to_visible: [[1, 0, 64], [0, 1, 0], [0, 0, 1]]}\n"


@pytest.fixture
def half_seen(tmp_path):
    """A white thermal image covers the right half. An object lies on each side, and a crowd too."""
    for camera, width in [("visible", 128), ("infrared", 64)]:
        (tmp_path / camera).mkdir()
        cv2.imwrite(tmp_path / camera / "a.png", np.full((96, width), 255, "u1"))
    boxes = [([10, 10, 30, 40], 0), ([80, 10, 30, 40], 0), ([40, 40, 50, 50], 1)]
    labels = {
        "images": [{"id": 1, "file_name": "a.png", "height": 96, "width": 128}],
        "categories": [{"id": 1, "name": "person"}],
        "annotations": [
            {"image_id": 1, "category_id": 1, "bbox": box, "iscrowd": crowd} for box, crowd in boxes
        ],
    }
    (tmp_path / "a.json").write_text(json.dumps(labels))
    split = "splits: {train: {visible: visible, infrared: infrared, labels: a.json}}\n"
    (tmp_path / "half.yaml").write_text(split + RIG)
    return tmp_path / "half.yaml"


@pytest.mark.parametrize("augmentation", ["detr", "jitter", "mosaic"])
def test_coverage_follows_the_pixels_through_every_augmentation(augmentation, half_seen):
    settings = ["INPUT.AUGMENTATION", augmentation, "INPUT.JITTER.SIZE", (96, 128)]
    settings += ["INPUT.MOSAIC.PHOTOMETRIC", 0, "INPUT.MOSAIC.MIXUP", 0.3]
    cfg = tiny_config(*settings, data=half_seen)
    batches = build_train_loader(cfg, load_records(cfg.DATASETS.TRAIN[0]), range(6))
    samples = [sample for batch in batches for sample in batch]
    for sample in samples:
        heat = torch.nn.functional.adaptive_avg_pool2d(sample["images"]["infrared"].float(), 64)[0]
        coverage = sample["coverage"]["infrared"]
        assert list(sample["coverage"]) == ["infrared"]
        assert coverage[heat < 5].sum() <= 0.02 * (heat < 5).sum()
        assert (1 - coverage[heat > 250]).sum() <= 0.02 * (heat > 250).sum()
        assert (sample["instances"].gt_classes == 0).all()
    assert sum(len(sample["ignored"]) for sample in samples) > 6


def test_a_camera_is_also_scored_on_what_lies_in_its_view(half_seen):
    benchmark = Benchmark(use_manifest(tiny_config(), half_seen)["train"])
    found = {benchmark.image_ids[0]: np.array([[80, 10, 30, 40, 0.9, 0]])}
    scores = benchmark.score(dict.fromkeys(["both", "visible", "infrared"], found))
    assert list(scores)[6:] == ["infrared in view"]
    assert (scores["infrared"]["AR"], scores["infrared in view"]["AR"]) == (50, 100)


def test_a_stored_file_keeps_its_behaviour_unless_asked():
    stored = RELEASED / "run/model_final.pth"
    assert not load_model(stored)[1].INPUT.PARTIAL_VIEWS
    assert load_model(stored, ["INPUT.PARTIAL_VIEWS", True])[1].INPUT.PARTIAL_VIEWS
    Checkpoint.read(stored).use_as_trained(cfg := tiny_config())
    assert not cfg.INPUT.PARTIAL_VIEWS


def test_an_export_has_the_rigs_coverage_and_takes_that_of_no_data(tmp_path):
    weights, exported = RELEASED / "run/model_final.pth", tmp_path / "a.onnx"
    shift = [[1, 0, 40], [0, 1, 0], [0, 0, 1]]
    rig = ["INPUT.RIG.SIZES", [[96, 128]] * 2, "INPUT.RIG.HOMOGRAPHY", shift]
    settings = [*rig, "INPUT.PARTIAL_VIEWS", True]
    export_onnx(*load_model(weights, settings), (96, 128), exported)
    colour, heat, _ = draw_scene(np.random.default_rng(0))
    holed = np.where(np.arange(96)[:, None] < 50, 7000 + heat * 3.9, np.nan)
    pairs = [colour, colour], [heat, holed]

    expected = Predictor(weights, settings)(*pairs)
    for black, filled in zip(Predictor(weights, rig)(*pairs), expected, strict=True):
        assert (black.scores[:3] - filled.scores[:3]).abs().max() > 0.01
    for backend in BACKENDS:
        found = Predictor(exported, backend=backend, warm_up=False)(*pairs)
        for ours, theirs in zip(found, expected, strict=True):
            assert_same_detections(ours, theirs, 2e-4)
    bare = {"visible": colour[None, ..., ::-1], "infrared": heat[None, ..., None].repeat(3, 3)}
    (scores,) = onnxruntime.InferenceSession(exported).run(["scores"], bare)
    assert scores[0] == pytest.approx(expected[0].scores.numpy(), abs=2e-4)
