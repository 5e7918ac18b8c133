"""Our real-time DETR: a dense head proposes boxes, and a short decoder refines and scores them."""

from typing import Any

import torch
import torch.nn.functional as F
from detectron2.config import CfgNode, configurable
from torch import Tensor

from ..layers import flatten_maps
from ..losses import MatchabilityCriterion
from ..structures import Padding, Targets
from ..transformer import Denoiser, Head, Memory, Predictions, Transformer, pick
from .base import DETECTOR_REGISTRY
from .dense_head import DenseHead
from .dino import DINO

_MATCHES = 3  # the queries that an object gets. That learns faster than one, but needs NMS
_OFF_PEAK = 2.0  # what a token's logit loses in the ranking if a neighbour's is higher


class RelativeHead(Head):
    """Moves a box by shares of its own size, so that small objects are placed as well as large."""

    def move(self, x: Tensor, box_logits: Tensor) -> Tensor:
        centres, sizes = box_logits.sigmoid().split(2, dim=-1)
        shifts, growth = (0.2 * self.box(x).float()).split(2, dim=-1)
        return torch.cat([centres + shifts * sizes, sizes * growth.clamp(max=2).exp()], dim=-1)


@DETECTOR_REGISTRY.register()
class RealTimeDETR(DINO):
    """As in RT-DETR, padding is part of the picture, so that a token is always a stride wide."""

    criterion = MatchabilityCriterion()
    averages_over_matches = True
    size_divisibility = 32

    @configurable
    def __init__(self, **dino: Any):
        super().__init__(**dino | {"learned_queries": False})
        self.dense = DenseHead(self.transformer.channels, self.transformer.num_classes)

    @classmethod
    def from_config(cls, cfg: CfgNode) -> dict[str, Any]:
        return {
            "transformer": Transformer(cfg, head=RelativeHead, proposes=False),
            "denoiser": Denoiser(cfg),
            "num_queries": cfg.MODEL.DETECTOR.NUM_QUERIES,
            "detections_per_image": cfg.TEST.DETECTIONS_PER_IMAGE,
        }

    def matches_per_object(self) -> list[int]:
        return [_MATCHES] * len(self.transformer.decoder)

    def start_queries(self, memory: Memory) -> tuple[Tensor, Predictions]:
        with torch.no_grad():
            logits = self.dense.classifier(memory.tokens).float()
            # Several neighbours learn each object. Peaks go first, so that queries last for all.
            best = logits.amax(-1, keepdim=True)
            around = flatten_maps([F.max_pool2d(x, 3, 1, 1) for x in memory.layout.maps(best)])
            ranking = torch.where(best < around, best - _OFF_PEAK, best)[..., 0]
            chosen = ranking.topk(min(self.num_queries, int(ranking.shape[1])), dim=1).indices
        tokens = pick(memory.tokens, chosen)
        edge_logits = self.dense.edge_logits(tokens).detach()
        boxes = self.dense.boxes(edge_logits, pick(memory.layout.cells, chosen))
        return self.transformer.query_features(tokens), Predictions(pick(logits, chosen), boxes)

    def extra_losses(self, memory: Memory, padding: Padding, targets: Targets) -> dict[str, Tensor]:
        return self.dense.losses(memory, targets)

    def losses(self, maps: list[Tensor], padding: Padding, targets: Targets) -> dict[str, Tensor]:
        return super().losses(maps, padding.as_picture(), targets.in_padded(padding))

    def last_predictions(self, maps: list[Tensor], padding: Padding) -> Predictions:
        logits, boxes = super().last_predictions(maps, padding.as_picture())
        return Predictions(logits, boxes / padding.shares(boxes)[:, None])
