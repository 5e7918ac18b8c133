"""A run's length: from minutes, or from the size of its data set."""

import itertools
from types import SimpleNamespace

import pytest
import torch

from helpers import tiny_config, train_command
from scarf_detr.checkpoint import Checkpoint
from scarf_detr.config import load_config
from scarf_detr.engine import Trainer, schedule
from scarf_detr.engine.step import Step


@pytest.fixture
def clock(monkeypatch):
    """A step takes three seconds by it."""
    steps, call = [], Step.__call__
    monkeypatch.setattr(Step, "__call__", lambda *x: steps.append(1) or call(*x))
    monkeypatch.setattr(schedule, "time", SimpleNamespace(perf_counter=lambda: 3 * len(steps)))
    return steps


def test_minutes_become_steps_and_the_timing_leaves_no_trace(scenes, tmp_path, clock, cli):
    settings = ["SOLVER.LR_SCHEDULER_NAME", "WarmupMultiStepLR", "SOLVER.DECAY_EPOCHS", (6,)]
    cli(*train_command(scenes, tmp_path / "a", *settings, flags=["--minutes", 0.3]))
    cli(*train_command(scenes, tmp_path / "b", *settings, "SOLVER.MAX_ITER", 6))
    timed, counted = (Checkpoint.read(tmp_path / name / "model_final.pth") for name in "ab")
    assert timed.trainer["iteration"] == 5
    torch.testing.assert_close(timed.weights, counted.weights, rtol=0, atol=0)


def test_a_resumed_run_keeps_its_length_unless_it_gets_other_minutes(scenes, tmp_path, clock):
    def trainer(*settings):
        return Trainer(tiny_config(*settings, data=scenes, output=tmp_path), resume=True)

    trainer("SOLVER.MINUTES", 0.1).train()
    clock.clear()
    lengths = [trainer(*x).max_iter for x in ([], ["SOLVER.MINUTES", 0.1], ["SOLVER.MINUTES", 1])]
    assert (lengths, clock) == ([2, 2, 20], [])


@pytest.mark.parametrize("minutes", ["0", "-1", "nan", "inf"])
def test_other_minutes_are_refused(minutes, scenes, tmp_path, refusal):
    assert "minutes" in refusal(*train_command(scenes, tmp_path, flags=[f"--minutes={minutes}"]))


def test_the_real_time_presets_length_follows_the_data():
    lengths = []
    for pairs in (30, 300, 3000):
        solver = load_config("realtime/scarf_nano.yaml").SOLVER
        schedule.set_schedule(solver, pairs)
        lengths.append(solver.MAX_ITER)
    assert lengths[0] == 1000
    assert all(a < b for a, b in itertools.pairwise(lengths))


def test_an_override_of_the_data_sets_goes_over_the_manifest(scenes, tmp_path, cli):
    assert "scored on nothing" in cli(*train_command(scenes, tmp_path, "DATASETS.TEST", ()))
