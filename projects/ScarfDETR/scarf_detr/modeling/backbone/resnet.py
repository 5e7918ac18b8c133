"""Detectron2's ResNet in the form that ImageNet weights have."""

from collections.abc import Sequence

import torch
from detectron2.config import CfgNode
from detectron2.layers import ShapeSpec
from detectron2.modeling import BACKBONE_REGISTRY
from detectron2.modeling.backbone.resnet import BasicBlock, BasicStem, BottleneckBlock, ResNet
from torch import Tensor

from scarf_runtime.errors import check_choice

from ...weights import rename
from .imagenet import imagenet_source, load_imagenet

_BLOCKS = {
    10: (1, 1, 1, 1),
    18: (2, 2, 2, 2),
    34: (3, 4, 6, 3),
    50: (3, 4, 6, 3),
    101: (3, 4, 23, 3),
}

# From the names of timm, torchvision and MMDetection.
_RENAMES = [
    (r"^(conv1|bn1)\.", r"stem.\1."),
    (r"^layer(\d)", lambda match: f"res{int(match[1]) + 1}"),
    (r"\.bn(\d)\.", r".conv\1.norm."),
    (r"\.downsample\.0\.", ".shortcut."),
    (r"\.downsample\.1\.", ".shortcut.norm."),
]


def convert_resnet(weights: dict[str, Tensor]) -> dict[str, Tensor]:
    return {
        rename(name, _RENAMES): tensor
        for name, tensor in weights.items()
        if not name.startswith("fc.") and not name.endswith("num_batches_tracked")
    }


class ScarfResNet(ResNet):
    """A ResNet whose bottlenecks have their stride in the 3x3 convolution."""

    def __init__(
        self,
        *,
        depth: int,
        width: int = 64,
        norm: str = "FrozenBN",
        out_features: Sequence[str] = ("res3", "res4", "res5"),
        freeze_at: int = 0,
    ):
        stages, channels = [], width
        for index, count in enumerate(_BLOCKS[depth]):
            narrow = width << index
            block, shape = BasicBlock, {"out_channels": narrow}
            if depth >= 50:
                block = BottleneckBlock
                shape = {"out_channels": 4 * narrow, "bottleneck_channels": narrow}
            strides = [2 if index else 1] + [1] * (count - 1)
            stages.append(
                ResNet.make_stage(
                    block, count, in_channels=channels, stride_per_block=strides, norm=norm, **shape
                )
            )
            channels = shape["out_channels"]
        stem = BasicStem(3, width, norm=norm)
        super().__init__(stem, stages, out_features=list(out_features), freeze_at=freeze_at)
        # With channels last, the neck's tokens are views of these maps. But oneDNN 3.7 then writes
        # out of bounds in the backward pass of a shortcut with fewer channels than a vector has.
        self.layout = torch.channels_last if width >= 16 else torch.contiguous_format

    def forward(self, x: Tensor) -> dict[str, Tensor]:
        return super().forward(x.contiguous(memory_format=self.layout))

    def load_imagenet(self, source: str) -> None:
        load_imagenet(self, source, convert_resnet, fresh="num_batches_tracked")


@BACKBONE_REGISTRY.register()
def build_scarf_resnet_backbone(cfg: CfgNode, input_shape: ShapeSpec) -> ScarfResNet:
    options = cfg.MODEL.RESNETS
    check_choice("MODEL.RESNETS.DEPTH", options.DEPTH, _BLOCKS)
    check_choice("MODEL.RESNETS.NORM", options.NORM, ["FrozenBN", "BN", "SyncBN", "GN"])
    for name in options.OUT_FEATURES:
        check_choice("MODEL.RESNETS.OUT_FEATURES", name, ["res2", "res3", "res4", "res5"])
    backbone = ScarfResNet(
        depth=options.DEPTH,
        width=options.STEM_OUT_CHANNELS,
        norm=options.NORM,
        out_features=options.OUT_FEATURES,
        freeze_at=cfg.MODEL.BACKBONE.FREEZE_AT,
    )
    if source := imagenet_source(cfg):
        backbone.load_imagenet(source)
    return backbone
