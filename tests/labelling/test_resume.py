"""What `label` keeps when it is killed, and the calibrations that it takes."""

import json
import shutil

import cv2
import numpy as np
import pytest

from runtime.rigs import MODEL, RELEASED, pair, speed_up_commands
from runtime.worlds import folders
from scarf_detr.config import load_config
from scarf_detr.data import load_records
from scarf_detr.data.reading import read_record
from scarf_detr.engine import use_manifest
from scarf_detr.labelling import Teacher
from scarf_runtime import Predictor

LABEL = ["label", "--weights", MODEL, "--backend", "onnxruntime"]
LABELS_FILE = "annotations/instances_default.json"


@pytest.fixture(autouse=True)
def _speed_up_commands(monkeypatch):
    speed_up_commands(monkeypatch)


def read_visible_files(directory):
    paths = (path for path in directory.rglob("[!.]*") if path.is_file())
    return {str(path.relative_to(directory)): path.read_bytes() for path in paths}


def test_killed_run_resumes_to_same_set(tmp_path, cli, refusal, monkeypatch):
    command = [*LABEL, "--visible", RELEASED / "visible", "--infrared", RELEASED / "infrared"]
    label_moment, keys = Teacher.__call__, []

    def copy_directory_and_label(self, moment):
        """`kill -9` leaves the directory as it is at that instant."""
        keys.append(moment.view.frame.key)
        if keys == ["0", "1", "2"]:
            shutil.copytree(tmp_path / "whole", tmp_path / "killed")
        return label_moment(self, moment)

    monkeypatch.setattr(Teacher, "__call__", copy_directory_and_label)
    cli(*command, "--output", tmp_path / "whole")
    killed = tmp_path / "killed"
    assert json.loads((killed / LABELS_FILE).read_text())["annotations"]
    with (killed / ".labelled-frames.jsonl").open("a") as journal:
        journal.write('\n{"source_key": "2", "ke')  # a record that was written in part

    assert "differs from this one in its classes" in refusal(
        *command, "--classes", "car", "--output", killed
    )
    edited = shutil.copytree(killed, tmp_path / "edited")
    (edited / LABELS_FILE).write_text("{}")
    assert "was edited" in refusal(*command, "--output", edited)
    keys.clear()
    assert "Labelled 4 frames" in cli(*command, "--output", killed)
    assert keys == ["2", "3"]
    assert read_visible_files(killed) == read_visible_files(tmp_path / "whole")


def test_calibration_of_other_aspect_ratio_is_named(tmp_path, refusal):
    cameras = folders(tmp_path, [[image[:40] for image in pair().values()]])
    message = refusal(*LABEL, *cameras, "--output", tmp_path / "set").splitlines()[-1]
    assert "is 160x40, but the calibration is for a visible camera of 160x120" in message


@pytest.mark.parametrize("scale", [1, 2])
def test_set_trains_on_images_that_teacher_saw(scale, tmp_path, cli):
    """The raw visible images are upside down with extra rows, and may be larger than calibrated."""
    rig = Predictor(MODEL, backend="onnxruntime").rig
    rig = rig.with_camera("visible", size=(130, 160), crop=(0, 10, 160, 120), flip="both")
    (calibration := tmp_path / "rig.yaml").write_text(json.dumps(rig.to_dict()))
    visible = cv2.resize(pair()["visible"], None, fx=scale, fy=scale)
    raw = np.vstack([visible[: 10 * scale], visible[::-1, ::-1]])
    cameras = folders(tmp_path, [(raw, pair()["infrared"])])
    cli(*LABEL, *cameras, "--calibration", calibration, "--output", tmp_path / "set")

    splits = use_manifest(load_config("base.yaml"), tmp_path / "set/data.yaml")
    (record,) = load_records(splits["train"])
    images = read_record(record, record["files"])
    assert np.abs(images["visible"][..., ::-1] - visible.astype(int)).mean() < 4
    expected = Predictor(MODEL, backend="onnxruntime")(visible, pair()["infrared"])
    assert np.array_equal(images["infrared"], expected.view.images["infrared"])
    corners = np.array([item["bbox"][:2] for item in record["annotations"]])
    assert np.abs(corners - expected.boxes[0, :2]).max(1).min() < 3 * scale
