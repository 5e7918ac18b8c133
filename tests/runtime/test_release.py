"""What 0.2.1 wrote gives the boxes that 0.2.1 gave. That release made every file in the folder."""

import json
import shutil

import cv2
import onnx
import pytest
from detectron2.config import get_cfg

from scarf_detr import add_scarf_config
from scarf_runtime import InputError, Predictor
from scarf_runtime.onnx_backend import OnnxBackend

from .rigs import MODEL, RELEASED, frames_in, predict

BOXES = json.loads((RELEASED / "boxes.json").read_text())


@pytest.mark.parametrize("case", BOXES)
def test_checkpoints_exports_and_calibrations(case, tmp_path, cli):
    weights, calibration, *cameras = case.split()
    flags = [] if calibration == "-" else ["--calibration", RELEASED / calibration]
    images = {camera: RELEASED / camera / "0.png" for camera in cameras}
    cli(*predict(tmp_path, "--threshold", 0, *flags, weights=RELEASED / weights, **images))
    (frame,) = frames_in(tmp_path)
    slack = 1 if cv2.__version__.startswith("4.") else 3  # OpenCV 5 warps with finer fractions
    for found, (name, score, *box) in zip(frame["detections"][:2], BOXES[case], strict=True):
        assert (found["class"], found["score"]) == (name, pytest.approx(score, abs=5e-4 * slack))
        assert found["box"] == pytest.approx(box, abs=0.03 * slack)


def test_a_run_goes_on_from_its_config_and_manifest_to_the_same_scores(tmp_path, cli, monkeypatch):
    monkeypatch.chdir(shutil.copytree(RELEASED, tmp_path / "set"))
    (tmp_path / "set/run/model_final.pth").unlink()
    (tmp_path / "set/run/modality_benchmark.json").unlink()
    command = ["train", "--config-file", "run/config.yaml", "--data", "data.yaml", "--resume"]
    assert "from step 298" in cli(*command)
    ours, theirs = (
        json.loads((x / "run/modality_benchmark.json").read_text())
        for x in (tmp_path / "set", RELEASED)
    )
    assert ours["both"]["AP50"] == pytest.approx(theirs["both"]["AP50"])

    add_scarf_config(cfg := get_cfg())
    cfg.merge_from_file("run/config.yaml")
    assert cfg.INPUT.RIG.RANGES == [[], [7000, 8000]]


def with_metadata(path, change):
    model = onnx.load(MODEL)
    entries = change({entry.key: entry.value for entry in model.metadata_props})
    onnx.helper.set_model_props(model, entries)
    onnx.save(model, path)
    return path


@pytest.mark.parametrize(("name", "step"), [("DDQ", "drop_zeros"), ("CoDINO", "soft_nms")])
def test_an_old_export_keeps_its_detectors_last_step(name, step, tmp_path):
    def rename(entries):
        return entries | {"config": entries["config"].replace("AlignDETR", name)}

    assert OnnxBackend(with_metadata(tmp_path / "a.onnx", rename)).about.finish == step


def test_todays_metadata_holds_the_same_and_a_later_version_is_refused(tmp_path):
    about = OnnxBackend(MODEL).about
    path = with_metadata(tmp_path / "a.onnx", lambda _: about.to_metadata())
    assert OnnxBackend(path).about == about
    own = json.loads(about.to_metadata()["scarf_detr"])
    for version, lacking in [(2, ["stretches", "mode"]), (1, ["thresholds"])]:
        own = {key: x for key, x in own.items() if key not in lacking} | {"format_version": version}
        with_metadata(path, lambda entries, own=own: entries | {"scarf_detr": json.dumps(own)})
        assert OnnxBackend(path).about == about
    with_metadata(path, lambda entries: entries | {"scarf_detr": '{"format_version": 5}'})
    with pytest.raises(InputError, match="format version 5"):
        Predictor(path)
