"""Training, evaluation and prediction on a simulated GPU."""

import math
from contextlib import nullcontext

import pytest
import torch
from detectron2.engine import CallbackHook
from torch.testing import assert_close

from gpu import model as checks
from helpers import DETECTORS, sample, tiny_config, tiny_model
from modeling.hosts import save_host, scarf
from scarf_detr import Predictor
from scarf_detr.engine import Trainer
from scarf_detr.engine.step import Step
from scarf_detr.modeling import Padding
from scarf_detr.modeling.suppression import survivors
from scarf_detr.modeling.transformer import Head

from .simulation import SimulatedGpu

pytestmark = pytest.mark.filterwarnings("ignore:.*CUDA is not available")
# In a step. docs/gpu.md says what each is for.
WAITS = {"DINO": 2, "AlignDETR": 2, "DDQ": 10, "CoDINO": 6, "RealTimeDETR": 2, "DenseDetector": 1}


def hard_batch():
    """Every mode, two sizes, a partial view, an ignore region, and an image with no objects."""
    half, region = torch.ones(8, 8) * (torch.arange(8) < 4), torch.tensor([[0.0, 0, 20, 20]])
    return [
        sample(0, split=True, ignored=region),
        sample(1, (50, 70), coverage={"infrared": half}),
        sample(2, cameras=["infrared"], objects=0),
        sample(3, split=True, coverage={"infrared": half}),
    ]


def stepped(detector, device):
    settings = ["MODEL.TRANSFORMER.DECODER_LAYERS", 6]  # DDQ suppresses after each but the last
    model = tiny_model(detector, *settings).to(device)
    optimizer = torch.optim.AdamW(model.parameters(), fused=True)
    return Step(tiny_config("MODEL.DEVICE", device), model, optimizer)


@pytest.mark.parametrize("detector", DETECTORS)
def test_a_step_waits_little_and_gives_the_cpus_losses(detector):
    expected = stepped(detector, "cpu")(hard_batch())
    with SimulatedGpu() as gpu:
        step = stepped(detector, "cuda")
        gpu.waits.clear()
        outcome = step(hard_batch())
    assert gpu.waits.total() == WAITS[detector], gpu.waits
    assert outcome.applied
    assert outcome.losses == pytest.approx(expected.losses, rel=1e-4, abs=1e-6)


@pytest.mark.parametrize("detector", DETECTORS)
def test_a_run_trains_scores_and_predicts_on_the_device(detector, scenes, tmp_path):
    settings = ["MODEL.DETECTOR.NAME", detector, "MODEL.DEVICE", "cuda", "SOLVER.MAX_ITER", 2]
    settings += ["SOLVER.EMA_DECAY", 0.9, "DATALOADER.NUM_WORKERS", 0]
    pair = {x: scenes.parent / f"test/{x}/test0000.png" for x in ("visible", "infrared")}
    with SimulatedGpu() as gpu:
        trainer, totals = Trainer(tiny_config(*settings, data=scenes, output=tmp_path)), []
        note = CallbackHook(before_step=lambda _: totals.append(gpu.waits.total()))
        trainer.register_hooks([note])
        (scores,) = trainer.train().values()
        found = Predictor(trainer.folder.final, ["MODEL.DEVICE", "cuda"], threshold=0)(**pair)
        found = found.to("cpu")
    assert totals[1] - totals[0] <= WAITS[detector]  # with the hooks, which agree on stopping
    assert gpu.pinned >= 2 * 2 * 2
    assert not math.isnan(scores["both"]["AP"])
    on_the_cpu = Predictor(trainer.folder.final, ["MODEL.DEVICE", "cpu"], threshold=0)(**pair)
    assert_close(found.scores, on_the_cpu.scores, rtol=0, atol=1e-4)


@pytest.mark.parametrize("name", ["detr", "d_fine", "lw_detr"])
def test_a_host_keeps_to_its_device(name, tmp_path):
    model = scarf(save_host(name, tmp_path))[0]
    with SimulatedGpu():
        model.to("cuda")
        assert model.train()(hard_batch())["loss_host"].is_cuda
        assert model.eval()(hard_batch())[0]["instances"].scores.is_cuda


def test_the_simulation_catches_planted_faults(monkeypatch):
    with SimulatedGpu() as gpu:
        step, seen = stepped("RealTimeDETR", "cuda"), []
        gpu.waits.clear()
        step(hard_batch())
        before = gpu.waits.total()
        gpu.waits.clear()
        step.model.neck.register_forward_hook(lambda _, __, maps: seen.append(maps[0].sum().item()))
        step(hard_batch())
        assert gpu.waits.total() == before + len(seen) > before
        monkeypatch.setattr(Padding, "shares", lambda padding, _: torch.ones(6, 4))
        with pytest.raises(RuntimeError, match="two devices"):
            step(hard_batch())


def test_sets_that_share_a_call_do_not_suppress_each_other(monkeypatch):
    monkeypatch.setattr("scarf_detr.modeling.suppression._MOST_AT_ONCE", 100)
    generator = torch.Generator().manual_seed(0)
    corners = [torch.rand(count, 2, generator=generator) / 2 for count in (40, 50, 0, 30, 120)]
    boxes, scores = [torch.cat([x, x + 0.4], 1) for x in corners], [x[:, 0].sin() for x in corners]
    expected = survivors(boxes, scores, 0.5, span=1)
    with SimulatedGpu() as gpu:
        moved = ([x.to("cuda", non_blocking=True) for x in xs] for xs in (boxes, scores))
        actual = survivors(*moved, 0.5, span=1)
    assert gpu.waits.total() == 3
    assert_close(actual, expected)
    assert 0 < sum(map(sum, expected)) < 60


def test_the_check_for_a_real_gpu_runs_here_and_can_fail(monkeypatch, capsys):
    monkeypatch.setitem(checks.CHECKS, "one", (checks.against_the_cpu, ["DINO"]))
    monkeypatch.setattr(checks, "has_kernel", lambda _: True)
    monkeypatch.setattr(torch.backends.cudnn, "flags", lambda **_: nullcontext())
    with SimulatedGpu():
        assert checks.main("one", "cuda") == 0, capsys.readouterr().out
        move = Head.move
        monkeypatch.setattr(Head, "move", lambda *x: move(*x) * (0.5 if x[1].is_cuda else 1))
        assert checks.main("one", "cuda") == 1
