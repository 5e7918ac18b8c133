"""Every module calls its own layers, so the tools that people use on torch models work."""

import pytest
import torch
from torch import nn

from helpers import DETECTORS, sample, tiny_model
from scarf_detr.modeling import optimise_for_cpu

SWIN = ["MODEL.BACKBONE.NAME", "build_scarf_swin_backbone", "MODEL.SCARF_SWIN.VARIANT", "tiny"]
SWIN += ["MODEL.SCARF_SWIN.OUT_FEATURES", ["stage2"], "MODEL.SCARF_SWIN.DROP_PATH_RATE", 0.0]
WIDE = ["MODEL.NECK.CHANNELS", 128, "MODEL.TRANSFORMER.FFN_CHANNELS", 64]
WIDE += ["MODEL.RESNETS.NORM", "FrozenBN"]
FORMS = pytest.mark.parametrize("form", [lambda x: x, optimise_for_cpu], ids=["plain", "cpu"])


@FORMS
@pytest.mark.parametrize("settings", [*([name] for name in DETECTORS), ["DINO", *SWIN]], ids=str)
@pytest.mark.parametrize("cameras", [["visible", "infrared"], ["infrared"]], ids=len)
def test_a_hook_on_any_layer_is_called(form, settings, cameras):
    model, called = form(tiny_model(*settings, *WIDE)), set()
    layers = [x for x in model.modules() if x.state_dict() and not list(x.children())]
    layers = [x for x in layers if not isinstance(x, nn.ParameterList)]
    for layer in layers:
        layer.register_forward_hook(lambda module, *_: called.add(module))
    model([sample(0, (192, 256), cameras)])
    names = {module: name for name, module in model.named_modules()}
    assert [names[layer] for layer in layers if layer not in called] == []


@FORMS
@pytest.mark.filterwarnings("ignore:.*quantiz")
@torch.no_grad()
def test_dynamic_quantisation_reaches_every_linear_layer(form):
    model, batch = form(tiny_model("DINO", *SWIN, *WIDE)).eval(), [sample(0, (192, 256))]
    quantised = torch.ao.quantization.quantize_dynamic(model, {nn.Linear})
    assert not [x for x in quantised.modules() if type(x) is nn.Linear]
    before, after = (x(batch)[0]["instances"].scores for x in (model, quantised))
    assert 0 < (before - after).abs().max() < 0.02


class LoRA(nn.Module):
    def __init__(self, base):
        super().__init__()
        self.base = base
        self.down, self.up = nn.Linear(base.in_features, 2), nn.Linear(2, base.out_features)

    def forward(self, x):
        return self.base(x) + 0.1 * self.up(self.down(x))


@FORMS
def test_an_adapter_around_any_linear_layer_trains(form):
    model = form(tiny_model("DINO", *SWIN, *WIDE)).requires_grad_(False)
    for name, layer in list(model.named_modules()):
        if type(layer) is nn.Linear:
            model.set_submodule(name, LoRA(layer))
    sum(model([sample(0, (192, 256))]).values()).backward()
    adapters = {name: x for name, x in model.named_parameters() if x.requires_grad}
    assert len(adapters) > 100
    assert [name for name, x in adapters.items() if x.grad is None] == []
