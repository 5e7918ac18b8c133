"""From two bare cameras to an exported model, and what ``label`` leaves on the way."""

import json
import shlex
from pathlib import Path

import cv2
import numpy as np
import pytest

from runtime.rigs import MODEL, RELEASED, frames_in, pair, write_video
from runtime.worlds import corner_error, folders, through
from scarf_detr import Predictor
from scarf_detr.config import load_config
from scarf_detr.data import load_records
from scarf_detr.data.demo_scenes import draw_scene
from scarf_detr.engine import use_manifest
from scarf_detr.labelling import votes
from scarf_runtime.boxes import overlaps

TEACHER = RELEASED / "run/model_final.pth"
# It knows only its own four pairs, and labels others only if it is told to believe anything.
MODES, CLASSES = ("both", "visible", "infrared"), ("person", "car")
CREDULOUS = ["TEST.THRESHOLDS", [[mode, name, 0.03] for mode in MODES for name in CLASSES]]


def records_of(manifest):
    splits = use_manifest(load_config("base.yaml"), manifest)
    return {x["key"]: x for name in set(splits.values()) for x in load_records(name)}


def next_words(printed):
    return shlex.split(printed.splitlines()[-1].removeprefix("Next: scarf-detr "))


@pytest.mark.parametrize("knows_the_scenes", [False, pytest.param(True, marks=pytest.mark.slow)])
def test_each_steps_output_is_the_next_ones_input(knows_the_scenes, tmp_path, cli, monkeypatch):
    monkeypatch.chdir(tmp_path)
    weights, settings = TEACHER, [*CREDULOUS, "INPUT.PARTIAL_VIEWS", True]
    if knows_the_scenes:
        cli("demo", "--output", "demo")
        weights, settings = "demo/model_final.pth", []
    else:
        monkeypatch.setattr(votes, "SURE", 0.13)
    scenes = [draw_scene(np.random.default_rng(seed)) for seed in range(16)]
    truth, size = np.array([[1.1, 0.04, 8], [-0.04, 1.1, 14], [0, 0, 1]]), (72, 96)
    pairs = [
        (colour, 7000 + 4 * through(heat, truth, size).astype("u2")) for colour, heat, _ in scenes
    ]
    cameras = folders(Path(), [*pairs, pairs[0]])

    command = next_words(cli("align", *cameras, "--output", "rig.yaml"))
    assert corner_error("rig.yaml", "infrared", truth, size) < 0.005
    assert "17 with visible + infrared" in cli(*command)

    teacher = ["--weights", weights, "--calibration", "rig.yaml", "--output", "set"]
    printed = cli("label", *cameras, *teacher, *settings)
    assert "Labelled 16 frames" in printed
    assert "Passed over 1 nearly the same" in printed
    assert next_words(printed)[:3] == ["train", "--data", "set/data.yaml"]
    assert np.array_equal(cv2.imread("set/infrared/3.png", cv2.IMREAD_UNCHANGED), pairs[3][1])
    right = []
    for key, record in records_of("set/data.yaml").items():
        true = np.array([box for _, box in scenes[int(key)][2]], float)
        own = np.reshape([x["bbox"] for x in record["annotations"] if not x["iscrowd"]], (-1, 4))
        corners = (np.hstack([x[:, :2], x[:, :2] + x[:, 2:]]) for x in (own, true))
        right += list(overlaps(*corners).max(1) > 0.5)
    assert len(right) > 20
    assert np.mean(right) > 0.8 or not knows_the_scenes
    assert "No problems" in cli("check-data", "set/data.yaml")

    settings = ["SOLVER.MAX_ITER", 2, "SOLVER.IMS_PER_BATCH", 2, "DATALOADER.NUM_WORKERS", 0]
    printed = cli("train", "--weights", weights, "--data", "set/data.yaml", *settings)
    assert "infrared only, in its view" in printed
    cli(*next_words(printed))
    # The file has the calibration.
    cli(
        "predict",
        "--weights",
        "rig.onnx",
        *cameras,
        "--output",
        "last",
        "--backend",
        "onnxruntime",
        "--threshold",
        0,
    )
    (first, *_), found = (
        frames_in(Path("last")),
        Predictor("output/tuned/model_final.pth")(*pairs[0]),
    )
    assert first["detections"][0]["box"] == pytest.approx(
        found.pred_boxes.tensor[0].tolist(), abs=0.1
    )


