"""NMS within each of many sets of boxes. A GPU is waited for after each call, so it gets few."""

from collections.abc import Iterator, Sequence

import torch
from torch import Tensor
from torchvision.ops import nms

_MOST_AT_ONCE = 48_000  # boxes in a GPU's call, which keeps a bit for each two of them


def survivors(
    boxes: Sequence[Tensor], scores: Sequence[Tensor], iou: float, span: float
) -> list[Tensor]:
    """For each set of (N, 4) corners, which survive. An empty box neither suppresses nor falls.

    Args:
        span: more than any set is wide. Sets that share a call are laid that far apart.
    """
    masks: list[Tensor] = []
    for call in _calls(boxes):
        apart = torch.cat([x + index * span for index, x in enumerate(boxes[call])])
        together = torch.cat(list(scores[call]))
        kept = torch.zeros_like(together).index_fill(0, nms(apart, together, iou), 1)
        masks += (kept > 0).split([int(x.shape[0]) for x in scores[call]])
    return masks


def _calls(boxes: Sequence[Tensor]) -> Iterator[slice]:
    """A CPU takes each set alone, since its work grows with the square of their number."""
    most, first, count = 0 if boxes[0].is_cpu else _MOST_AT_ONCE, 0, 0
    for index, own in enumerate(boxes):
        count += int(own.shape[0])
        if count > most and index > first:
            yield slice(first, index)
            first, count = index, int(own.shape[0])
    yield slice(first, None)
