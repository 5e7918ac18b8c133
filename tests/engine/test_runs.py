"""Training and evaluation as users run them."""

import json
import logging
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from PIL import Image

from helpers import DETECTORS, REAL_TIME, tiny_config, train_command
from scarf_detr import InputError
from scarf_detr.checkpoint import Checkpoint, load_model
from scarf_detr.engine import Trainer
from scarf_detr.engine.schedule import build_schedule

ROOT = Path(__file__).parents[2]


def read(path):
    return json.loads(path.read_text())


def assert_learnt(scores):
    both, visible, infrared = (scores[mode]["AP50"] for mode in ("both", "visible", "infrared"))
    assert both >= 70
    assert both > max(visible, infrared)


def test_the_demo_learns(tmp_path, cli):
    printed = cli("demo", "--output", tmp_path)
    assert_learnt(read(tmp_path / "modality_benchmark.json"))
    assert Image.open(tmp_path / "detections.png").width > 1000
    for words in ("synthetic", "mix, 70% visible", "scarf-detr train --data"):
        assert words in printed
    assert "mix, 70% visible" in cli("demo", "--output", tmp_path)  # a second run finds the first


@pytest.mark.slow
@pytest.mark.parametrize("detector", [x for x in DETECTORS if x not in REAL_TIME])
def test_each_detector_learns_the_demo_scenes(detector, tmp_path, cli):
    shorter = ["SOLVER.IMS_PER_BATCH", 4, "SOLVER.MAX_ITER", 350] if detector == "CoDINO" else []
    cli("demo", "--output", tmp_path, "MODEL.DETECTOR.NAME", detector, *shorter)
    assert_learnt(read(tmp_path / "modality_benchmark.json"))


def test_train_net_trains_and_every_way_to_evaluate_agrees(scenes, tmp_path, cli):
    run, script = tmp_path / "run", ROOT / "projects/ScarfDETR/train_net.py"
    command = train_command(scenes, run, "TEST.EVAL_PERIOD", 2, "DATALOADER.NUM_WORKERS", 1)
    printed = subprocess.check_output([sys.executable, script, *command[1:]], text=True)
    assert "ETA" in printed
    assert printed.count("infrared only") == 4
    assert list(run.glob("events.out.tfevents.*"))
    assert "total_loss" in (run / "metrics.json").read_text()

    before = {path: path.read_bytes() for path in run.iterdir()}
    cli(*train_command(scenes, run, "TEST.MIX_SEED", 0, flags=["--eval-only"]))
    cli(
        "evaluate",
        "--weights",
        run / "model_final.pth",
        "--data",
        scenes,
        "--output",
        tmp_path / "again",
    )
    files = [f"{mode}={run}/results_{mode}.json" for mode in ("both", "visible", "infrared")]
    cli("evaluate", "--data", scenes, "--output", tmp_path / "files", "--results", *files)
    for folder in (run / "eval", tmp_path / "again", tmp_path / "files"):
        assert read(folder / "modality_benchmark.json") == read(run / "modality_benchmark.json")
    assert read(tmp_path / "again/results_both.json") == read(run / "results_both.json")
    cli(
        "evaluate",
        "--weights",
        run / "model_final.pth",
        "--data",
        scenes,
        "--split",
        "train",
        "--output",
        run,
    )
    assert {path: path.read_bytes() for path in before} == before


def test_a_baseline_trains_and_is_scored_on_its_own_camera(scenes, tmp_path, cli):
    cli(
        *train_command(
            scenes, tmp_path, "MODEL.NECK.NAME", "PlainNeck", "INPUT.SINGLE_MODALITY", "infrared"
        )
    )
    assert list(read(tmp_path / "modality_benchmark.json")) == ["both", "infrared"]


def test_epochs_become_steps(scenes):
    epochs = [
        "SOLVER.EPOCHS",
        12,
        "SOLVER.LR_SCHEDULER_NAME",
        "WarmupMultiStepLR",
        "SOLVER.WARMUP_ITERS",
        10,
    ]
    cfg = Trainer(
        tiny_config(*epochs, "SOLVER.MAX_ITER", 0, "SOLVER.WARMUP_FACTOR", 0, data=scenes)
    ).cfg
    assert (cfg.SOLVER.MAX_ITER, cfg.SOLVER.STEPS) == (60, (55,))
    assert list(map(build_schedule(cfg), [0, 5, 10, 54, 55])) == pytest.approx([0, 0.5, 1, 1, 0.1])
    assert Trainer(tiny_config(*epochs, "SOLVER.MAX_ITER", 24, data=scenes)).cfg.SOLVER.STEPS == (
        22,
    )


def test_the_best_is_chosen_on_val_and_never_on_test(scenes, tmp_path, monkeypatch):
    def test(*_, datasets, **__):
        both, visible = next(scores)
        return {
            datasets[0]: {"both": {"AP": both}, "visible": {"AP": visible}, "infrared": {"AP": 0}}
        }

    monkeypatch.setattr(Trainer, "test", test)
    for has_val in (True, False):
        scores = iter([(30, 0), (20, 40), (50, 0), (99, 99)])
        cfg = tiny_config(
            "TEST.EVAL_PERIOD",
            1,
            "SOLVER.CHECKPOINT_PERIOD",
            1,
            "SOLVER.KEEP_CHECKPOINTS",
            1,
            data=scenes,
            output=tmp_path / str(has_val),
        )
        cfg.DATASETS.VAL = cfg.DATASETS.TRAIN if has_val else ()
        Trainer(cfg).train()
    assert sorted(path.name for path in tmp_path.glob("False/*.pth")) == [
        "model_0000001.pth",
        "model_final.pth",
    ]
    best, second = (
        Checkpoint.read(tmp_path / f"True/model_{name}.pth") for name in ("best", "0000001")
    )
    assert best.score == 20
    assert all(map(torch.equal, best.weights.values(), second.weights.values()))


