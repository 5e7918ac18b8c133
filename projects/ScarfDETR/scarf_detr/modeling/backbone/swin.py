"""Swin Transformer (Liu et al., 2021) as detectors use it: any image size, a norm on each output.

Maps are padded to whole windows before the shift, and every second block shifts however small the
map is. MMDetection does the same; timm does neither, so it agrees only on large, even sizes.
"""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple, Self

import torch
import torch.nn.functional as F
from detectron2.config import CfgNode
from detectron2.layers import ShapeSpec
from detectron2.modeling import BACKBONE_REGISTRY, Backbone
from torch import Tensor, nn
from torchvision.ops import StochasticDepth

from scarf_runtime.errors import check_choice

from ..layers import MLP
from .imagenet import imagenet_source, load_imagenet
from .swin_weights import convert_swin

_HEAD_WIDTH = 32
VARIANTS = {  # width, depths
    "tiny": (96, (2, 2, 6, 2)),
    "small": (96, (2, 2, 18, 2)),
    "base": (128, (2, 2, 18, 2)),
    "large": (192, (2, 2, 18, 2)),
}
_STAGES = ("stage1", "stage2", "stage3", "stage4")


class Windows(NamedTuple):
    """Padding, shifting and cutting into windows, as one gather each way."""

    to_windows: Tensor  # (windows * area,) tokens; H * W stands for padding
    to_map: Tensor  # (H * W,) the inverse
    mask: Tensor | None  # (windows, 1, area, area), between pixels that the shift brought together

    @classmethod
    def plan(cls, height: int, width: int, size: int, shift: int, device: torch.device) -> Self:
        def axis(length: int) -> tuple[Tensor, Tensor]:
            padded = -(-length // size) * size
            source = (torch.arange(padded, device=device) + shift) % padded
            return source.view(-1, size), (source < shift).view(-1, size)

        (rows, rows_wrapped), (columns, columns_wrapped) = axis(height), axis(width)
        y, x = rows[:, None, :, None], columns[None, :, None, :]
        to_windows = torch.where((y < height) & (x < width), y * width + x, height * width)
        to_map = to_windows.flatten().argsort()[: height * width]
        mask = None
        if shift:
            region = 2 * rows_wrapped[:, None, :, None] + columns_wrapped[None, :, None, :]
            region = region.view(-1, 1, size * size)
            mask = (region[..., None] != region[..., None, :]) * -100.0
        return cls(to_windows.flatten(), to_map, mask)

    def cut(self, tokens: Tensor) -> Tensor:
        """(B, H * W, C) to (B, windows * area, C)."""
        return F.pad(tokens, (0, 0, 0, 1)).index_select(1, self.to_windows)


class WindowAttention(nn.Module):
    bias_index: Tensor

    def __init__(self, width: int, window: int):
        super().__init__()
        self.heads = width // _HEAD_WIDTH
        self.qkv = nn.Linear(width, 3 * width)
        self.proj = nn.Linear(width, width)
        self.bias_table = nn.Parameter(torch.empty((2 * window - 1) ** 2, self.heads))
        nn.init.trunc_normal_(self.bias_table, std=0.02)
        places = torch.cartesian_prod(torch.arange(window), torch.arange(window))
        dy, dx = (places[:, None] - places + window - 1).unbind(-1)
        self.register_buffer("bias_index", dy * (2 * window - 1) + dx, persistent=False)

    def forward(self, tokens: Tensor, windows: Windows) -> Tensor:
        batch, _, width = tokens.shape
        area = len(self.bias_index)
        qkv = self.qkv(windows.cut(tokens)).view(-1, area, 3, self.heads, _HEAD_WIDTH)
        query, key, value = (part.transpose(1, 2) for part in qkv.unbind(2))
        bias = self.bias_table.t()[None, :, self.bias_index]
        if windows.mask is not None:
            bias = (bias + windows.mask).expand(batch, -1, -1, -1, -1).flatten(0, 1)
        x = F.scaled_dot_product_attention(query, key, value, bias.to(query.dtype))
        x = x.transpose(1, 2).reshape(batch, -1, width)
        return self.proj(x.index_select(1, windows.to_map))


class SwinBlock(nn.Module):
    def __init__(self, width: int, window: int, drop_path: float):
        super().__init__()
        self.norm1 = nn.LayerNorm(width)
        self.attn = WindowAttention(width, window)
        self.norm2 = nn.LayerNorm(width)
        self.mlp = MLP(width, 4 * width, width, gelu=True)
        self.drop_path = StochasticDepth(drop_path, "row")

    def forward(self, x: Tensor, windows: Windows) -> Tensor:
        x = x + self.drop_path(self.attn(self.norm1(x), windows))
        return x + self.drop_path(self.mlp(self.norm2(x)))


class PatchEmbedding(nn.Module):
    def __init__(self, width: int):
        super().__init__()
        self.proj = nn.Conv2d(3, width, kernel_size=4, stride=4)
        self.norm = nn.LayerNorm(width)

    def forward(self, x: Tensor) -> Tensor:
        x = F.pad(x, (0, -x.shape[3] % 4, 0, -x.shape[2] % 4))
        x = self.proj(x.contiguous(memory_format=torch.channels_last))
        return self.norm(x.permute(0, 2, 3, 1))


class PatchMerging(nn.Module):
    """Halves a map. A 2x2 cell's channels are ordered (column, row, channel), as the authors'."""

    def __init__(self, in_width: int):
        super().__init__()
        self.norm = nn.LayerNorm(4 * in_width)
        self.reduction = nn.Linear(4 * in_width, 2 * in_width, bias=False)

    def forward(self, x: Tensor) -> Tensor:
        x = F.pad(x, (0, 0, 0, x.shape[2] % 2, 0, x.shape[1] % 2))
        cells = x.unflatten(2, (-1, 2)).unflatten(1, (-1, 2)).permute(0, 1, 3, 4, 2, 5)
        return self.reduction(self.norm(cells.flatten(3)))


class SwinStage(nn.Module):
    """Downsamples, then attends. Returns a (B, H, W, C) map."""

    def __init__(self, downsample: nn.Module, width: int, window: int, drop_paths: list[float]):
        super().__init__()
        self.window = window
        self.downsample = downsample
        self.blocks = nn.ModuleList(SwinBlock(width, window, rate) for rate in drop_paths)

    def forward(self, x: Tensor) -> Tensor:
        x = self.downsample(x)
        height, width = map(int, x.shape[1:3])
        shifts = (0, self.window // 2)
        plans = [Windows.plan(height, width, self.window, shift, x.device) for shift in shifts]
        x = x.flatten(1, 2)
        for index, block in enumerate(self.blocks):
            x = block(x, plans[index % 2])
        return x.unflatten(1, (height, width))


class SwinTransformer(Backbone):
    """Outputs are named ``stage1`` to ``stage4``, at strides 4 to 32."""

    def __init__(
        self,
        *,
        width: int,
        depths: Sequence[int],
        window: int = 7,
        drop_path: float = 0.0,
        out_features: Sequence[str] = _STAGES,
        freeze_at: int = 0,
    ):
        super().__init__()
        self.window = window
        self._out_features = list(out_features)
        self._out_feature_channels = {name: width << i for i, name in enumerate(_STAGES)}
        self._out_feature_strides = {name: 4 << i for i, name in enumerate(_STAGES)}
        rates = torch.linspace(0, drop_path, sum(depths), device="cpu").split(list(depths))
        self.stages = nn.ModuleList(
            SwinStage(
                PatchMerging(width << (i - 1)) if i else PatchEmbedding(width),
                width << i,
                window,
                rates[i].tolist(),
            )
            for i in range(1 + max(map(_STAGES.index, out_features)))
        )
        self.out_norms = nn.ModuleDict(
            {name: nn.LayerNorm(self._out_feature_channels[name]) for name in out_features}
        )
        for module in self.modules():
            if isinstance(module, nn.Linear):
                nn.init.trunc_normal_(module.weight, std=0.02)
                if module.bias is not None:
                    nn.init.zeros_(module.bias)
        # As in Detectron2's ResNet: 1 is the stem, 2 the first stage too, and so on.
        for part in [self.stages[0].downsample, *self.stages][:freeze_at]:
            part.requires_grad_(False)

    def forward(self, x: Tensor) -> dict[str, Tensor]:
        maps = {}
        for name, stage in zip(_STAGES, self.stages, strict=False):
            x = stage(x)
            if name in self.out_norms:
                maps[name] = self.out_norms[name](x).permute(0, 3, 1, 2)
        return maps

    def repeated_blocks(self) -> list[nn.Module]:
        return [module for module in self.modules() if isinstance(module, SwinBlock)]

    def load_imagenet(self, source: str) -> None:
        load_imagenet(self, source, partial(convert_swin, window=self.window), fresh="out_norms.")


@BACKBONE_REGISTRY.register()
def build_scarf_swin_backbone(cfg: CfgNode, input_shape: ShapeSpec) -> SwinTransformer:
    options = cfg.MODEL.SCARF_SWIN
    check_choice("MODEL.SCARF_SWIN.VARIANT", options.VARIANT, VARIANTS)
    for name in options.OUT_FEATURES:
        check_choice("MODEL.SCARF_SWIN.OUT_FEATURES", name, _STAGES)
    width, depths = VARIANTS[options.VARIANT]
    backbone = SwinTransformer(
        width=width,
        depths=depths,
        window=options.WINDOW_SIZE,
        drop_path=options.DROP_PATH_RATE,
        out_features=options.OUT_FEATURES,
        freeze_at=cfg.MODEL.BACKBONE.FREEZE_AT,
    )
    if source := imagenet_source(cfg):
        backbone.load_imagenet(source)
    return backbone
