"""What an encoder must do, and Deformable DETR's."""

from typing import Any

from detectron2.config import CfgNode, configurable
from detectron2.utils.registry import Registry
from torch import Tensor, nn

from ..layers import flatten_maps
from .layers import EncoderLayer, layer_sizes
from .layout import Layout

ENCODER_REGISTRY = Registry("ENCODER")
ENCODER_REGISTRY.__doc__ = """Encoders, chosen by MODEL.TRANSFORMER.ENCODER and called as (cfg).

The call returns an :class:`Encoder`."""


class Encoder(nn.Module):
    """Mixes the neck's maps, within and across levels, into the tokens that a decoder reads."""

    uses_position = False  # if true, ``forward`` is given the position code of each token

    def forward(self, maps: list[Tensor], position: Tensor | None, layout: Layout) -> Tensor:
        """From a (B, C, H, W) map for each level to (B, N, C) tokens, as ``flatten_maps`` does."""
        raise NotImplementedError

    def repeated_blocks(self) -> list[nn.Module]:
        """The modules that MODEL.ACTIVATION_CHECKPOINTING and MODEL.COMPILE apply to."""
        return [self]


@ENCODER_REGISTRY.register()
class DeformableEncoder(Encoder, nn.ModuleList):
    uses_position = True

    @configurable
    def __init__(self, *, layers: int = 6, **sizes: int):
        """``sizes`` are the arguments of each :class:`EncoderLayer`."""
        super().__init__(EncoderLayer(**sizes) for _ in range(layers))

    @classmethod
    def from_config(cls, cfg: CfgNode) -> dict[str, Any]:
        return {"layers": cfg.MODEL.TRANSFORMER.ENCODER_LAYERS, **layer_sizes(cfg)}

    def forward(self, maps: list[Tensor], position: Tensor | None, layout: Layout) -> Tensor:
        tokens = flatten_maps(maps)
        for layer in self:
            tokens = layer(tokens, position, layout)
        return tokens

    def repeated_blocks(self) -> list[nn.Module]:
        return list(self)
