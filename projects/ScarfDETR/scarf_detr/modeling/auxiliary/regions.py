"""Faster R-CNN's two stages (Ren et al., 2015)."""

import math

import torch
import torch.nn.functional as F
from detectron2.layers import ShapeSpec
from detectron2.modeling.box_regression import Box2BoxTransform
from detectron2.modeling.poolers import assign_boxes_to_levels
from detectron2.modeling.proposal_generator.rpn import StandardRPNHead
from detectron2.modeling.roi_heads import FastRCNNConvFCHead
from detectron2.modeling.sampling import subsample_labels
from detectron2.structures import Boxes
from torch import Tensor, nn
from torchvision.ops import box_iou, roi_align

from ..boxes import centred
from ..suppression import survivors
from ..transfer import send
from ..transformer import pick
from .pyramid import (
    BACKGROUND,
    IGNORED,
    SCALED_DELTAS,
    Assigned,
    Pyramid,
    giou_loss,
    normalise,
    per_anchor,
)

_PLAIN_DELTAS = Box2BoxTransform(weights=(1, 1, 1, 1))
_SCALES, _RATIOS = [4 * 2 ** (step / 3) for step in range(3)], [0.5, 1.0, 2.0]
_RANKED, _PROPOSALS = 4000, 1000  # boxes on each level before NMS, and in an image after it


def _assign(
    boxes: Tensor, usable: Tensor, first: int, truth: Tensor, low: float, high: float
) -> Tensor:
    """Each box's object, if their IoU is ``high``; else BACKGROUND below ``low``, or IGNORED.

    Where the two differ, an object also takes its best boxes, if those reach ``low``.
    """
    if not len(truth):
        return torch.where(usable, BACKGROUND, IGNORED)
    iou = box_iou(truth, boxes).masked_fill(~usable, 0)
    best, objects = iou.max(0)
    objects = torch.where(
        best >= high, first + objects, torch.where(best < low, BACKGROUND, IGNORED)
    )
    if low < high:
        # With slack, since anchors of one size that hold an object tie but for rounding.
        claims = (iou >= iou.amax(1, keepdim=True) * (1 - 1e-6)) & (iou >= low)
        last_claimant = len(truth) - 1 - claims.flip(0).byte().argmax(0)
        objects = torch.where(claims.any(0), first + last_claimant, objects)
    return objects.masked_fill(~usable, IGNORED)


def _sample(objects: Tensor, count: int, positive_share: float) -> tuple[Tensor, Tensor]:
    labels = torch.where(objects == IGNORED, -1, (objects >= 0).long())
    positives, negatives = subsample_labels(labels, count, positive_share, bg_label=0)
    return positives.sort().values, negatives.sort().values


def _deltas(anchors: Tensor, boxes: Tensor) -> Tensor:
    """The inverse of _PLAIN_DELTAS. Detectron2's waits for the device, to check the anchors."""
    (start, size), (end, new_size) = (centred(x).split(2, dim=1) for x in (anchors, boxes))
    return torch.cat([(end - start) / size, (new_size / size).log()], dim=1)


@torch.no_grad()
def _proposals(
    anchors: list[Tensor], logits: list[Tensor], deltas: list[Tensor], pyramid: Pyramid
) -> Tensor:
    """(B, N, 4): the best boxes that survive NMS on their level. Spare ones are empty."""
    boxes, scores = [], []
    for own, own_logits, own_deltas in zip(anchors, logits, deltas, strict=True):
        best, chosen = own_logits.topk(min(_RANKED, len(own)), dim=1)
        moved = _PLAIN_DELTAS.apply_deltas(
            pick(own_deltas, chosen).flatten(0, 1), own[chosen.flatten()]
        )
        moved = moved.view(*chosen.shape, 4).nan_to_num().clamp(min=0)
        boxes.append(moved.minimum(pyramid.image_scales[:, None]).to(best))
        scores.append(best)
    sets, set_scores = ([x for level in levels for x in level] for levels in (boxes, scores))
    masks = survivors(sets, set_scores, 0.7, span=max(pyramid.padding.padded_size) + 1)
    images = len(pyramid.image_scales)
    kept = torch.stack([torch.cat(masks[image::images]) for image in range(images)])
    every = torch.cat(boxes, dim=1)
    kept &= _has_area(every)
    ranking = torch.cat(scores, dim=1).masked_fill(~kept, -math.inf)
    return pick(every * kept[..., None], ranking.topk(min(_PROPOSALS, kept.shape[1])).indices)


def _has_area(boxes: Tensor) -> Tensor:
    return (boxes[..., 2:] > boxes[..., :2]).all(-1)


