"""Thresholds that are chosen on val, and tuning a trained model."""

import json
import re
import shutil

import numpy as np
import pytest
import yaml

from manifests.builders import write
from runtime.rigs import RELEASED, frames_in, pair, predict
from scarf_detr import InputError, Predictor
from scarf_detr.checkpoint import Checkpoint, load_model
from scarf_detr.engine import tuning_config
from scarf_detr.engine.schedule import set_schedule
from scarf_detr.evaluation.coco import AveragePrecision
from scarf_detr.evaluation.matching import Truth
from scarf_detr.evaluation.thresholds import threshold_scores

START = RELEASED / "run/model_final.pth"


def advice(*classes):
    """Each class is (objects, the score of the box on each, that of as many false ones)."""
    objects, found = [], []
    for label, (count, true, false) in enumerate(classes):
        for x in 20 * np.arange(count):
            objects.append([x, 0, 10, 10, 0, label, 100])
            found += [[x, 0, 10, 10, true, label], [x, 50, 10, 10, false, label]]
    truth = Truth([np.array(objects, float)], np.array([0]), "abc"[: len(classes)])
    return threshold_scores(AveragePrecision(truth, {"both": [np.array(found)]})(["both"]))


def test_a_threshold_lies_midway_between_the_true_and_the_false():
    scores = advice((40, 0.905, 0.695), (30, 0.505, 0.295), (5, 0.995, 0.005))
    assert (scores["threshold-a"], scores["threshold-b"]) == (0.8, 0.4)
    # Together, 0.3 to 0.5 finds all 75 with 40 false: an F1 of 150 / 190. Above 0.7 it is 90 / 120.
    assert (scores["threshold-c"], scores["best_F1"]) == (0.4, pytest.approx(15000 / 190))
    assert np.isnan(advice((9, 0.9, 0.1))["threshold-a"])


def test_threshold_without_true_positives_keeps_as_many_detections_as_objects():
    ground_truth = Truth([np.array([[0, 0, 9, 9, 0, 0, 81.0]] * 2)], np.array([0]), "a")
    detections = np.array([[50, 50, 9, 9, score, 0] for score in (0.255, 0.155, 0.055)])
    setting = AveragePrecision(ground_truth, {"both": [detections]})(["both"])
    assert threshold_scores(setting, always_choose=True)["threshold-a"] == 0.15


def test_thresholds_apply_by_class_and_mode_unless_one_is_given(tmp_path, cli):
    rows = [["both", "person", 1], ["both", "car", 0], ["infrared", "car", 1]]
    predictor = Predictor(START, ["TEST.THRESHOLDS", rows], threshold="auto")
    person, car = map(predictor.classes.index, ("person", "car"))
    everything = predictor(**pair(), threshold=0)
    assert len(predictor(**pair())) == (everything.pred_classes == car).sum() > 0
    alone = predictor(infrared=pair()["infrared"])
    assert (alone.pred_classes.unique().tolist(), alone.scores.min() >= 0.3) == ([person], True)
    (tracked,) = predictor.stream([pair()], track=True)
    assert set(tracked.names) == {"car"}
    for rows, message in [([["both", "dog", 1]], "A class in"), ([["day", "car", 1]], "A mode in")]:
        with pytest.raises(InputError, match=message):
            Predictor(START, ["TEST.THRESHOLDS", rows])

    cli(
        "export",
        "--weights",
        START,
        "--output",
        tmp_path / "a.onnx",
        "TEST.THRESHOLDS",
        [["both", "person", 1]],
    )
    cameras = {camera: RELEASED / camera / "0.png" for camera in pair()}
    for flags, names in [([], {"car"}), (["--threshold", 0.3], {"car", "person"})]:
        flags += ["--force", "--backend", "onnxruntime"]
        cli(*predict(tmp_path / "out", *flags, weights=tmp_path / "a.onnx", **cameras))
        assert {x["class"] for x in frames_in(tmp_path / "out")[0]["detections"]} == names


def test_tuning_suits_the_sets_size_and_lowers_the_rate_only_once(tmp_path):
    first, stored = tuning_config(START), load_model(START)[1]
    assert first.SOLVER.BASE_LR == stored.SOLVER.BASE_LR / 4
    assert (first.DATASETS.TRAIN, first.INPUT.PARTIAL_VIEWS) == ((), True)
    Checkpoint({}, first.dump(), ["a"]).write(tmp_path / "a.pth")
    assert tuning_config(tmp_path / "a.pth").SOLVER.BASE_LR == first.SOLVER.BASE_LR
    for pairs, steps in [(30, 200), (3000, 4500)]:
        solver = tuning_config(START, ["SOLVER.IMS_PER_BATCH", 4]).SOLVER
        set_schedule(solver, pairs)
        assert steps == solver.MAX_ITER


