"""Which runs resume, and what a run that is stopped or runs out of disk space leaves."""

import errno
import os
import shutil
import signal
from unittest.mock import Mock

import pytest
from detectron2.config import CfgNode

from helpers import tiny_config, train_command
from manifests.builders import data_set, register, write, yolo
from runtime.rigs import RELEASED
from scarf_detr import InputError
from scarf_detr.checkpoint import Checkpoint, RunFolder, load_model
from scarf_detr.config import set_classes
from scarf_detr.data import load_records
from scarf_detr.engine import Trainer, tuning_config, use_manifest
from scarf_detr.engine.datasets import fingerprint
from scarf_detr.engine.initial_weights import STATE_KEY, check_initial_weights, identify_weights
from scarf_detr.engine.resume import continue_from, recipe_hash


def test_resume_rejects_other_weights_and_changed_plugin_keys(scenes, trained, tmp_path):
    def build_trainer(weights, matches=3):
        settings = ["SOLVER.MAX_ITER", 1, "MODEL.WEIGHTS", str(weights)]
        cfg = tiny_config(*settings, data=scenes, output=tmp_path / "run")
        cfg.DATASETS.TEST, cfg.GENEROUS = (), CfgNode({"MATCHES": matches})
        return Trainer(cfg, resume=True)

    initial = shutil.copy(trained / "model_final.pth", tmp_path / "initial.pth")
    build_trainer(initial).train()
    with pytest.raises(InputError, match=r"GENEROUS\.MATCHES was 3 and is 2"):
        build_trainer(initial, matches=2)
    assert build_trainer(shutil.copy(initial, tmp_path / "renamed.pth")).start_iter == 1
    shutil.copy(tmp_path / "run/model_final.pth", initial)  # the same path and shapes
    with pytest.raises(InputError, match=f"started from other weights than {initial}"):
        build_trainer(initial)


@pytest.mark.parametrize(
    ("initial", "resumed", "is_accepted", "is_accepted_in_legacy_run"),
    [
        ("a.pth", "a.pth", True, True),
        ("a.pth", "b.pth", False, False),
        ("a.pth", "deleted.pth", True, True),
        ("a.pth", "run/model_final.pth", True, True),
        ("a.pth", "road-r50", False, False),
        ("road-r50", "road-r50", True, True),
        ("owner/first", "owner/second", False, False),
        ("", "road-r50", False, True),  # a shipped config may have gained weights since
    ],
)
def test_check_initial_weights(
    initial, resumed, is_accepted, is_accepted_in_legacy_run, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    for name in ("a.pth", "b.pth", "run/model_final.pth"):
        write(tmp_path / name, name)
    config = f"MODEL: {{WEIGHTS: '{initial}'}}"
    states = [
        ({STATE_KEY: identify_weights(initial)}, is_accepted),
        ({}, is_accepted_in_legacy_run),
    ]
    for state, is_expected_to_pass in states:
        arguments = resumed, tmp_path / "run/model_final.pth", Checkpoint({}, config, trainer=state)
        if is_expected_to_pass:
            check_initial_weights(*arguments)
        else:
            with pytest.raises(InputError, match="started from other weights"):
                check_initial_weights(*arguments)


def test_bundled_weights_are_identified_by_name_so_that_they_may_be_retrained():
    assert identify_weights("road-r50") == "road-r50"


def test_legacy_run_with_labels_for_each_camera_resumes(tmp_path):
    boxes = [("car", 4, 2, 10, 20), ("car", 19, 2, 10, 20)]
    merged = load_records(register(data_set(tmp_path, "yolo", {"a": boxes})))
    split = {"labels": {"visible": "labels", "infrared": "thermal"}}
    write(tmp_path / "thermal/a.txt", yolo(boxes[1:]))
    records = load_records(register(data_set(tmp_path, "yolo", {"a": boxes[:1]}, split)))
    set_classes(cfg := tiny_config(), classes := ["person", "car"])
    checkpoint = Checkpoint({}, cfg.dump(), trainer={"data": fingerprint(merged, classes)})
    assert fingerprint(records, classes) != checkpoint.trainer["data"]
    continue_from(tmp_path / "a.pth", checkpoint, cfg, fingerprint(records, classes), records)
    assert str(tmp_path / "a.pth") == cfg.MODEL.WEIGHTS


def test_recipe_hash_depends_on_sampling_but_not_on_seed():
    overrides = [["SEED", 1], ["SEED", 2], ["DATASETS.CLASS_BALANCE", 0.5]]
    first, second, balanced = (recipe_hash(tiny_config(*x), "data") for x in overrides)
    assert first == second != balanced


def test_signal_during_final_scoring_leaves_no_final_model(scenes, tmp_path, caplog):
    class InterruptedTrainer(Trainer):
        @classmethod
        def test(cls, *args, **kwargs):
            super().test(*args, **kwargs)
            signal.raise_signal(signal.SIGTERM)

    settings = ["SOLVER.MAX_ITER", 1, "SOLVER.IMS_PER_BATCH", 2, "DATALOADER.NUM_WORKERS", 0]
    settings += ["SOLVER.TUNING", False, "OUTPUT_DIR", str(tmp_path)]
    use_manifest(cfg := tuning_config(RELEASED / "run/model_final.pth", settings), scenes)
    cfg.DATASETS.VAL, cfg.DATASETS.TEST = cfg.DATASETS.TEST, ()
    with pytest.raises(SystemExit, match="143"):
        InterruptedTrainer(cfg).train()
    assert "--resume finishes the run" in caplog.text
    assert [path.name for path in RunFolder(tmp_path).checkpoints()] == ["model_0000000.pth"]

    Trainer(cfg, resume=True).train()
    names = {path.name for path in RunFolder(tmp_path).checkpoints()}
    assert names == {"model_final.pth", "model_best.pth"}
    assert load_model(tmp_path / "model_final.pth")[1].TEST.THRESHOLDS


@pytest.mark.filterwarnings("error::pytest.PytestUnhandledThreadExceptionWarning")
@pytest.mark.parametrize(
    ("failing_call", "file_name"),
    [
        ("os.fsync", "config.yaml"),
        ("detectron2.utils.events.JSONWriter.write", "metrics.json"),
        ("tensorboard.summary.writer.record_writer.RecordWriter.write", "events.out.*"),
    ],
)
def test_full_disk_names_the_file(failing_call, file_name, scenes, tmp_path, refusal, monkeypatch):
    error = OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
    monkeypatch.setattr(failing_call, Mock(side_effect=error))
    message = refusal(*train_command(scenes, tmp_path))
    assert f"{tmp_path / file_name} could not be written ({error.strerror})" in message
