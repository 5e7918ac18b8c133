"""Co-DINO (Zong et al., 2023): DINO, with one-to-many heads that train its encoder and decoder."""

from typing import Any

import torch
import torch.nn.functional as F
from detectron2.config import configurable
from torch import Tensor, nn

from ..auxiliary import ATSS, Assigned, Pyramid, RegionHead, RegionProposer
from ..boxes import centred, inverse_sigmoid
from ..losses import Matches, QualityCriterion, name_losses, normaliser
from ..structures import Padding, Targets
from ..transfer import constant, send
from ..transformer import Memory
from ..transformer.layout import sine_code
from .base import DETECTOR_REGISTRY, Detector
from .dino import DINO

_FEWEST_QUERIES, _MOST_QUERIES = 9, 300  # positive queries in an image


@DETECTOR_REGISTRY.register()
class CoDINO(DINO):
    criterion = QualityCriterion()
    optional_parts = ("downsample", "rpn", "roi_head", "atss", "box_contents")
    last_step = "soft_nms"

    @configurable
    def __init__(self, **dino: Any):
        super().__init__(**dino)
        self.transformer.output_eps = 1e-3
        channels, classes = self.transformer.channels, self.transformer.num_classes
        if self.queries is not None:
            nn.init.normal_(self.queries)
        self.downsample = nn.Sequential(
            nn.Conv2d(channels, channels, 3, 2, 1), nn.GroupNorm(32, channels)
        )
        self.rpn = RegionProposer(channels)
        self.roi_head = RegionHead(channels, classes)
        self.atss = ATSS(channels, classes, levels=self.transformer.levels + 1)
        self.box_contents = nn.ModuleDict(
            {
                name: nn.Sequential(nn.Linear(2 * channels, channels), nn.LayerNorm(channels))
                for name in ("roi", "atss")
            }
        )

    def get_maskable_class_count(self) -> int:
        return Detector.get_maskable_class_count(self)  # the auxiliary heads ignore the mask

    def extra_losses(self, memory: Memory, padding: Padding, targets: Targets) -> dict[str, Tensor]:
        maps = memory.layout.maps(memory.tokens)
        pyramid = Pyramid([*maps, self.downsample(maps[-1])], padding, targets)
        losses, proposals = self.rpn(pyramid)
        heads = {"roi": self.roi_head(pyramid, proposals), "atss": self.atss(pyramid)}
        for name, (own_losses, assigned) in heads.items():
            losses |= own_losses | self._positive_query_losses(name, memory, assigned, pyramid)
        return losses

    def _positive_query_losses(
        self, name: str, memory: Memory, images: list[Assigned], pyramid: Pyramid
    ) -> dict[str, Tensor]:
        """A head's positive boxes go through the decoder, and keep the objects it gave them."""
        most = max(int((image.objects >= 0).sum()) for image in images)
        count = min(max(most, _FEWEST_QUERIES), _MOST_QUERIES)
        chosen = [_positives_then_negatives(image, count) for image in images]
        boxes = centred(
            torch.stack([image.boxes for image in chosen]) / pyramid.image_scales[:, None]
        )
        objects = torch.stack([image.objects for image in chosen])
        code = sine_code(inverse_sigmoid(boxes, 1e-5).sigmoid(), self.transformer.channels // 2)
        outputs = self.transformer.decode(memory, self.box_contents[name](code.flatten(-2)), boxes)

        # Each positive query has an object to itself, though several may be copies of one.
        positive, source = objects >= 0, pyramid.targets
        owners = send(objects[positive], boxes.device)
        counts = positive.sum(1).tolist()
        targets = Targets(source.boxes[owners], source.classes[owners], counts, source.ignored)
        layers = [f"{name}{layer}" for layer in range(len(outputs.boxes))]
        terms = self.criterion(
            outputs, Matches.given(targets.places[1], targets, len(layers)), targets
        )
        return name_losses(terms, normaliser(terms["weight"]), layers)


def _positives_then_negatives(image: Assigned, count: int) -> Assigned:
    positives, negatives = (
        mask.nonzero()[:, 0] for mask in (image.objects >= 0, image.objects < 0)
    )
    if len(positives) > count:
        positives = positives[torch.randperm(len(positives))[:count]]
    kept = torch.cat(
        [positives, negatives[torch.randperm(len(negatives))[: count - len(positives)]]]
    )
    spare = count - len(kept)  # only in an image with hardly any boxes
    boxes, objects = image.take(kept)
    boxes = torch.cat([boxes, constant([0, 0, 1, 1], boxes).expand(spare, 4)])
    return Assigned(boxes, F.pad(objects, (0, spare), value=-1))