@pytest.mark.parametrize(("rate", "has_test"), [(0, False), (0.5, True)])
def test_tuning_stores_thresholds_and_owns_up_to_harm(rate, has_test, scenes, tmp_path, cli):
    manifest = shutil.copytree(scenes.parent, tmp_path / "set") / "data.yaml"
    text = manifest.read_text()
    manifest.write_text(
        text + text.splitlines()[-1].replace("  test:", "  val:")
        if has_test
        else text.replace("  test:", "  val:")
    )
    command = [
        "train",
        "--weights",
        START,
        "--data",
        manifest,
        "--resume",
        "OUTPUT_DIR",
        tmp_path / "run",
    ]
    command += ["SOLVER.MAX_ITER", 3, "SOLVER.IMS_PER_BATCH", 2, "SOLVER.BASE_LR", rate]
    command += ["MODEL.FREEZE", ["backbone"], "DATALOADER.NUM_WORKERS", 0]
    printed = cli(*command)
    better_model = START if rate else tmp_path / "run/model_final.pth"
    next_step = f"Next: scarf-detr export --weights {better_model} --output rig.onnx"
    assert printed.splitlines()[-1] == next_step
    before, after = map(
        float, re.search(r"gain \|\n.*\n\| both +\| +(\S+) \| +(\S+)", printed).groups()
    )
    folders = [tmp_path / "run/before", tmp_path / "run" / ("after" * has_test)]
    scores = [json.loads((x / "modality_benchmark.json").read_text()) for x in folders]
    assert [before, after] == pytest.approx([x["both"]["AP"] for x in scores], abs=0.051)
    if rate:
        assert after < before
        assert re.search(f"tuning made it worse.* Keep {re.escape(str(START))}", printed)
        assert cli(*command).splitlines()[-1] == next_step
        return
    assert (before, "no more than chance" in printed) == (after, True)
    assert printed.count("val, 5 images") == 2  # before and after, and no more
    for name in ("model_final.pth", "model_best.pth"):
        rows = load_model(tmp_path / "run" / name)[1].TEST.THRESHOLDS
        assert len(rows) == 6
        assert [x[2] for x in rows] == [scores[1][mode][f"threshold-{x}"] for mode, x, _ in rows]
    assert scores[1]["both"]["F1"] >= scores[1]["both"]["best_F1"] - 1
    assert "val, 5 images" not in cli(*command)


@pytest.mark.parametrize("has_val", [True, False])
def test_tuning_without_enough_val_images_replaces_stale_thresholds(has_val, scenes, tmp_path, cli):
    directory = shutil.copytree(scenes.parent, tmp_path / "set")
    labels = json.loads((directory / "test.json").read_text())
    labels["info"] = {"description": "Model-labelled by Scarf-DETR, with road-r50."}
    write(directory / "test.json", json.dumps(labels))
    content = yaml.safe_load((directory / "data.yaml").read_text())
    val = content["splits"].pop("test") | {"only": ["test0000"]}
    content["splits"] |= {"val": val} if has_val else {}
    manifest = write(directory / "data.yaml", yaml.safe_dump(content))
    stale = [[mode, name, 1.0] for mode in ("both", *pair()) for name in ("person", "car")]
    command = ["train", "--weights", START, "--data", manifest, "OUTPUT_DIR", tmp_path / "run"]
    command += ["SOLVER.MAX_ITER", 1, "SOLVER.IMS_PER_BATCH", 2, "DATALOADER.NUM_WORKERS", 0]
    printed = cli(*command, "TEST.THRESHOLDS", stale)

    assert ("Too few images to tell" in printed) == has_val
    assert ("Val is model-labelled" in printed) == has_val
    assert not re.search(r"made it|\([+-]\d", printed)
    predictor = Predictor(tmp_path / "run/model_final.pth", threshold="auto")
    for cameras in (["visible"], ["infrared"], ["visible", "infrared"]):
        frames = ({x: directory / f"test/{x}/test000{n}.png" for x in cameras} for n in range(5))
        assert any(len(predictor(**images)) for images in frames)
    assert not list(tmp_path.glob("run/model_0*.pth"))


def test_thresholds_stay_with_a_camera_that_is_renamed():
    rows = tuning_config("road-r50", ["INPUT.MODALITIES", ["rgb", "depth"]]).TEST.THRESHOLDS
    assert [mode for mode, name, _ in rows if name == "car"] == ["both", "rgb", "depth"]


def test_what_cannot_be_tuned_is_refused(refusal):
    assert "Give --data to fine-tune" in refusal("train")
    assert "Give the checkpoint" in refusal("train", "--weights", RELEASED / "model.onnx")
