"""Align-DETR (Cai et al., 2024): DINO's graph, trained so that scores tell a box's quality."""

from typing import Any

from detectron2.config import CfgNode, configurable

from ..losses import AlignCriterion
from .base import DETECTOR_REGISTRY
from .dino import DINO


@DETECTOR_REGISTRY.register()
class AlignDETR(DINO):
    criterion = AlignCriterion()

    @configurable
    def __init__(self, *, early_matches: int = 2, **dino: Any):
        super().__init__(**dino)
        self.early_matches = early_matches

    @classmethod
    def from_config(cls, cfg: CfgNode) -> dict[str, Any]:
        return super().from_config(cfg) | {"early_matches": cfg.MODEL.ALIGN_DETR.EARLY_MATCHES}

    def matches_per_object(self) -> list[int]:
        # The last layer alone is one-to-one, which is what makes suppression needless.
        return [self.early_matches] * (len(self.transformer.decoder) - 1) + [1, self.early_matches]
