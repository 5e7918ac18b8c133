"""Object-centered mosaics, camera simulation and camera degradation."""

import cv2
import numpy as np
import pytest
import torch

from helpers import tiny_config
from scarf_detr.data import build_mapper, load_records
from scarf_detr.data.degradation import DEGRADATIONS, degrade_one_camera
from scarf_detr.data.demo_scenes import draw_scene
from scarf_detr.data.mosaic import IGNORED, Labelled
from scarf_detr.data.object_mosaic import ObjectMosaic
from scarf_detr.data.simulation import CameraSimulator, estimate_foreground, simulate_thermal

CAMERAS = ("visible", "infrared")


def make_rectangle_sample(side):
    """One white square on black, at a random position."""
    image = np.zeros((150, 200, 3), np.uint8)
    x, y = np.random.randint(0, 150 - side, 2)
    image[y : y + side, x : x + side] = 255
    boxes = np.array([[x, y, x + side, y + side]], float)
    return Labelled({"visible": image}, boxes, np.array([0]))


def make_scene_pair():
    visible, infrared = draw_scene(np.random.default_rng(0))[:2]
    return {"visible": visible, "infrared": np.atleast_3d(infrared)}


@pytest.mark.parametrize("side", [10, 40, 140])
def test_object_mosaic_shows_the_object_within_its_size_range(side):
    mosaic = ObjectMosaic((96, 128), (0.3, 3), photometric=0, object_sizes=(20, 36))
    for seed in range(20):
        np.random.seed(seed)
        images, (box,), classes, *_ = mosaic.canvas([make_rectangle_sample(side)], 0)
        x, y, width, height = cv2.boundingRect((images["visible"][..., 0] > 150).astype(np.uint8))
        assert box == pytest.approx([x, y, x + width, y + height], abs=1.5)
        assert classes.tolist() == [0]
        assert 19 <= max(box[2:] - box[:2]) <= 37


def test_object_mosaic_ignores_objects_that_become_tiny():
    np.random.seed(0)
    boxes = np.array([[20, 20, 180, 140], [90, 70, 98, 78]], float)
    sample = Labelled({"visible": np.zeros((150, 200, 3), np.uint8)}, boxes, np.array([0, 0]))
    mosaic = ObjectMosaic((96, 128), (0.5, 0.5), object_sizes=(1, 500))
    assert mosaic.canvas([sample], 0).classes.tolist() == [0, IGNORED]


def test_estimate_foreground_finds_an_ellipse_of_another_color():
    image, expected = np.full((80, 80, 3), (30, 160, 60), np.uint8), np.zeros((80, 80), np.uint8)
    cv2.ellipse(expected, (40, 40), (12, 25), 0, 0, 360, 1, cv2.FILLED)
    image[expected > 0] = 200, 40, 40
    window, mask = estimate_foreground(image, np.array([28.0, 15, 53, 66]))
    actual = np.zeros((80, 80), bool)
    actual[window] = mask > 0.5
    assert (actual & (expected > 0)).sum() / (actual | (expected > 0)).sum() > 0.9


def test_simulate_thermal_makes_warm_objects_brighter_on_average():
    image, box = np.full((80, 80, 3), (30, 160, 60), np.uint8), np.array([[30.0, 15, 50, 65]])
    image[15:65, 30:50] = 160, 30, 60
    contrasts = {}
    for name, warm_boxes in [("warm", box), ("neutral", box[:0])]:
        np.random.seed(0)
        thermals = np.array([simulate_thermal(image, warm_boxes) for _ in range(60)], float)
        contrasts[name] = thermals[:, 25:55, 35:45].mean() - thermals[:, :, :20].mean()
    assert abs(contrasts["neutral"]) < 20
    assert contrasts["warm"] > 40


def test_simulator_produces_each_mode_at_its_ratio():
    simulator = CameraSimulator(
        modalities=CAMERAS, pair_ratio=0.2, infrared_ratio=0.3, night_ratio=0.5, warm_classes=[0]
    )
    np.random.seed(0)
    modes = [tuple(simulator(make_rectangle_sample(20)).images) for _ in range(300)]
    fractions = [modes.count(mode) / 300 for mode in (CAMERAS, ("infrared",), ("visible",))]
    assert fractions == pytest.approx([0.2, 0.3, 0.5], abs=0.07)


@pytest.mark.parametrize("cameras", [CAMERAS, ("infrared",)])
def test_simulator_leaves_real_infrared_samples_unchanged(cameras):
    simulator = CameraSimulator(modalities=CAMERAS, pair_ratio=1, infrared_ratio=0, night_ratio=1)
    images = {camera: make_scene_pair()[camera] for camera in cameras}
    sample = Labelled(images, np.empty((0, 4)), np.empty(0, int))
    assert simulator(sample) is sample


@pytest.mark.parametrize("degrade", DEGRADATIONS, ids=lambda function: function.__name__)
@pytest.mark.parametrize("camera", CAMERAS)
def test_degradation_changes_pixels_and_keeps_shape_dtype_and_input(degrade, camera):
    image = make_scene_pair()[camera]
    original = image.copy()
    np.random.seed(0)
    results = [degrade(image) for _ in range(5)]
    assert {(result.shape, result.dtype) for result in results} == {(image.shape, image.dtype)}
    assert np.abs(np.array(results, float) - image).mean() > 1
    assert np.array_equal(image, original)


def test_degrade_one_camera_keeps_the_other_camera_and_adds_no_color():
    pair = make_scene_pair()
    pair["infrared"] = pair["infrared"][..., :1].repeat(3, axis=2)
    degraded_cameras = set()
    for seed in range(20):
        np.random.seed(seed)
        result = degrade_one_camera(pair)
        (camera,) = [name for name in pair if result[name] is not pair[name]]
        degraded_cameras.add(camera)
        assert not np.ptp(result["infrared"], axis=2).any()
    assert degraded_cameras == set(CAMERAS)


def map_first_record(scenes, *overrides, dropout=False, is_train=True):
    cfg = tiny_config(*overrides, data=scenes)
    record = load_records(cfg.DATASETS.TRAIN[0])[0] | {"dropout": dropout}
    np.random.seed(0)
    return build_mapper(cfg, is_train)(record)["images"]


@pytest.mark.parametrize(
    ("options", "expected_count"), [({}, 1), ({"dropout": True}, 0), ({"is_train": False}, 0)]
)
def test_mapper_degrades_only_unsplit_training_pairs(scenes, options, expected_count):
    clean = map_first_record(scenes, **options)
    degraded = map_first_record(scenes, "INPUT.DEGRADATION.RATIO", 1, **options)
    assert sum(not torch.equal(clean[x], degraded[x]) for x in CAMERAS) == expected_count


def test_mapper_inverts_only_the_infrared_image(scenes):
    clean = map_first_record(scenes)
    inverted = map_first_record(scenes, "INPUT.INVERSION_RATIO", 1)
    assert torch.equal(inverted["visible"], clean["visible"])
    assert torch.equal(inverted["infrared"], 255 - clean["infrared"])
