import re

import pytest
import torch
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.utils.flop_counter import FlopCounterMode

from helpers import sample, tiny_model
from scarf_detr.inference.profiling import count_flops
from scarf_detr.ops import ms_deform_attn


@torch.no_grad()
def test_the_parts_flops_are_the_whole_models_with_attention_and_sampling(monkeypatch):
    model = tiny_model().eval()
    pair, one = (count_flops(model, (64, 96), cameras) for cameras in (2, 1))
    assert (pair[0], pair[2]) == (2 * one[0], one[2])
    # In plain PyTorch, attention is two products that torch counts, and sampling is grid_sample.
    with sdpa_kernel(SDPBackend.MATH), FlopCounterMode(display=False) as counter:
        model([sample(0, (64, 96))])
    assert counter.get_total_flops() == sum(pair)
    monkeypatch.setattr("scarf_detr.ops.sampling.has_kernel", lambda _: False)
    assert count_flops(model, (64, 96), 2) == pair


def test_a_sample_costs_four_multiply_adds_a_channel():
    value, places = torch.rand(1, 6, 2, 8), torch.rand(1, 5, 2, 1, 3, 2)
    with FlopCounterMode(display=False) as counter:
        ms_deform_attn(value, torch.tensor([[2, 3]]), torch.tensor([0]), places, places[..., 0])
    assert counter.get_total_flops() == 5 * 2 * 3 * 8 * 4 * 2


@pytest.mark.parametrize("source", ["--weights", "--config-file"])
def test_the_command(source, trained, cli, monkeypatch):
    monkeypatch.setattr("scarf_detr.inference.profiling.time_parts.__defaults__", (0,))
    monkeypatch.setattr("scarf_detr.modeling.backbone.imagenet._download", None)
    name = trained / "model_final.pth" if source == "--weights" else "realtime/scarf_nano.yaml"
    printed = cli("profile", source, name, "--size", "160x96")
    assert "At 160x96" in printed
    rows = [re.findall(r"[\d.]+", line) for line in printed.splitlines()[-4:]]
    *parts, total = torch.tensor([list(map(float, row)) for row in rows])
    assert (total > 0).tolist() == [True] * 5
    torch.testing.assert_close(sum(parts), total, rtol=0, atol=0.021)
