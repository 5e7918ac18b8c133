"""No fault loses a run, and no run goes wrong in silence."""

import multiprocessing
import os
import random
import resource
import shutil
import signal
import time

import pytest
import torch
from detectron2.engine import CallbackHook

from helpers import tiny_config, train_command
from scarf_detr import InputError
from scarf_detr.checkpoint import Checkpoint, RunFolder
from scarf_detr.cli import main
from scarf_detr.data.sampler import StepSampler
from scarf_detr.engine import Trainer

from .steps import wait_until

# Children start from a server that has imported torch, but has started none of its threads.
PROCESSES = multiprocessing.get_context("forkserver")
PROCESSES.set_forkserver_preload(
    ["scarf_detr.engine", "torch._dynamo", "torch.utils.tensorboard", __name__]
)


def flatten(tree):
    if isinstance(tree, dict):
        return [leaf for value in tree.values() for leaf in flatten(value)]
    return [tree.tolist() if isinstance(tree, torch.Tensor) else tree]


def final_state(folder):
    checkpoint = Checkpoint.read(folder / "model_final.pth")
    return flatten({"weights": checkpoint.weights, "trainer": checkpoint.trainer})


def run_as_a_job(command):
    os.setpgrp()
    main(command)


def start(command):
    process = PROCESSES.Process(target=run_as_a_job, args=(command,))
    process.start()
    return process


@pytest.mark.parametrize(
    "settings",
    [
        [
            "SOLVER.EMA_DECAY",
            0.9,
            "INPUT.AUGMENTATION",
            "jitter",
            "INPUT.JITTER.SIZE",
            (64, 96),
            "SEED",
            -1,
        ],
        [
            "SOLVER.PRECISION",
            "fp16",
            "INPUT.MODALITY_DROPOUT.MODE",
            "vanilla",
            "INPUT.MIN_SIZE_TRAIN",
            [32],
        ],
        ["MODEL.DETECTOR.NAME", "CoDINO", "SOLVER.ACCUMULATION_STEPS", 2],
    ],
)
def test_a_resumed_run_ends_with_the_same_bits(settings, scenes, tmp_path, cli):
    settings = [*settings, "SOLVER.MAX_ITER", 7, "SOLVER.CHECKPOINT_PERIOD", 3]
    cli(*train_command(scenes, tmp_path / "whole", *settings))
    (tmp_path / "broken").mkdir()
    shutil.copy(tmp_path / "whole/model_0000002.pth", tmp_path / "broken")
    (tmp_path / "broken/model_0000005.pth").write_bytes(b"half a file")
    command = train_command(
        scenes, tmp_path / "broken", *settings, "DATALOADER.NUM_WORKERS", 2, flags=["--resume"]
    )
    assert "from step 3" in cli(*command)
    assert final_state(tmp_path / "broken") == final_state(tmp_path / "whole")
    assert "has finished" in cli(*command)


@pytest.mark.parametrize("kills", [8, pytest.param(20, marks=pytest.mark.slow)])
def test_kills_lose_nothing(kills, scenes, tmp_path):
    settings, run = (
        ["SOLVER.MAX_ITER", 4 * kills + 10, "SOLVER.CHECKPOINT_PERIOD", 1, "SOLVER.EMA_DECAY", 0.9],
        tmp_path / "killed",
    )
    command, rng = train_command(scenes, run, *settings, flags=["--resume"]), random.Random(0)
    reached, during_a_save = -1, 0
    for kill in range(kills):
        for leftover in run.glob(".model_*"):
            leftover.unlink()
        process = start(command)
        wait_until((run / f"model_{reached + 1:07}.pth").exists)
        if kill % 2:
            wait_until(lambda: any(run.glob(".model_*")))
        else:
            time.sleep(rng.uniform(0, 0.05))
        process.kill()
        process.join()
        during_a_save += any(run.glob(".model_*"))
        steps = [Checkpoint.read(path).trainer["iteration"] for path in run.glob("model_*.pth")]
        assert max(steps) > reached
        reached = max(steps)
    assert during_a_save >= kills // 6

    for last in (command, train_command(scenes, tmp_path / "whole", *settings)):
        (process := start(last)).join()
        assert process.exitcode == 0
    assert final_state(run) == final_state(tmp_path / "whole")


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_to_the_whole_job_saves_and_then_stops(number, scenes, tmp_path):
    process = start(
        train_command(scenes, tmp_path, "SOLVER.MAX_ITER", 9999, "DATALOADER.NUM_WORKERS", 2)
    )
    wait_until(
        lambda: (tmp_path / "log.txt").exists() and "ETA" in (tmp_path / "log.txt").read_text()
    )
    os.killpg(process.pid, number)
    process.join(60)
    assert process.exitcode == 128 + number
    done = RunFolder(tmp_path).latest()[1].trainer["iteration"] + 1
    assert f"Stopped after step {done}." in (tmp_path / "log.txt").read_text()


