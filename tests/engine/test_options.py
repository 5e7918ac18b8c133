"""Options that fit training to a machine leave what is learnt as it is."""

import gc
from functools import partial
from types import SimpleNamespace

import pytest
import torch
from detectron2.engine import CallbackHook
from torch.testing import assert_close

from helpers import sample, tiny_config, tiny_model
from scarf_detr.checkpoint import Checkpoint
from scarf_detr.engine import Trainer
from scarf_detr.engine.machine import training_dtype
from scarf_detr.engine.model_options import wrap_blocks
from scarf_detr.modeling.transformer import Denoiser

from .steps import FROZEN_NORMS, fixed_draws, gradients, step_of


@pytest.mark.parametrize("detector", ["DINO", "AlignDETR"])
def test_accumulation_gives_the_whole_batchs_gradient(detector, monkeypatch):
    monkeypatch.setattr(Denoiser, "draw", fixed_draws)
    batch = [
        sample(0, objects=3, split=True),
        sample(1, objects=1),
        sample(2, objects=3),
        sample(3, objects=0),
    ]
    whole, pieces = (
        gradients(tiny_model(detector, *FROZEN_NORMS), batch, "SOLVER.ACCUMULATION_STEPS", n)
        for n in (1, 2)
    )
    assert_close(pieces, whole, rtol=1e-4, atol=1e-5)


@pytest.mark.parametrize("backbone", ["build_scarf_resnet_backbone", "build_scarf_swin_backbone"])
def test_recomputing_each_part_stores_less_and_changes_nothing(backbone):
    swin = [
        "MODEL.SCARF_SWIN.VARIANT",
        "tiny",
        "MODEL.SCARF_SWIN.OUT_FEATURES",
        ["stage1", "stage2"],
    ]
    stored, results, parts = [], [], ["backbone", "neck", "encoder"]
    for count in range(len(parts) + 1):
        model = tiny_model("DINO", "MODEL.BACKBONE.NAME", backbone, *swin, *FROZEN_NORMS)
        wrap_blocks(model, parts[:count], compile_blocks=False)
        sizes = []
        with torch.autograd.graph.saved_tensors_hooks(
            lambda x, sizes=sizes: sizes.append(x.numel()) or x, lambda x: x
        ):
            results.append(gradients(model, [sample(0), sample(1, split=True)]))
        stored.append(sum(sizes))
    assert stored == sorted(set(stored), reverse=True)
    assert_close(results[-1], results[0])


def test_compiled_blocks_are_whole_graphs_and_change_nothing(monkeypatch):
    compile_ = torch.compile  # Inductor takes minutes on a model, and test_sampling.py covers it
    monkeypatch.setattr(
        torch, "compile", lambda f, **_: compile_(f, backend="aot_eager", fullgraph=True)
    )
    results = []
    for compiled in (False, True):
        model = tiny_model("DINO", *FROZEN_NORMS)
        wrap_blocks(model, [], compiled)
        torch.manual_seed(0)
        results.append(gradients(model, [sample(0), sample(1, (50, 70))]))
    assert_close(*results, rtol=1e-4, atol=1e-5)


def test_more_blocks_than_dynamos_limit_are_all_compiled(monkeypatch):
    compile_, graphs = torch.compile, []
    monkeypatch.setattr(
        torch, "compile", partial(compile_, backend=lambda g, _: graphs.append(g) or g)
    )
    blocks = [Block(name) for name in "abcdefghijkl"]
    with torch._dynamo.config.patch(recompile_limit=8, accumulated_recompile_limit=256):
        wrap_blocks(SimpleNamespace(repeated_blocks=lambda: {"backbone": blocks}), [], True)
        for block in blocks:
            block(torch.ones(2))
    assert len(graphs) == len(blocks)


class Block(torch.nn.Module):
    """Each needs a graph of its own, as Swin's do for their rates of drop path."""

    def __init__(self, name):
        super().__init__()
        self.name = name

    def forward(self, x):
        return x * ord(self.name)


@pytest.mark.slow
def test_training_under_torch_compile(scenes, tmp_path):
    ends = []
    for compiled in (False, True):
        trainer = Trainer(
            tiny_config("MODEL.COMPILE", compiled, data=scenes, output=tmp_path / str(compiled))
        )
        trainer.train()
        ends.append(trainer.metrics["total_loss"])
    assert ends[1] == pytest.approx(ends[0], rel=0.02)


def test_frozen_parts_keep_their_weights_and_statistics(scenes, tmp_path):
    trainer = Trainer(
        tiny_config(
            "MODEL.FREEZE",
            ["backbone", "encoder"],
            "TEST.EVAL_PERIOD",
            1,
            data=scenes,
            output=tmp_path,
        )
    )
    before = {name: x.clone() for name, x in trainer.model.state_dict().items()}
    trainer.train()
    changed = [
        name for name, x in trainer.model.state_dict().items() if not torch.equal(x, before[name])
    ]
    assert {
        part
        for part in ("backbone.", "neck.", ".encoder.", ".decoder.")
        if part in " ".join(changed)
    } == {"neck.", ".decoder."}


def test_the_moving_average_is_what_is_saved(scenes, tmp_path):
    trainer, name = (
        Trainer(tiny_config("SOLVER.EMA_DECAY", 0.2, data=scenes, output=tmp_path)),
        "neck.merges.0.conv.weight",
    )
    history = [trainer.model.state_dict()[name].clone()]
    trainer.register_hooks(
        [CallbackHook(after_step=lambda t: history.append(t.model.state_dict()[name].clone()))]
    )
    trainer.train()
    average = history[0]
    for decay, weights in zip([1 / 10, 2 / 11, 0.2], history[1:], strict=True):
        average = decay * average + (1 - decay) * weights
    saved = Checkpoint.read(tmp_path / "model_final.pth").weights[name]
    assert_close(saved, average, rtol=0, atol=1e-7)
    assert (saved - history[-1]).abs().max() > 1e-6


def test_the_norm_of_all_gradients_together_is_clipped():
    model = tiny_model()
    outcome = step_of(model)([sample(0)])
    assert outcome.gradient_norm > 1
    assert torch.cat(
        [weight.grad.flatten() for weight in model.parameters()]
    ).norm() == pytest.approx(0.1, rel=1e-3)


@pytest.mark.parametrize(("has_it", "dtype"), [(True, torch.bfloat16), (False, torch.float32)])
def test_auto_takes_bf16_only_from_hardware(has_it, dtype, monkeypatch):
    monkeypatch.setattr(torch.cpu, "_is_avx512_bf16_supported", lambda: has_it)
    assert training_dtype(tiny_config("SOLVER.PRECISION", "auto")) == dtype


def test_no_tensor_outlives_its_step(scenes, tmp_path):
    trainer, counts = Trainer(tiny_config("SOLVER.MAX_ITER", 31, data=scenes, output=tmp_path)), []

    def count(_):
        if trainer.iter in (10, 30):
            gc.collect()
            counts.append(sum(type(item) is torch.Tensor for item in gc.get_objects()))

    trainer.register_hooks([CallbackHook(before_step=count)])
    trainer.train()
    assert counts[0] == counts[1]