class RegionProposer(nn.Module):
    def __init__(self, channels: int):
        super().__init__()
        self.head = StandardRPNHead(in_channels=channels, num_anchors=len(_SCALES) * len(_RATIOS))

    def forward(self, pyramid: Pyramid) -> tuple[dict[str, Tensor], Tensor]:
        """The losses, and each image's proposals."""
        levels, on_image = pyramid.anchors(_SCALES, _RATIOS)
        outputs = self.head(pyramid.maps)
        logits, deltas = [x[..., 0] for x in per_anchor(outputs[0], 1)], per_anchor(outputs[1], 4)
        anchors, rows = torch.cat(levels), []
        for image, (first, truth) in enumerate(pyramid.images()):
            own = _assign(anchors, on_image[image], first, truth, 0.3, 0.7)
            rows.append(pyramid.excusing(image, anchors, own))
        objects = torch.stack(rows).int().cpu()

        is_sampled, count = torch.zeros_like(objects, dtype=torch.bool), 0
        for own, marks in zip(objects, is_sampled, strict=True):
            for indices in _sample(own, 256, 0.5):
                marks[indices] = True
                count += max(len(indices), 1)
        sampled, labels = pyramid.located(objects, is_sampled)
        positive, owners = pyramid.located(objects, is_sampled & (objects >= 0))
        scores = torch.cat(logits, 1)[sampled]
        goal = _deltas(anchors[positive[1]], pyramid.boxes[owners])
        sums = {
            "loss_rpn_class": F.binary_cross_entropy_with_logits(
                scores, (labels >= 0).to(scores), reduction="sum"
            ),
            "loss_rpn_l1": (torch.cat(deltas, 1)[positive] - goal).abs().sum(),
        }
        return normalise(sums, count), _proposals(levels, logits, deltas, pyramid)


def _levels(boxes: Tensor, strides: list[int]) -> Tensor:
    """The map that each box is pooled from: the finest, until it is 28 of its cells wide."""
    return assign_boxes_to_levels([Boxes(boxes)], 0, len(strides) - 1, 14 * strides[0], 0)


def _pooled(pyramid: Pyramid, boxes: list[Tensor], levels: Tensor) -> Tensor:
    """(R, C, 7, 7) for the images' boxes in turn. ``levels`` is on the host."""
    regions = torch.cat([F.pad(own, (1, 0), value=image) for image, own in enumerate(boxes)])
    order = send(levels.argsort(stable=True), regions.device)
    maps, strides = pyramid.maps[:-1], pyramid.strides[:-1]
    groups = regions[order].split(levels.bincount(minlength=len(maps)).tolist())
    pooled = [
        roi_align(x.float().contiguous(), own, 7, 1 / stride, 0, aligned=True)
        for x, own, stride in zip(maps, groups, strides, strict=True)
    ]
    return torch.cat(pooled)[order.argsort()]


class RegionHead(nn.Module):
    class_layers = (("classifier", 1), ("class_deltas", 4))

    def __init__(self, channels: int, num_classes: int):
        super().__init__()
        self.num_classes, hidden = num_classes, 4 * channels
        pooled = ShapeSpec(channels=channels, height=7, width=7)
        self.head = FastRCNNConvFCHead(pooled, conv_dims=[], fc_dims=[hidden, hidden])
        self.classifier = nn.Linear(hidden, num_classes + 1)
        self.class_deltas = nn.Linear(hidden, 4 * num_classes)
        for layer, deviation in [(self.classifier, 0.01), (self.class_deltas, 0.001)]:
            nn.init.normal_(layer.weight, std=deviation)
            nn.init.zeros_(layer.bias)

    def forward(
        self, pyramid: Pyramid, proposals: Tensor
    ) -> tuple[dict[str, Tensor], list[Assigned]]:
        """The losses, and each image's sampled regions, the positive ones first."""
        candidates, rows, strides = [], [], pyramid.strides[:-1]
        for image, (first, truth) in enumerate(pyramid.images()):
            candidates.append(boxes := torch.cat([truth, proposals[image]]))
            own = _assign(boxes, _has_area(boxes), first, truth, 0.5, 0.5)
            rows.append(torch.stack([pyramid.excusing(image, boxes, own), _levels(boxes, strides)]))
        fetched = torch.cat(rows, dim=1).cpu().split(list(map(len, candidates)), dim=1)
        images, levels = [], []
        for boxes, (own, own_levels) in zip(candidates, fetched, strict=True):
            sampled = torch.cat(_sample(own, 512, 0.25))
            images.append(Assigned(boxes, own).take(sampled))
            levels.append(own_levels[sampled])
        features = self.head(_pooled(pyramid, [image.boxes for image in images], torch.cat(levels)))

        boxes, objects = map(torch.cat, zip(*images, strict=True))
        positive, owners = pyramid.located(objects, objects >= 0)
        classes = pyramid.targets.classes[owners]
        goal = classes.new_full((len(objects),), self.num_classes).index_put(positive, classes)
        deltas = self.class_deltas(features[positive]).float().view(-1, self.num_classes, 4)
        own = deltas[torch.arange(len(classes), device=classes.device), classes]
        moved = SCALED_DELTAS.apply_deltas(own, boxes[positive])
        sums = {
            "loss_roi_class": F.cross_entropy(
                self.classifier(features).float(), goal, reduction="sum"
            ),
            "loss_roi_giou": 10 * giou_loss(moved, pyramid.boxes[owners]).sum(),
        }
        fewest = min(len(image.boxes) for image in images)
        return normalise(sums, len(boxes)), [Assigned(b[:fewest], o[:fewest]) for b, o in images]
