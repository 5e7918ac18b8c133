"""Where only one camera covers the picture, its maps fill both slots, as a lone map's do."""

from collections.abc import Sequence

import torch
import torch.nn.functional as F
from detectron2.structures import Instances
from torch import Tensor

from scarf_runtime.coverage import GRID, in_view

from .neck import Maps

# A camera fades in over this many cells of the grid from the edge of its view. Its features are
# wrong there: they show a black border, and half of each object that crosses it.
_FADE = 7
_STRIDE = 8  # of the map of trust


def as_grid(coverage: Tensor | None) -> Tensor:
    """A camera's (H, W) coverage, of any resolution, as the share of each cell that it sees."""
    if coverage is None:
        return torch.ones(GRID, GRID)
    return F.adaptive_avg_pool2d(coverage[None].float().cpu(), GRID)[0]


def trust_in(grids: Tensor, size: Sequence[int], padded_size: Sequence[int]) -> Tensor:
    """From (2, GRID, GRID) coverage, (1, 2, h, w): how much of each slot stays its own camera's."""
    near = F.avg_pool2d(grids[None], 2 * _FADE + 1, 1, _FADE, count_include_pad=False)
    trust = (2 * near - 1).clamp(min=1e-6)
    trust = trust / trust.amax(1, keepdim=True)  # the better camera always counts in full
    (height, width), (rows, columns) = ([-(-x // _STRIDE) for x in s] for s in (size, padded_size))
    trust = F.interpolate(trust, (height, width), mode="bilinear")
    return F.pad(trust, (0, columns - width, 0, rows - height), mode="replicate")


def fill_gaps(first: Maps, second: Maps, trust: Tensor) -> tuple[Maps, Maps]:
    filled: tuple[Maps, Maps] = [], []
    for pair in zip(first, second, strict=True):
        size = [int(side) for side in pair[0].shape[2:]]
        shares = F.interpolate(trust, size, mode="bilinear").to(pair[0]).split(1, dim=1)
        for maps, own, other, share in zip(filled, pair, pair[::-1], shares, strict=True):
            maps.append(own * share + other * (1 - share))
    return filled


def seen_alone(objects: Instances, ignored: Tensor, coverage: Tensor) -> tuple[Instances, Tensor]:
    """The labels for one camera: an object that it cannot see becomes an ignore region."""
    boxes = objects.gt_boxes.tensor
    scale = boxes.new_tensor(coverage.shape[::-1]) / boxes.new_tensor(objects.image_size[::-1])
    on_the_grid = (boxes * scale.repeat(2)).cpu().numpy()
    seen = torch.from_numpy(in_view(on_the_grid, coverage.cpu().numpy() > 0.5))
    return objects[seen], torch.cat([ignored.to(boxes), boxes[~seen]])
