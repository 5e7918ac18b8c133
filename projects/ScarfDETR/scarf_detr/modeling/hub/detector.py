"""A host from its encoder on, which takes the neck's maps where its backbone's would be."""

from contextvars import ContextVar
from functools import partial
from typing import Any

import torch
import torch.nn.functional as F
from detectron2.config import CfgNode, configurable
from torch import Tensor, nn

from ..boxes import corners
from ..detectors.base import DETECTOR_REGISTRY, Detector, best_pairs
from ..layers import zero_from_every_weight
from ..structures import Detections, Padding, Targets
from ..transformer import pick
from .families import family_of
from .host import build_host, class_weights
from .library import moved, part_of
from .loss import guarded_loss
from .sampling import use_our_op

# What the host's backbone is to return, in the call that this thread is making.
_GIVEN: ContextVar[list[Any]] = ContextVar("given")


class _GivenMaps(nn.Module):
    """Stands in for a host's backbone."""

    def forward(self, *_: Any, **__: Any) -> Any:
        return _GIVEN.get().pop()


@DETECTOR_REGISTRY.register()
class HubDetector(Detector):
    takes_host = True  # from a HubBackbone, so that the host is built once

    @configurable
    def __init__(self, *, host: Any, detections_per_image: int = 300):
        super().__init__()
        self.family = family = family_of(host.config)
        if family.projection:
            projection, nothing = part_of(host.model, family.projection), nn.Identity()
            is_list = isinstance(projection, nn.ModuleList)
            stand_in = nn.ModuleList([nothing] * len(projection)) if is_list else nothing
            setattr(host.model, family.projection, stand_in)
        setattr(host.model, family.backbone, _GivenMaps())
        self._host_loss = part_of(host, "loss_function")
        use_our_op(host)
        self.host, self.num_queries = host, host.config.num_queries
        self.detections_per_image = detections_per_image

    @classmethod
    def from_config(cls, cfg: CfgNode, host: Any = None) -> dict[str, Any]:
        host = build_host(cfg) if host is None else host
        return {"host": host, "detections_per_image": cfg.TEST.DETECTIONS_PER_IMAGE}

    def class_rows(self) -> dict[str, int]:
        return {f"host.{name}": 1 for name in class_weights(self.host)}

    def _run(self, maps: list[Tensor], padding: Padding, labels: Any = None) -> Any:
        rows, columns = (torch.arange(side, device=maps[0].device) for side in padding.padded_size)
        mask = torch.stack([(rows < h)[:, None] & (columns < w) for h, w in padding.image_sizes])
        mask = mask.long().expand(maps[0].shape[0], -1, -1)
        masks = [F.interpolate(mask[None].float(), x.shape[2:])[0].bool() for x in maps]
        _GIVEN.set(given := [self.family.as_backbones(maps, masks)])
        blank = mask[:, None].to(self.host.dtype).expand(-1, 3, -1, -1)  # only its size is read
        outputs = self.host(pixel_values=blank, pixel_mask=mask, labels=labels)
        if given:
            raise moved(f"{type(self.host).__name__} no longer calls its {self.family.backbone}")
        return outputs

    def losses(self, maps: list[Tensor], padding: Padding, targets: Targets) -> dict[str, Tensor]:
        targets = targets.in_padded(padding) if self.family.ignores_padding else targets
        columns = (x.split(targets.counts) for x in (targets.classes, targets.boxes))
        labels = [{"class_labels": x, "boxes": boxes} for x, boxes in zip(*columns, strict=True)]
        self.host.loss_function = partial(guarded_loss, self._host_loss, self.family, targets)
        # A host leaves some weights out of a batch with no objects.
        return {"loss_host": self._run(maps, padding, labels).loss + zero_from_every_weight(self)}

    def candidates(self, maps: list[Tensor], padding: Padding) -> Detections:
        outputs = self._run(maps, padding)
        logits, boxes = outputs.logits.float(), outputs.pred_boxes.float()
        if self.family.ignores_padding:
            boxes = boxes / padding.shares(boxes)[:, None]
        if not self.family.softmax:
            return best_pairs(logits, boxes, self.detections_per_image)
        scores, classes = logits.softmax(-1)[..., :-1].max(-1)
        scores, best = scores.topk(min(self.detections_per_image, int(scores.shape[1])), dim=1)
        return Detections(corners(pick(boxes, best)).clamp(0, 1), scores, classes.gather(1, best))
