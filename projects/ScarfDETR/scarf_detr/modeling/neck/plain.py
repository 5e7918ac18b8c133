"""The detectors' own neck, for the single-modality baselines of Table 8."""

from typing import Any

from detectron2.config import CfgNode, configurable
from detectron2.layers import ShapeSpec

from scarf_runtime.errors import check_choice

from .base import NECK_REGISTRY, Maps
from .merge import MergingNeck


@NECK_REGISTRY.register()
class PlainNeck(MergingNeck):
    """Reads one modality: of a pair, the one in ``slot``."""

    @configurable
    def __init__(self, *, slot: int = 0, **merging: Any):
        super().__init__(**merging)
        self.slot = slot

    @classmethod
    def from_config(cls, cfg: CfgNode, input_shape: dict[str, ShapeSpec]) -> dict[str, Any]:
        modality, modalities = cfg.INPUT.SINGLE_MODALITY, cfg.INPUT.MODALITIES
        check_choice("INPUT.SINGLE_MODALITY, which PlainNeck needs,", modality, modalities)
        return super().from_config(cfg, input_shape) | {"slot": modalities.index(modality)}

    def forward(self, first: Maps | None, second: Maps | None) -> Maps:
        maps = (first, second)[self.slot] or first or second
        assert maps is not None
        return self.merge(maps)
