"""What a run tells its user: before it starts, on the console, and in TensorBoard."""

import os
import pty
import re
import shutil
import subprocess
import sys

import pytest
import torch
import yaml
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from helpers import tiny_config, tiny_model, train_command
from scarf_detr.data import build_test_loader, load_records
from scarf_detr.engine import Trainer, dry_run, evaluate
from scarf_detr.engine.step import Step


def test_a_dry_run_tries_the_largest_size_and_writes_nothing(scenes, tmp_path, cli, monkeypatch):
    batches, call = [], Step.__call__
    monkeypatch.setattr(Step, "__call__", lambda *x: batches.append(x[1]) or call(*x))
    monkeypatch.setattr(dry_run, "_SECONDS_TIMED", 0)
    monkeypatch.chdir(tmp_path)
    settings = ["INPUT.MIN_SIZE_TRAIN", [48, 72, 120], "SOLVER.MAX_ITER", 36000]
    settings += ["MODEL.FREEZE", ["backbone"], "SOLVER.FEATURE_CACHE", "cache"]
    printed = cli(*train_command(scenes, "run", *settings, flags=["--dry-run"]))
    assert not list(tmp_path.iterdir())
    seconds, hours, minutes = re.search(
        r"([\d.]+) s, so 36000 steps will take (\d+):(\d+)", printed
    ).groups()
    assert 60 * int(hours) + int(minutes) == pytest.approx(600 * float(seconds), abs=4)
    assert re.search(r"largest size, 160x120, a process needs \d+\.\d GB", printed)
    assert {(x["images"]["visible"].shape[1:], x["split"]) for x in batches[-1]} == {
        ((120, 160), True)
    }


def test_a_missing_published_checkpoint_comes_with_its_address(scenes, refusal):
    command = ["train", "--dry-run", "--data", scenes, "--config-file"]
    for config in ("scarf_align_swin_l_coco", "scarf_co_dino_swin_l_o365"):
        message = refusal(*command, f"detectors/{config}.yaml")
        assert re.search(r"weights/(\S+) is missing. Download it from https://\S+/\1", message)


def test_tensorboard_gets_memory_a_batch_and_the_final_scores(trained):
    events = EventAccumulator(str(trained)).Reload()
    assert 0.1 < events.Scalars("peak_gigabytes")[-1].value < 50
    assert events.Images("augmented batch")[0].width > 700
    assert [tag for tag in events.Tags()["scalars"] if re.fullmatch("final/.*/mix30/AP50", tag)]
    assert f"{trained.name}/model_final.pth on " in (trained / "report.html").read_text()


def test_with_no_test_split_the_report_is_of_val(scenes, tmp_path):
    manifest = shutil.copytree(scenes.parent, tmp_path / "rig") / "data.yaml"
    content = yaml.safe_load(manifest.read_text())
    content["splits"]["val"] = content["splits"].pop("test")
    manifest.write_text(yaml.safe_dump(content))
    assert Trainer(tiny_config(data=manifest, output=tmp_path / "run")).train() == {}
    assert " on rig, val</h1>" in (tmp_path / "run/report.html").read_text()


def test_a_terminal_gets_one_bar_and_only_our_lines(scenes, tmp_path):
    ours, theirs = pty.openpty()
    words = train_command(scenes, tmp_path, "TEST.EVAL_PERIOD", 2)
    command, shown = [sys.executable, "-m", "scarf_detr_command", *words], b""
    terminal = os.environ | {"TERM": "xterm", "COLUMNS": "200"}
    with subprocess.Popen(command, stdout=theirs, stderr=theirs, env=terminal) as process:
        os.close(theirs)
        while True:
            try:
                shown += os.read(ours, 1 << 16)
            except OSError:  # it has closed the terminal
                break
    assert process.returncode == 0
    lines = re.split(r"[\r\n]+", re.sub(r"\x1b\[[\d;?]*\w", "", shown.decode()))
    bars = [line.split()[0] for line in lines if "━" in line]
    assert bars == sorted(bars, reverse=True)  # none of Scoring while Training shows
    assert set(bars) == {"Training", "Scoring"}
    starts = {
        line.split()[0] for line in lines if line.strip() and line[0] != "|" and "━" not in line
    }
    assert starts == {"Training", "Saved", f"{scenes.parent.name},", "At", "Wrote", "Next:"}
    assert "step 3/3" in (tmp_path / "log.txt").read_text()


def test_a_gpu_would_score_images_of_one_size_together(scenes):
    cfg = tiny_config("MODEL.DEVICE", "cuda", "DATALOADER.NUM_WORKERS", 0, data=scenes)
    records = load_records(cfg.DATASETS.TEST[0])
    assert list(map(len, build_test_loader(cfg, records))) == [4, 1]
    odd = [records[0] | {"height": 97}, *records[1:]]
    assert list(map(len, build_test_loader(cfg, odd)._loader.batch_sampler)) == [1, 4]

    cfg.MODEL.DEVICE, model, scores = "cpu", tiny_model("DINO", "MODEL.DETECTOR.NUM_CLASSES", 2), []
    model.register_forward_hook(
        lambda *x: scores.extend(y["modes"]["infrared"].scores for y in x[2])
    )
    for cfg.TEST.IMS_PER_BATCH in (1, 3):
        evaluate(cfg, model, ["person", "car"], cfg.DATASETS.TEST, None)
    torch.testing.assert_close(scores[:5], scores[5:])
