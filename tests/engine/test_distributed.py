"""Two real processes, over gloo."""

import json
import os
import signal
import socket
import subprocess
import sys
from functools import partial
from pathlib import Path
from unittest.mock import patch

import pytest
import torch
from detectron2.utils import comm
from torch.testing import assert_close

from helpers import DETECTORS, sample, tiny_model, train_command
from scarf_detr.checkpoint import RunFolder
from scarf_detr.engine import launch
from scarf_detr.modeling.transformer import Denoiser

from .steps import FROZEN_NORMS, fixed_draws, gradients, step_of, wait_until

SCARF_DETR = [sys.executable, "-m", "scarf_detr.cli"]


def all_gradients():
    """This rank's share of a batch, for each detector, with draws made from the input alone."""
    batch = [
        sample(0, objects=3, split=True),
        sample(1, objects=1),
        sample(2, objects=3),
        sample(3, objects=0, cameras=["infrared"]),
    ]
    share = len(batch) // comm.get_world_size()
    results = {}
    with (
        patch.object(Denoiser, "draw", fixed_draws),
        patch("torch.randperm", lambda count, **_: torch.arange(count)),
        patch.multiple("scarf_detr.modeling.detectors.co_dino", _FEWEST_QUERIES=9, _MOST_QUERIES=9),
    ):
        for detector in DETECTORS:
            model = tiny_model(detector, *FROZEN_NORMS)
            for module in model.modules():  # a ConvEncoder's, which would see only a rank's share
                if isinstance(module, torch.nn.BatchNorm2d):
                    module.requires_grad_(False)
            own = gradients(model, batch[comm.get_rank() * share :][:share])
            results[detector] = {name: x for name, x in own.items() if x is not None}
    return results


def two_ranks(folder):
    torch.save(all_gradients(), folder / f"{comm.get_rank()}.pth")
    for detector in DETECTORS:  # one rank has no objects, and the ranks have other cameras
        step = step_of(tiny_model(detector))
        item = sample(0, objects=0, cameras=["infrared"]) if comm.get_rank() else sample(1)
        assert all(step([item]).applied for _ in range(2))


def test_the_gradient_is_one_processs_and_unlike_ranks_do_not_hang(tmp_path, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(Path(__file__).parents[1]))
    launch(partial(two_ranks, tmp_path), "cpu", processes=2)
    expected = all_gradients()
    for rank in range(2):
        for detector, actual in torch.load(tmp_path / f"{rank}.pth").items():
            largest = max(gradient.abs().max().item() for gradient in expected[detector].values())
            assert_close(
                actual,
                expected[detector],
                rtol=0,
                atol=1e-5 * largest,
                msg=lambda text, d=detector: f"{d}: {text}",
            )


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def test_torchrun_trains_and_two_machines_score_five_images_as_one_does(scenes, tmp_path, cli):
    torchrun = [
        sys.executable,
        "-m",
        "torch.distributed.run",
        "--nproc-per-node=2",
        "--master-addr=127.0.0.1",
        f"--master-port={free_port()}",
    ]
    subprocess.run(
        [*torchrun, *SCARF_DETR[1:], *train_command(scenes, tmp_path / "run")],
        check=True,
        timeout=200,
    )

    flags = [
        "--eval-only",
        "--num-machines",
        2,
        "--dist-url",
        f"tcp://127.0.0.1:{free_port()}",
        "--machine-rank",
    ]
    jobs = [
        subprocess.Popen([*SCARF_DETR, *train_command(scenes, tmp_path / "run", flags=[*flags, n])])
        for n in range(2)
    ]
    assert [job.wait(200) for job in jobs] == [0, 0]
    cli(
        "evaluate",
        "--weights",
        tmp_path / "run/model_final.pth",
        "--data",
        scenes,
        "--output",
        tmp_path,
    )
    expected = json.loads((tmp_path / "results_both.json").read_text())
    for folder in ("run", "run/eval"):
        actual = json.loads((tmp_path / folder / "results_both.json").read_text())
        assert [x["image_id"] for x in actual] == [x["image_id"] for x in expected]
        assert [x["score"] for x in actual] == pytest.approx(
            [x["score"] for x in expected], abs=1e-5
        )


@pytest.mark.skipif(sys.platform != "linux", reason="finds the ranks in /proc")
@pytest.mark.parametrize("fault", ["a rank dies", "a rank is told", "the launcher is told"])
def test_the_whole_job_ends(fault, scenes, tmp_path):
    job = subprocess.Popen(
        [
            *SCARF_DETR,
            *train_command(scenes, tmp_path, "SOLVER.MAX_ITER", 9999, flags=["--num-gpus", 2]),
        ]
    )
    try:
        wait_until(
            lambda: (tmp_path / "log.txt").exists() and "ETA" in (tmp_path / "log.txt").read_text()
        )
        children = Path(f"/proc/{job.pid}/task/{job.pid}/children").read_text().split()
        ranks = [
            pid for pid in children if b"spawn_main" in Path(f"/proc/{pid}/cmdline").read_bytes()
        ]
        assert len(ranks) == 2
        number = signal.SIGKILL if fault == "a rank dies" else signal.SIGTERM
        os.kill(int(ranks[1]) if fault.startswith("a rank") else job.pid, number)
        status = job.wait(60)
        assert status != 0 if fault == "a rank dies" else status == 128 + number
    finally:
        job.kill()
    assert not any(Path(f"/proc/{pid}").exists() for pid in ranks)
    assert fault == "a rank dies" or RunFolder(tmp_path).latest()
