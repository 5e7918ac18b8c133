"""What the auxiliary heads share. Their boxes are (x0, y0, x1, y1) in pixels.

Each head assigns boxes to objects on the device, and fetches the result once. It chooses among them
on the host, so that no shape has to wait for the device.
"""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import torch
from detectron2.modeling.box_regression import Box2BoxTransform
from torch import Tensor

from ..boxes import centred, corners, overlaps
from ..losses import normaliser
from ..structures import Padding, Targets
from ..transfer import constant, send

LOSS_WEIGHT = 12  # the authors' 2 for each of the decoder's 6 layers
SCALED_DELTAS = Box2BoxTransform(weights=(10, 10, 5, 5))
BACKGROUND, IGNORED = -1, -2


class Assigned(NamedTuple):
    """One image's boxes, and for each its object's index in the batch, or a negative number."""

    boxes: Tensor
    objects: Tensor  # on the host

    def take(self, indices: Tensor) -> "Assigned":
        return Assigned(self.boxes[send(indices, self.boxes.device)], self.objects[indices])


class Pyramid:
    """The encoder's maps, and the batch's objects in pixels."""

    def __init__(self, maps: list[Tensor], padding: Padding, targets: Targets):
        self.maps, self.padding, self.targets = maps, padding, targets
        finest = 2 ** round(math.log2(max(padding.padded_size) / max(maps[0].shape[2:])))
        self.strides = [finest << level for level in range(len(maps))]
        self.image_scales = constant(
            [size[::-1] * 2 for size in padding.image_sizes], targets.boxes
        )
        self.boxes = corners(targets.boxes) * self.image_scales[targets.places[0]]

    def images(self) -> Iterator[tuple[int, Tensor]]:
        """Each image's (index of its first object, boxes)."""
        first = 0
        for boxes in self.boxes.split(self.targets.counts):
            yield first, boxes
            first += len(boxes)

    def excusing(self, image: int, boxes: Tensor, objects: Tensor) -> Tensor:
        """The ``objects`` of an image's boxes, with IGNORED for background in an ignore region."""
        if self.targets.ignored is None:
            return objects
        excused = self.targets.excuses(centred(boxes / self.image_scales[image]), image)
        return objects.masked_fill(excused & (objects == BACKGROUND), IGNORED)

    def located(self, objects: Tensor, chosen: Tensor) -> tuple[tuple[Tensor, ...], Tensor]:
        """Where a mask on the host is true, and the ``objects`` there, both on the device."""
        device = self.boxes.device
        return send(chosen.nonzero(), device).unbind(1), send(objects[chosen], device)

    def anchors(
        self, scales: Sequence[float], ratios: Sequence[float]
    ) -> tuple[list[Tensor], Tensor]:
        """Each level's (A, 4) anchors, and (B, all A): whether one is on the unpadded image."""
        # A place's anchors go by ratio and then by scale, as MMDetection's weights have them.
        halves = [
            (scale / ratio**0.5 / 2, scale * ratio**0.5 / 2) for ratio in ratios for scale in scales
        ]
        around = constant([[-x, -y, x, y] for x, y in halves], self.boxes).float()
        levels = []
        for features, stride in zip(self.maps, self.strides, strict=True):
            rows, columns = (
                torch.arange(side, device=around.device) for side in features.shape[2:]
            )
            centres = torch.cartesian_prod(rows, columns).flip(1).repeat(1, 2)
            levels.append(stride * (centres[:, None] + around).flatten(0, 1))
        places = centred(torch.cat(levels))[:, :2].round()
        return levels, (places < self.image_scales[:, None, :2]).all(-1)


def per_anchor(maps: Sequence[Tensor], width: int) -> list[Tensor]:
    """A head's (B, A * width, H, W) outputs as (B, H * W * A, width), in float32."""
    return [x.permute(0, 2, 3, 1).reshape(len(x), -1, width).float() for x in maps]


def giou_loss(boxes: Tensor, true_boxes: Tensor) -> Tensor:
    return 1 - overlaps(centred(boxes), centred(true_boxes))[1]


def normalise(sums: dict[str, Tensor], count: Tensor | int) -> dict[str, Tensor]:
    """Weigh loss sums, and divide them by the mean of ``count`` over the ranks."""
    like = next(iter(sums.values()))
    total = normaliser(count.to(like) if isinstance(count, Tensor) else like.new_full((), count))
    return {name: LOSS_WEIGHT * loss / total for name, loss in sums.items()}
