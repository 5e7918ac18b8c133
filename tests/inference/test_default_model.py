"""The bundled scarf-nano: its two files, and the commands that use it by default."""

import json
import subprocess
import sys

import cv2
import numpy as np
import pytest

import scarf_detr
import scarf_runtime
from scarf_detr.checkpoint.shipped import ZOO_DIR
from scarf_detr.data.demo_scenes import draw_scene
from scarf_runtime.zoo import DEFAULT_EXPORT_PATH

OPTIONS = {"threshold": 0, "warm_up": False}
COMPARED_COUNT = 10


@pytest.fixture(scope="module")
def exported_predictor():
    return scarf_runtime.Predictor(backend="onnxruntime", **OPTIONS)


def make_pair(width, height):
    images = draw_scene(np.random.default_rng(0))[:2]
    resized = [cv2.resize(image, (width, height)) for image in images]
    return dict(zip(("visible", "infrared"), resized, strict=True))


def test_bundled_export_equals_bundled_weights(exported_predictor):
    checkpoint_predictor = scarf_detr.Predictor(overrides=["MODEL.DEVICE", "cpu"], **OPTIONS)
    pair = make_pair(416, 320)
    for cameras in (["visible", "infrared"], ["visible"], ["infrared"]):
        images = {camera: pair[camera] for camera in cameras}
        expected, actual = checkpoint_predictor(**images), exported_predictor(**images)
        best = slice(COMPARED_COUNT)
        np.testing.assert_allclose(actual.scores[best], expected.scores[best], atol=1e-4)
        np.testing.assert_allclose(actual.boxes[best], expected.pred_boxes.tensor[best], atol=0.1)
        assert actual.classes[best].tolist() == expected.pred_classes[best].tolist()
    assert exported_predictor.classes == checkpoint_predictor.classes
    thresholds = exported_predictor.backend.thresholds.rows
    assert thresholds == checkpoint_predictor.backend.thresholds.rows
    assert len(thresholds) == 3 * len(exported_predictor.classes)


def test_bundled_files_take_at_most_15_mb():
    paths = [DEFAULT_EXPORT_PATH, ZOO_DIR / "scarf-nano.safetensors"]
    assert sum(path.stat().st_size for path in paths) <= 15e6


@pytest.mark.parametrize(("width", "height"), [(416, 234), (180, 320)])
def test_letterbox_equals_padding_by_hand(exported_predictor, width, height, caplog):
    pair = make_pair(width, height)
    border = (0, 320 - height, 0, 416 - width, cv2.BORDER_CONSTANT, None, (114, 114, 114))
    padded = {camera: cv2.copyMakeBorder(image, *border) for camera, image in pair.items()}
    actual, expected = exported_predictor(**pair), exported_predictor(**padded)
    expected_box = np.minimum(expected.boxes[0], [width, height] * 2)
    np.testing.assert_allclose(actual.boxes[0], expected_box, atol=0.01)
    assert actual.scores[0] == pytest.approx(expected.scores[0])
    assert (actual.boxes <= [width, height] * 2).all()
    assert not caplog.messages


def test_predict_command_needs_no_weights_and_imports_no_torch(tmp_path):
    cv2.imwrite(str(tmp_path / "a.png"), make_pair(160, 120)["infrared"])
    script = (
        "import sys, scarf_detr_command; scarf_detr_command.main(sys.argv[1:]); "
        "assert 'torch' not in sys.modules"
    )
    arguments = ["predict", "--infrared", "a.png", "--output", "out", "--backend", "onnxruntime"]
    subprocess.run([sys.executable, "-c", script, *arguments], cwd=tmp_path, check=True)
    detections = json.loads((tmp_path / "out/detections.json").read_text())
    assert detections["classes"] == ["person", "bicycle", "car", "motorcycle", "bus", "truck"]
    assert detections["frames"][0]["modalities"] == ["infrared"]


def test_predict_command_applies_model_overrides_to_the_checkpoint(tmp_path, cli):
    cv2.imwrite(str(tmp_path / "a.png"), make_pair(160, 120)["visible"])
    arguments = ["--visible", tmp_path / "a.png", "--jsonl", "--threshold", 0]
    output = cli("predict", *arguments, "TEST.DETECTIONS_PER_IMAGE", 1)
    assert len(json.loads(output)["detections"]) == 1