def test_a_checkpoint_of_format_version_1_opens_whole():
    model, cfg, classes = load_model(
        ROOT / "tests/fixtures/format_version_1.pth", ["MODEL.DEVICE", "cpu"]
    )
    expected = read(ROOT / "tests/fixtures/format_version_1.json")
    ramp = torch.arange(3 * 64 * 80).view(3, 64, 80)
    with torch.no_grad():
        found = model([{"images": {"visible": ramp % 251, "infrared": ramp % 97}}])[0]["instances"]
    assert (classes, cfg.MODEL.DETECTOR.NAME) == (["person", "car"], "AlignDETR")
    assert found.scores.tolist() == pytest.approx(expected["scores"], abs=1e-4)
    assert found.pred_boxes.tensor[0].tolist() == pytest.approx(expected["best_box"], abs=1e-2)


def test_a_run_of_format_version_1_can_be_resumed(scenes, tmp_path):
    shutil.copy(ROOT / "tests/fixtures/format_version_1.pth", tmp_path / "model_final.pth")
    cfg = load_model(
        tmp_path / "model_final.pth", ["SOLVER.MAX_ITER", 22, "OUTPUT_DIR", str(tmp_path)]
    )[1]
    cfg.DATASETS = tiny_config(data=scenes).DATASETS
    trainer = Trainer(cfg, resume=True)
    assert trainer.start_iter == 20
    trainer.train()
    assert Checkpoint.read(tmp_path / "model_final.pth").trainer["iteration"] == 21


class Trap:
    def __init__(self, function, path):
        self.call = function, (path,)

    def __reduce__(self):
        return self.call


@pytest.mark.parametrize("zipped", [True, False])
def test_opening_a_file_runs_none_of_its_code(zipped, tmp_path):
    content = {
        "model": {"weight": torch.ones(2)},
        "extra": [Trap(logging.FileHandler, tmp_path / "ran")],
    }
    torch.save(content, tmp_path / "a.pth", _use_new_zipfile_serialization=zipped)
    assert torch.equal(Checkpoint.read(tmp_path / "a.pth").weights["weight"], torch.ones(2))
    content["extra"] = Trap(os.mkdir, tmp_path / "ran")
    torch.save(content, tmp_path / "a.pth", _use_new_zipfile_serialization=zipped)
    with pytest.raises(InputError, match="without running code"):
        Checkpoint.read(tmp_path / "a.pth")
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        (["SOLVER.BASE_RL", 1], "Did you mean SOLVER.BASE_LR"),
        (["SOLVER.BASE_LR", "fast"], "Give a float"),
        (["SOLVER.BASE_LR"], "KEY VALUE pairs"),
        (["INPUT.MODALITY_DROPOUT.RATIO", 60], "from 0 to 1"),
        (["INPUT.MODALITY_DROPOUT.MODE", "psuedo"], "pseudo, vanilla, none"),
        (["MODEL.NECK.NAME", "Scarf"], "ScarfNeck"),
        (["MODEL.BACKBONE.NAME", "swin"], "build_scarf_swin_backbone"),
        (["INPUT.MAPPER", "Mine"], "PairedDatasetMapper"),
        (["MODEL.SCARF_NECK.NUM_HEADS", [3, 3]], "divisor"),
        (["MODEL.FREEZE", ["bakbone"]], "no part of the model"),
        (["MODEL.DEVICE", "cuda:99"], "MODEL.DEVICE"),
        (["SOLVER.ACCUMULATION_STEPS", 3], "multiple of 3"),
        (["MODEL.WEIGHTS", "gone.pth"], "gone.pth: no such weights file"),
        (["MODEL.WEIGHTS", ROOT / "LICENSE"], "no weights file"),
        (["MODEL.WEIGHTS", ROOT / "tests/fixtures/format_version_1.pth"], "do not fit"),
    ],
)
def test_bad_settings_get_one_message_before_anything_is_written(
    overrides, message, scenes, tmp_path, refusal
):
    assert message in refusal(*train_command(scenes, tmp_path / "run", *overrides))
    assert not (tmp_path / "run").exists()


def test_bad_files_get_one_message(scenes, tmp_path, refusal):
    assert "Did you mean lite/scarf_align_r18.yaml" in refusal(
        "train", "--config-file", "lite/scarf_align_r19.yaml"
    )
    assert "--data" in refusal("train", "--config-file", "demo.yaml")
    assert "gone.yaml: No such file" in refusal(*train_command("gone.yaml", tmp_path))
    assert "MODEL.WEIGHTS" in refusal(*train_command(scenes, tmp_path, flags=["--eval-only"]))
    texts = {
        "MODEL: {NEK: 1}": "MODEL.NEK",
        "_BASE_: gone.yaml": "gone.yaml",
        "SEED: !!python/object/apply:eval ['1']": "plain YAML",
    }
    for text, message in texts.items():
        (tmp_path / "config.yaml").write_text(text)
        assert message in refusal(
            "train", "--config-file", tmp_path / "config.yaml", "--data", scenes
        )
