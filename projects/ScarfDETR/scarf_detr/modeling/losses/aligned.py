"""Task-aligned assignment (Feng et al., 2021): each object trains the tokens that find it best."""

from typing import NamedTuple

import torch
from torch import Tensor

from ..boxes import overlaps
from ..structures import Targets

_TOKENS_PER_OBJECT = 10
_SCORE_POWER, _IOU_POWER = 0.5, 6


class Positives(NamedTuple):
    """Each is (T, K), for T objects. All the shapes are fixed, so a GPU waits for nothing."""

    images: Tensor
    tokens: Tensor
    quality: Tensor  # the score that the token should give; 0 if it is no positive after all


@torch.no_grad()
def assign(logits: Tensor, boxes: Tensor, cells: Tensor, targets: Targets) -> Positives:
    """
    Args:
        logits, boxes: every token's prediction, (B, N, classes) and (B, N, 4).
        cells: (N, 4), the part of the image that each token stands for, finest first.
    """
    images, truth = targets.places[0], targets.boxes[:, None]
    # An object that is smaller than a cell still covers the centre of one.
    reach = torch.maximum(truth[..., 2:], 1.01 * cells[0, 2:]) / 2
    is_inside = ((cells[:, :2] - truth[..., :2]).abs() < reach).all(-1)
    iou = overlaps(boxes[images], truth)[0] * is_inside
    alignment = logits[images, :, targets.classes].sigmoid() ** _SCORE_POWER * iou**_IOU_POWER
    alignment, tokens = alignment.topk(min(_TOKENS_PER_OBJECT, len(cells)), dim=1)
    iou, images = iou.gather(1, tokens), images[:, None].expand_as(tokens)

    # A token that several objects chose goes to the one that it overlaps most.
    places = images * len(cells) + tokens
    most = iou.new_zeros(boxes.shape[:2].numel())
    is_kept = iou >= most.scatter_reduce(0, places.flatten(), iou.flatten(), "amax")[places]
    alignment, iou = alignment * is_kept, iou * is_kept
    # An object's best token should score that object's best IoU, and the others less.
    best = alignment.amax(1, keepdim=True).clamp(min=torch.finfo(alignment.dtype).tiny)
    return Positives(images, tokens, alignment / best * iou.amax(1, keepdim=True))