def run_with_little_room(command):
    resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, 100_000))
    main(command)


def test_a_full_disk_leaves_the_last_checkpoint(scenes, tmp_path, cli):
    cli(*train_command(scenes, tmp_path))
    before = final_state(tmp_path)
    command = train_command(scenes, tmp_path, "SOLVER.MAX_ITER", 4, flags=["--resume"])
    process = PROCESSES.Process(target=run_with_little_room, args=(command,))
    process.start()
    process.join()
    assert process.exitcode == 1
    assert final_state(tmp_path) == before
    assert not list(tmp_path.glob(".*.partial"))


def test_a_run_is_neither_overwritten_nor_resumed_as_another(scenes, tmp_path, cli, refusal):
    cli(*train_command(scenes, run := tmp_path / "run"))
    before = {path: path.read_bytes() for path in run.iterdir()}
    assert "--resume" in refusal(*train_command(scenes, run))
    assert "NUM_POINTS was 4 and is 2" in refusal(
        *train_command(scenes, run, "MODEL.SCARF_NECK.NUM_POINTS", 2, flags=["--resume"])
    )
    moved = shutil.copytree(scenes.parent, tmp_path / "moved") / "data.yaml"
    labels = moved.with_name("train.json")
    text = labels.read_text()
    labels.write_text(text.replace('"category_id": 1', '"category_id": 2', 1))
    assert "other images, labels" in refusal(*train_command(moved, run, flags=["--resume"]))
    assert {path: path.read_bytes() for path in run.iterdir()} == before
    labels.write_text(text)
    assert "has finished" in cli(*train_command(moved, run, flags=["--resume"]))


def test_a_damaged_image_stops_the_run_and_keeps_the_steps_before_it(scenes, tmp_path, refusal):
    manifest = shutil.copytree(scenes.parent, tmp_path / "data") / "data.yaml"
    sampler = StepSampler(size=10, batch_size=2, steps=range(3, 4), seed=0, dropout_ratio=0)
    path = manifest.parent / f"train/infrared/train{next(iter(sampler))[0].record:04}.png"
    path.write_bytes(path.read_bytes()[:99])
    message = refusal(
        *train_command(
            manifest, tmp_path / "run", "SOLVER.MAX_ITER", 9, "DATALOADER.NUM_WORKERS", 1
        )
    )
    assert f"{path} is cut short" in message
    assert RunFolder(tmp_path / "run").latest()[1].trainer["iteration"] == 2


def poisoned(cfg, steps):
    """A trainer whose input is NaN in some steps, and its weights before each step."""
    trainer, history = Trainer(cfg), []
    trainer.model.backbone.register_forward_pre_hook(
        lambda _, x: (x[0] * torch.nan,) if trainer.iter in steps else None
    )
    trainer.register_hooks(
        [CallbackHook(before_step=lambda t: history.append(flatten(t.model.state_dict())))]
    )
    return trainer, history


def test_a_bad_step_is_skipped_counted_and_named(scenes, tmp_path, caplog):
    trainer, history = poisoned(
        tiny_config("SOLVER.MAX_ITER", 5, "SOLVER.MAX_BAD_STEPS", 2, data=scenes, output=tmp_path),
        {1, 3},
    )
    trainer.train()
    assert history[0] != history[1] == history[2] != history[3] == history[4]
    assert trainer.skipped_steps == 2
    assert "Skipped step 2" in caplog.text
    assert "train/visible/train000" in caplog.text


def test_several_in_a_row_stop_the_run_with_the_last_good_weights(scenes, tmp_path):
    trainer, history = poisoned(
        tiny_config("SOLVER.MAX_ITER", 20, data=scenes, output=tmp_path), range(2, 20)
    )
    with pytest.raises(InputError, match="5 steps in a row"):
        trainer.train()
    assert flatten(RunFolder(tmp_path).latest()[1].weights) == history[2]


def test_running_out_of_memory_names_the_keys(scenes, tmp_path):
    trainer = Trainer(tiny_config(data=scenes, output=tmp_path))
    trainer.model.register_forward_pre_hook(lambda *_: torch.empty(2**60, dtype=torch.uint8))
    with pytest.raises(InputError, match=r"SOLVER\.ACCUMULATION_STEPS"):
        trainer.train()
