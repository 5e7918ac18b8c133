"""A host's backbone and its projection to the hidden width, which both modalities share.

The neck comes after the projection: at a ResNet-50's 2,048 channels it would outweigh the detector.
"""

import re
from typing import Any

import torch
from detectron2.config import CfgNode
from detectron2.layers import ShapeSpec
from detectron2.modeling import BACKBONE_REGISTRY, Backbone
from torch import Tensor, nn

from ..layers import zero_from_every_weight
from ..neck import DetectorInput
from .families import family_of
from .host import build_host
from .library import moved, part_of
from .processor import pixel_statistics


class HubBackbone(Backbone):
    def __init__(self, host: Any, pixels: list[list[float]]):
        """
        Args:
            pixels: the mean and deviation, in place of MODEL.PIXEL_MEAN and MODEL.PIXEL_STD.
        """
        super().__init__()
        self.family = family = family_of(host.config)
        self.pixel_statistics, self.renames = pixels, family.renames
        self.stored_settings = host.stored_settings | {"MODEL.HUB.PIXELS": pixels}
        self._hosts = [host]  # in a list, so that its weights do not count as the backbone's
        self.body = part_of(host, f"model.{family.body}")
        if set(part_of(host.model, family.backbone).parameters()) != set(self.body.parameters()):
            raise moved(f"the backbone has weights outside {family.body}")
        projection: Any = part_of(host.model, family.projection) if family.projection else []
        is_list = isinstance(projection, nn.ModuleList | list)
        self.projections = nn.ModuleList(projection if is_list else [projection])
        widths = enumerate(family.widths(self.projections))
        self._shapes = {f"level{i}": DetectorInput(channels=width) for i, width in widths}

    def hand_over_host(self) -> Any:
        """The whole host, for the detector to take the rest of."""
        return self._hosts.pop()

    @property
    def size_divisibility(self) -> int:
        return self.family.size_divisibility

    def output_shape(self) -> dict[str, ShapeSpec]:
        return dict(self._shapes)

    def depths(self) -> dict[str, int]:
        """For SOLVER.LAYER_DECAY: how far below a ViT's output each of its weights lies."""
        names = [name for name, _ in self.named_parameters()]
        layers = {x: int(found[1]) for x in names if (found := re.search(r"\.layer\.(\d+)\.", x))}
        if not layers:
            return {}
        layers |= {name: -1 for name in names if ".embeddings." in name}
        top = max(layers.values()) + 1
        return {name: top - layer for name, layer in layers.items()}

    def forward(self, x: Tensor) -> dict[str, Tensor]:
        maps = self.family.features(self.body, x.contiguous(memory_format=torch.channels_last))
        if self.projections:
            maps = self._projected(maps[-len(self.projections) :])
        if self.training:  # a ViT has weights that a detector never uses, such as its mask token
            maps[-1] = maps[-1] + zero_from_every_weight(self.body)
        return dict(zip(self._shapes, maps, strict=True))

    def _projected(self, features: list[Tensor]) -> list[Tensor]:
        maps: list[Tensor] = []
        for level, projection in enumerate(self.projections):
            # Deformable DETR adds levels: the first from the last stage, the rest from each other.
            source = features[min(level, len(features) - 1)] if level <= len(features) else maps[-1]
            maps.append(projection(source))
        return maps


@BACKBONE_REGISTRY.register()
def build_scarf_hub_backbone(cfg: CfgNode, input_shape: ShapeSpec) -> HubBackbone:
    host = build_host(cfg)
    return HubBackbone(host, pixel_statistics(cfg, family_of(host.config)))