def test_odd_names_and_a_lost_camera_make_a_whole_set_that_may_be_corrected(tmp_path, cli, refusal):
    for name, number, cameras in [
        ("a/b c", 0, pair()),
        ("A_b-c", 1, pair()),
        ("d", 0, ["visible"]),
    ]:
        for camera in cameras:
            (path := tmp_path / camera / f"{name}.png").parent.mkdir(parents=True, exist_ok=True)
            cv2.imwrite(path, pair(number)[camera])
    command = ["label", "--weights", MODEL, "--output", tmp_path / "set", "--classes", "Car"]
    command += ["--visible", tmp_path / "visible", "--infrared", tmp_path / "infrared"]
    cli(*command)
    records = records_of(tmp_path / "set/data.yaml")
    assert sorted(key.lower() for key in records) == ["a_b_c", "a_b_c_2", "d"]
    assert list(records["d"]["files"]) == ["visible"]
    labels = json.loads((file := tmp_path / "set/annotations/instances_default.json").read_text())
    assert [x["name"] for x in labels["categories"]] == ["car", "doubtful"]
    assert labels["info"]["description"].startswith("Model-labelled")
    assert cv2.imread(tmp_path / "set/images/default/d.jpg").shape == (120, 160, 3)
    for doubts in (0, 1):  # with none left, the manifest's rule for them is still no error
        boxes = [x | {"category_id": 1} for x in labels["annotations"]]
        boxes += [boxes[0] | {"category_id": 2, "bbox": [1, 2, 3, 4]}] * doubts
        file.write_text(json.dumps(labels | {"annotations": boxes}))
        records = records_of(tmp_path / "set/data.yaml").values()
        assert sum(x["iscrowd"] for own in records for x in own["annotations"]) == doubts
    assert "is not an empty folder" in refusal(*command)


def test_cameras_of_two_resolutions_need_no_rig_even_if_one_is_lost(tmp_path, cli):
    pairs = [(pair(n)["visible"], cv2.resize(pair(n)["infrared"], (40, 30))) for n in range(3)]
    cameras = folders(tmp_path, pairs)
    (tmp_path / "visible/1.png").unlink()
    cli(
        "label",
        "--weights",
        TEACHER,
        "--calibration",
        "none",
        *cameras,
        "--output",
        tmp_path / "set",
        *CREDULOUS,
    )
    assert "No " in cli("check-data", tmp_path / "set/data.yaml", "--output", tmp_path)
    sizes = {(x["height"], x["width"]) for x in records_of(tmp_path / "set/data.yaml").values()}
    assert sizes == {(120, 160)}


def test_a_video_is_labelled_and_a_stop_keeps_what_was_done(tmp_path, cli, monkeypatch):
    scene = cv2.cvtColor(draw_scene(np.random.default_rng(1))[0], cv2.COLOR_BGR2RGB)
    video = write_video(tmp_path / "a.mp4", (np.roll(scene, x, 1) for x in range(12)), 10)
    command = ["label", "--weights", TEACHER, "--calibration", "none", "--visible", video]
    monkeypatch.setattr(votes, "SURE", 0.13)
    assert "Labelled 3 frames" in cli(*command, "--output", tmp_path / "set", *CREDULOUS)
    assert sorted(records_of(tmp_path / "set/data.yaml")) == ["000000", "000005", "000010"]

    def interrupt(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr("scarf_detr.labelling.teacher.with_neighbours", interrupt)
    with pytest.raises(SystemExit, match="130"):
        cli(*command, "--output", tmp_path / "part", *CREDULOUS)
    assert list(records_of(tmp_path / "part/data.yaml")) == ["000000"]


def test_a_checkpoints_mirrored_and_smaller_look_is_what_it_finds_in_such_a_pair():
    images = dict(zip(pair(), draw_scene(np.random.default_rng(2)), strict=False))
    options = {"calibration": "none", "threshold": 0}
    predictor = Predictor(TEACHER, **options)
    (result,) = predictor.stream([images])
    found = predictor.backend.detect_modes(result.view, 2 / 3, is_mirrored=True, all_modes=True)
    smaller = Predictor(TEACHER, ["INPUT.MIN_SIZE_TEST", 64], **options)
    for mode, own in found.items():
        mirrored = {name: x[:, ::-1] for name, x in images.items() if mode in ("both", name)}
        assert own.scores[:3] == pytest.approx(smaller(**mirrored).scores[:3].numpy(), abs=0.005)
    assert list(found) == list(MODES)
