"""timm's models as backbones, against timm's own feature maps."""

import pytest
import timm
import torch
from safetensors.torch import save_file

from helpers import TIMM, randomise, sample, tiny_model, train_command
from scarf_detr import InputError, Predictor
from scarf_detr.engine.model_options import wrap_blocks
from scarf_detr.modeling import TimmBackbone

HIERARCHIES = ["test_convnext", "mobilenetv3_small_050", "test_resnet", "densenet121"]


def saved(name, folder):
    torch.manual_seed(0)
    save_file(randomise(timm.create_model(name), 0.01).state_dict(), folder / "a.safetensors")
    return str(folder / "a.safetensors")


@pytest.mark.parametrize("strides", [[8, 16, 32], [4, 16]], ids=str)
@pytest.mark.parametrize("name", HIERARCHIES)
@torch.no_grad()
def test_the_maps_are_timms(name, strides, tmp_path):
    ours = TimmBackbone(name=name, weights=saved(name, tmp_path), strides=strides).eval()
    file = {"file": str(tmp_path / "a.safetensors")}
    theirs = timm.create_model(name, True, features_only=True, pretrained_cfg_overlay=file).eval()
    images = torch.randn(2, 3, 64, 96)
    expected = dict(zip(theirs.feature_info.reduction(), theirs(images), strict=True))
    maps = ours(images)
    torch.testing.assert_close(
        maps, {f"stride{x}": expected[x] for x in strides}, rtol=1e-4, atol=1e-4
    )
    assert [x.channels for x in ours.output_shape().values()] == [x.shape[1] for x in maps.values()]


@pytest.mark.parametrize(
    "name", [*HIERARCHIES[:3], "test_vit", "swin_tiny_patch4_window7_224", "hiera_tiny_224"]
)
def test_any_size_trains_every_weight_that_is_not_frozen(name):
    model = tiny_model("DINO", *TIMM, "MODEL.TIMM.NAME", name, "MODEL.BACKBONE.FREEZE_AT", 1)
    wrap_blocks(model, ["backbone"], compile_blocks=False)
    assert model.repeated_blocks()["backbone"]
    sum(model([sample(0, (70, 101)), sample(1, (90, 50), ["infrared"])]).values()).backward()
    trains = [x.requires_grad for x in model.backbone.parameters()]
    assert not trains[0]
    assert any(trains[len(trains) // 2 :])
    assert [n for n, x in model.named_parameters() if x.requires_grad and x.grad is None] == []


def test_a_vit_gets_a_pyramid_and_each_model_its_own_statistics():
    vit = tiny_model("DINO", *TIMM, "MODEL.TIMM.NAME", "test_vit")
    maps, _ = vit.encode([torch.zeros(3, 64, 96)])
    assert [x.shape[2:] for x in maps] == [(8, 12), (4, 6), (2, 3)]
    assert vit.pixel_mean.flatten().tolist() == vit.pixel_std.flatten().tolist() == [127.5] * 3
    other = tiny_model("DINO", *TIMM, "MODEL.TIMM.NAME", "mobilenetv3_small_050")
    assert other.pixel_mean.flatten().tolist() == pytest.approx([123.675, 116.28, 103.53])


@pytest.mark.parametrize("name", ["test_convnext", "test_vit"])
def test_a_run_opens_and_exports_without_its_imagenet_file(name, scenes, cli, tmp_path):
    settings = [*TIMM, "MODEL.TIMM.NAME", name, "MODEL.BACKBONE.WEIGHTS", saved(name, tmp_path)]
    cli(*train_command(scenes, tmp_path / "run", *settings))
    (tmp_path / "a.safetensors").unlink()
    cli("export", "--weights", tmp_path / "run/model_final.pth", "--output", tmp_path / "a.onnx")
    image = scenes.parent / "test/visible/test0000.png"
    files = [tmp_path / "run/model_final.pth", tmp_path / "a.onnx"]
    torch.testing.assert_close(*(Predictor(x)(image).scores for x in files), rtol=0, atol=1e-3)


def test_only_a_model_of_one_size_gets_stretched_images(caplog):
    for name in ("swin_tiny_patch4_window7_224", "hiera_tiny_224"):
        TimmBackbone(name=name, strides=[4, 8])
    assert caplog.messages == [
        "warning: hiera_tiny_224 takes only 224x224, so images are stretched."
    ]


def test_mistakes_are_named(tmp_path):
    for options, message in [
        ({"name": ""}, "MODEL.TIMM.NAME"),
        ({"name": "convnext_tny"}, "Did you mean convnext_tiny"),
        ({"name": "resnet18.nothing"}, "has no model resnet18.nothing"),
        ({"name": "test_convnext", "strides": [2]}, "choose from: 4, 8, 16, 32"),
        ({"name": "test_convnext", "weights": saved("test_resnet", tmp_path)}, "do not fit"),
    ]:
        with pytest.raises(InputError, match=message):
            TimmBackbone(**options)
