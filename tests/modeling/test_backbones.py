"""ImageNet weights in each layout give what their own library's model gives."""

import pytest
import timm
import torch
import torchvision
from safetensors.torch import save_file
from torch.testing import assert_close

from helpers import randomise
from scarf_detr import InputError
from scarf_detr.modeling import ScarfResNet, SwinTransformer

SWIN = {"embed_dim": 32, "depths": [2, 2, 2, 2], "num_heads": [1, 2, 4, 8], "window_size": 4}


def our_swin(source, window=4):
    swin = SwinTransformer(width=32, depths=[2, 2, 2, 2], window=window).eval()
    swin.load_imagenet(str(source))
    return swin


def assert_same_stages(swin, stages, image):
    for ours, theirs in zip(swin(image).values(), stages, strict=True):
        expected = torch.nn.functional.layer_norm(theirs, theirs.shape[-1:])
        assert_close(ours.permute(0, 2, 3, 1), expected, rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize("depth", [18, 50])
@torch.no_grad()
def test_resnet_from_torchvision(depth, tmp_path):
    theirs = randomise(torchvision.models.get_model(f"resnet{depth}"), 0.01)
    theirs(torch.randn(4, 3, 64, 64) + 1)  # so that the statistics are not 0 and 1
    torch.save(theirs.state_dict(), tmp_path / "weights.pth")
    ours, image = ScarfResNet(depth=depth), torch.randn(1, 3, 67, 90)
    ours.load_imagenet(str(tmp_path / "weights.pth"))
    expected = torch.nn.Sequential(*list(theirs.eval().children())[:-2])(image)
    assert_close(ours(image)["res5"], expected, rtol=1e-4, atol=1e-4 * expected.max().item())


@pytest.mark.parametrize("layout", ["timm", "authors"])
@torch.no_grad()
def test_swin_from_timm_and_its_authors(layout, tmp_path):
    theirs = randomise(timm.models.SwinTransformer(img_size=256, **SWIN)).eval()
    weights, image = theirs.state_dict(), torch.randn(2, 3, 256, 256)
    if layout == "authors":  # a merge ends a stage
        for stage in range(1, 4):
            weights = {
                n.replace(f"{stage}.downsample", f"{stage - 1}.downsample"): x
                for n, x in weights.items()
            }
        weights = {"model": weights | {"layers.0.blocks.1.attn_mask": torch.zeros(1)}}
    torch.save(weights, tmp_path / "weights.pth")
    stages = theirs.forward_intermediates(image, intermediates_only=True)
    assert_same_stages(
        our_swin(tmp_path / "weights.pth"), [x.permute(0, 2, 3, 1) for x in stages], image
    )
    assert our_swin(tmp_path / "weights.pth", window=6).stages[0].blocks[
        0
    ].attn.bias_table.shape == (121, 1)


@torch.no_grad()
def test_swin_from_transformers(tmp_path):
    from transformers import SwinConfig, SwinForImageClassification

    theirs = randomise(SwinForImageClassification(SwinConfig(image_size=256, **SWIN))).eval()
    theirs.save_pretrained(tmp_path)
    image = torch.randn(1, 3, 256, 256)
    ours = our_swin(tmp_path / "model.safetensors")
    ours.out_norms["stage4"] = theirs.swin.layernorm
    assert_close(
        ours(image)["stage4"].flatten(2).mT,
        theirs.swin(image).last_hidden_state,
        rtol=1e-4,
        atol=1e-4,
    )


def test_a_name_is_fetched_from_the_hub_and_a_missing_file_is_not(tmp_path, monkeypatch):
    weights = torchvision.models.resnet18().state_dict()
    save_file(weights, tmp_path / "model.safetensors")

    def download(name, file):
        if name != "timm/resnet18.a1_in1k":
            raise ConnectionError
        return tmp_path / file

    monkeypatch.setattr("huggingface_hub.hf_hub_download", download)
    ours = ScarfResNet(depth=18)
    ours.load_imagenet("timm/resnet18.a1_in1k")
    assert torch.equal(ours.stem.conv1.weight, weights["conv1.weight"])
    for source, message in [
        ("timm/typo", "huggingface.co"),
        ("weights/r18.pth", "no such weights file"),
    ]:
        with pytest.raises(InputError, match=message):
            ours.load_imagenet(source)
    with pytest.raises(InputError, match=r"do not fit .*wrong shape"):
        ScarfResNet(depth=50).load_imagenet("timm/resnet18.a1_in1k")
