"""Arithmetic on (cx, cy, w, h) boxes. Arguments broadcast against each other."""

import torch
from torch import Tensor
from torchvision.ops import box_convert

_TINY_AREA = 1e-12  # a millionth of a pixel in a megapixel image


def inverse_sigmoid(x: Tensor, eps: float) -> Tensor:
    """The logit, with both odds kept above ``eps``. Checkpoints depend on each use's ``eps``."""
    return (x.clamp(eps, 1) / (1 - x).clamp(eps, 1)).log()


def corners(boxes: Tensor) -> Tensor:
    """Turn (cx, cy, w, h) into (x0, y0, x1, y1)."""
    return box_convert(boxes, "cxcywh", "xyxy")


def centred(corners: Tensor) -> Tensor:
    """Turn (x0, y0, x1, y1) into (cx, cy, w, h)."""
    return box_convert(corners, "xyxy", "cxcywh")


def overlaps(a: Tensor, b: Tensor) -> tuple[Tensor, Tensor]:
    """IoU and generalised IoU."""

    def area(sides: Tensor) -> Tensor:
        return sides[..., 0] * sides[..., 1]

    (a_low, a_high), (b_low, b_high) = (
        (box[..., :2] - box[..., 2:] / 2, box[..., :2] + box[..., 2:] / 2) for box in (a, b)
    )
    shared = area((torch.minimum(a_high, b_high) - torch.maximum(a_low, b_low)).clamp(min=0))
    union = (area(a_high - a_low) + area(b_high - b_low) - shared).clamp(min=_TINY_AREA)
    hull = area(torch.maximum(a_high, b_high) - torch.minimum(a_low, b_low)).clamp(min=_TINY_AREA)
    iou = shared / union
    return iou, iou - (hull - union) / hull


def shares_inside(boxes: Tensor, regions: Tensor) -> Tensor:
    """(..., Q, R): how much of each of (..., Q, 4) boxes lies in each of (..., R, 4) regions."""
    own, others = corners(boxes)[..., None, :], corners(regions)[..., None, :, :]
    sides = own[..., 2:].minimum(others[..., 2:]) - own[..., :2].maximum(others[..., :2])
    return sides.clamp(min=0).prod(-1) / boxes[..., 2:].prod(-1, keepdim=True).clamp(min=1e-12)
