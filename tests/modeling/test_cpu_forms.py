"""What the model does to save time and memory changes no result."""

from copy import deepcopy

import pytest
import torch
from torch.utils.checkpoint import checkpoint
from torch.utils.flop_counter import FlopCounterMode

from helpers import assert_same_detections, randomise, sample, tiny_config, tiny_model
from scarf_detr import Predictor
from scarf_detr.engine import Trainer
from scarf_detr.modeling import Padding, optimise_for_cpu
from scarf_detr.modeling.backbone.swin import SwinBlock, Windows
from scarf_detr.modeling.layers import MLP
from scarf_detr.modeling.transformer.layers import EncoderLayer
from scarf_detr.modeling.transformer.layout import Layout, _remembered


def encoder_layer():
    layout = Layout([(32, 40), (16, 20)], Padding([(128, 160), (100, 90)], (128, 160)), "cpu")
    return EncoderLayer(128, 4, 2, 4, 512), (*torch.randn(2, 2, 1600, 128), layout)


def swin_block():
    return SwinBlock(96, 7, 0.0), (torch.randn(2, 1600, 96), Windows.plan(32, 50, 7, 3, "cpu"))


def run(make, prepare=optimise_for_cpu, dtype=None, call=lambda block, *x: block(*x)):
    """The output and the gradients; and the bytes that autograd added between the two passes."""
    torch.manual_seed(0)
    block, inputs = make()
    leaves = [x.requires_grad_() for x in inputs[:-1]] + list(randomise(block).parameters())
    prepare(block)
    with (
        torch.autocast("cpu", dtype, enabled=bool(dtype), cache_enabled=False),
        torch.profiler.profile(profile_memory=True) as profile,
    ):
        output = call(block, *inputs)
    kept = sum(event.self_cpu_memory_usage for event in profile.events())
    return [output, *torch.autograd.grad(output, leaves, torch.randn_like(output))], kept


def assert_alike(actual, expected, tolerance):
    for a, b in zip(actual, expected, strict=True):
        assert (a - b).norm() <= tolerance * b.norm()


@pytest.mark.parametrize(("dtype", "tolerance"), [(None, 2e-3), (torch.bfloat16, 2e-2)])
@pytest.mark.parametrize("make", [encoder_layer, swin_block])
def test_less_is_kept_for_the_same_gradients(make, dtype, tolerance):
    (actual, lean), (expected, whole) = run(make, dtype=dtype), run(make, lambda x: x, dtype)
    assert_alike(actual, expected, tolerance)
    assert lean < whole * (0.95 if dtype else 0.8)


@pytest.mark.parametrize("make", [encoder_layer, swin_block])
def test_under_checkpointing_and_inference_mode(make):
    expected, _ = run(make, lambda x: x)
    actual, _ = run(make, call=lambda *call: checkpoint(*call, use_reentrant=False))
    assert_alike(actual, expected, 2e-3)
    torch.manual_seed(0)
    block, inputs = make()
    optimise_for_cpu(randomise(block))
    with torch.inference_mode():
        assert_alike([block(*inputs)], expected[:1], 1e-5)


@pytest.mark.parametrize("shape", [(300, 96), (2, 3, 50, 128), (255, 96)])
@pytest.mark.parametrize("bias", [False, True])
def test_a_linear_layer_as_a_convolution(shape, bias, monkeypatch):
    """Small whole numbers make every sum exact, in any order."""
    monkeypatch.setattr("scarf_detr.modeling.cpu.mkl_is_slow", lambda: True)
    torch.manual_seed(0)
    plain = torch.nn.Linear(shape[-1], 100, bias)
    for weight in plain.parameters():
        weight.data.random_(-2, 3)
    swapped, results, calls = deepcopy(optimise_for_cpu(deepcopy(plain))), [], []
    strided = torch.randint(-2, 3, (*shape, 2)).float()[..., 0]
    for layer in (plain, swapped):
        with torch.profiler.profile() as profile:
            output = layer(x := strided.requires_grad_()).relu_()
        results.append([output, *torch.autograd.grad(output.sum(), [x, *layer.parameters()])])
        calls.append("aten::mkldnn_convolution" in {event.name for event in profile.events()})
    torch.testing.assert_close(*results, rtol=0, atol=0)
    assert calls == [False, shape[0] != 255]


def test_a_hook_on_a_layer_sees_every_row():
    mlp, seen = optimise_for_cpu(MLP(128, 256, 128)), []
    mlp.layers[1].register_forward_hook(lambda _, inputs, output: seen.append(len(output)))
    mlp(torch.randn(3000, 128))
    assert sum(seen) == 3000


def test_a_remembered_layout_serves_any_later_model_and_mode():
    batch = [sample(0, (72, 88))]

    def losses(temperature):
        model = tiny_model("DINO", "MODEL.TRANSFORMER.POSITION_TEMPERATURE", temperature)
        return model, torch.stack(list(model(batch).values()))

    _remembered.cache_clear()
    model, expected = losses(20.0)
    _remembered.cache_clear()
    with torch.inference_mode():
        model.eval()(batch)
    assert not torch.equal(losses(10000.0)[1], expected)
    assert torch.equal(losses(20.0)[1], expected)
    assert _remembered.cache_info().hits


@torch.no_grad()
def test_a_whole_model_keeps_its_weights_detections_and_flops():
    wide = ["MODEL.NECK.CHANNELS", 128, "MODEL.TRANSFORMER.FFN_CHANNELS", 64]
    plain = tiny_model("DINO", "MODEL.RESNETS.NORM", "FrozenBN", *wide).eval()
    swapped = optimise_for_cpu(deepcopy(plain))
    torch.testing.assert_close(swapped.state_dict(), plain.state_dict(), rtol=0, atol=0)
    batch, found, flops, calls = [sample(0, (320, 416))], [], [], []
    for model in (plain, swapped):
        with torch.profiler.profile() as profile:
            found.append(model(batch)[0]["instances"])
        calls.append([event.name for event in profile.events()])
        with FlopCounterMode(display=False) as counter:
            model(batch)
        flops.append(counter.get_total_flops())
    assert_same_detections(*found)
    assert flops[0] == flops[1]
    assert ["aten::batch_norm" in names for names in calls] == [True, False]
    assert calls[1].count("aten::max_pool2d") == 2 * calls[0].count("aten::max_pool2d")


def test_the_trainer_and_the_predictor_swap_by_themselves(scenes, trained, tmp_path):
    def mlp_types(model):
        return {type(module).__name__ for module in model.modules() if isinstance(module, MLP)}

    assert mlp_types(tiny_model()) == {"MLP"}
    assert mlp_types(optimise_for_cpu(tiny_model().to("meta"))) == {"MLP"}
    assert mlp_types(Trainer(tiny_config(data=scenes, output=tmp_path)).model) == {"FusedMLP"}
    assert mlp_types(Predictor(trained / "model_final.pth").model) == {"FusedMLP"}
