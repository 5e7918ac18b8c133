"""ATSS (Zhang et al., 2020): one anchor a place, with an IoU threshold for each object."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torchvision.ops import box_iou, sigmoid_focal_loss

from ..boxes import centred
from ..transfer import constant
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

_CANDIDATES = 9  # on each level


def _margins(anchors: Tensor, boxes: Tensor) -> Tensor:
    """(..., 2, 2): from an anchor's centre to a box's near and far sides, along x and y."""
    centres = centred(anchors)[..., :2]
    return torch.stack([centres - boxes[..., :2], boxes[..., 2:] - centres], dim=-2)


def _assign(
    anchors: Tensor, usable: Tensor, levels: list[int], first: int, truth: Tensor
) -> Tensor:
    """An object takes those of its nearest anchors that lie in it and overlap it unusually well."""
    if not len(truth):
        return anchors.new_full((len(anchors),), BACKGROUND, dtype=torch.int64)
    distances = (centred(anchors)[:, None, :2] - centred(truth)[:, :2]).square().sum(-1)
    distances = distances.masked_fill(~usable[:, None], math.inf)
    nearest = torch.cat(
        [
            sum(levels[:index])
            + part.topk(min(_CANDIDATES, len(part)), dim=0, largest=False).indices
            for index, part in enumerate(distances.split(levels))
        ]
    )
    # A level may have fewer usable anchors than it is asked for. The others count for nothing.
    iou = box_iou(anchors, truth).gather(0, nearest).masked_fill(~usable[nearest], math.nan)
    mean = iou.nanmean(0)
    deviation = ((iou - mean).square().nansum(0) / (usable[nearest].sum(0) - 1)).sqrt()
    inside = _margins(anchors[nearest], truth).amin((-1, -2)) > 0.01
    taken = (iou >= mean + deviation) & inside
    best, objects = torch.full_like(distances, -1).scatter(0, nearest, iou.where(taken, -1)).max(1)
    return torch.where(best >= 0, first + objects, BACKGROUND)


class ATSS(nn.Module):
    class_layers = (("classifier", 1),)

    def __init__(self, channels: int, num_classes: int, levels: int):
        super().__init__()

        def conv(outputs: int, bias: float | None) -> nn.Conv2d:
            layer = nn.Conv2d(channels, outputs, 3, padding=1, bias=bias is not None)
            nn.init.normal_(layer.weight, std=0.01)
            if layer.bias is not None:
                nn.init.constant_(layer.bias, bias or 0)
            return layer

        self.class_tower, self.box_tower = (
            nn.Sequential(conv(channels, None), nn.GroupNorm(32, channels), nn.ReLU())
            for _ in range(2)
        )
        self.classifier = conv(num_classes, -math.log(99))
        self.deltas, self.centreness = conv(4, 0), conv(1, 0)
        self.scales = nn.ParameterList(torch.ones(()) for _ in range(levels))

    def forward(self, pyramid: Pyramid) -> tuple[dict[str, Tensor], list[Assigned]]:
        """The losses, and each image's anchors; those on its padding are empty boxes."""
        towers = [self.box_tower(x) for x in pyramid.maps]
        logits, deltas, centre_logits = (
            torch.cat(per_anchor(maps, maps[0].shape[1]), dim=1)
            for maps in (
                [self.classifier(self.class_tower(x)) for x in pyramid.maps],
                [self.deltas(x) * scale for x, scale in zip(towers, self.scales, strict=True)],
                [self.centreness(x) for x in towers],
            )
        )
        levels, on_image = pyramid.anchors([8], [1])
        anchors, sizes, rows = torch.cat(levels), list(map(len, levels)), []
        # An anchor is far larger than its object, so its centre says if that is to be ignored.
        middles = centred(anchors)[:, :2].repeat(1, 2) + constant([-1, -1, 1, 1], anchors)
        for image, (first, truth) in enumerate(pyramid.images()):
            own = _assign(anchors, on_image[image], sizes, first, truth)
            rows.append(pyramid.excusing(image, middles, own))
        objects = torch.stack(rows).masked_fill(~on_image, BACKGROUND)
        counted, objects = on_image & (objects != IGNORED), objects.cpu()

        positive, owners = pyramid.located(objects, objects >= 0)
        chosen, truth = anchors[positive[1]], pyramid.boxes[owners]
        goal = torch.zeros_like(logits)
        goal[(*positive, pyramid.targets.classes[owners])] = goal.new_ones(())
        margins = _margins(chosen, truth)
        centreness = (margins.amin(-2) / margins.amax(-2)).prod(-1).sqrt()
        sums = {
            "loss_atss_class": sigmoid_focal_loss(logits, goal).where(counted[..., None], 0).sum(),
            "loss_atss_centreness": F.binary_cross_entropy_with_logits(
                centre_logits[positive][:, 0], centreness, reduction="sum"
            ),
        }
        giou = giou_loss(SCALED_DELTAS.apply_deltas(deltas[positive], chosen), truth)
        losses = normalise(sums, int((objects >= 0).sum(1).clamp(min=1).sum()))
        losses |= normalise({"loss_atss_giou": 2 * (giou * centreness).sum()}, centreness.sum())
        return losses, list(map(Assigned, anchors * on_image[..., None], objects))
