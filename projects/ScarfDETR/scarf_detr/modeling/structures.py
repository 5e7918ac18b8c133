"""What the meta-architecture and a detector hand each other. None of it knows of modalities."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
import torch
from detectron2.structures import Boxes, Instances
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from scarf_runtime import boxes as arrays

from .boxes import centred, shares_inside
from .transfer import constant, send


class Padding(NamedTuple):
    """Each image's (height, width), and the size that all were padded to, below and right."""

    image_sizes: Sequence[tuple[int, int]]
    padded_size: tuple[int, int]

    def as_picture(self) -> "Padding":
        """The same batch, with the padding taken for a part of each image."""
        return Padding([self.padded_size] * len(self.image_sizes), self.padded_size)

    def shares(self, like: Tensor) -> Tensor:
        """(B, 4) factors that turn boxes in shares of each image into shares of the padded one."""
        sizes = constant(self.image_sizes, like) / constant(self.padded_size, like)
        return sizes.flip(1).repeat(1, 2)


class Detections(NamedTuple):
    """What an image or a batch holds. Boxes are (x0, y0, x1, y1); an unpadded image spans 0..1."""

    boxes: Tensor
    scores: Tensor
    classes: Tensor

    def through(self, step: Callable[[arrays.Boxes], arrays.Boxes]) -> "Detections":
        """Apply one of the runtime's NumPy steps, such as NMS, to one image's detections."""
        columns = (self.boxes.float(), self.scores.float(), self.classes)
        found = step(arrays.Boxes(*(column.detach().cpu().numpy() for column in columns)))
        return Detections(*(send(torch.from_numpy(x), self.boxes.device) for x in found))

    def to_instances(self, size: tuple[int, int]) -> Instances:
        """One image's detections, in the pixels of an image of (height, width) ``size``."""
        boxes = Boxes(self.boxes * constant(size[::-1] * 2, self.boxes))
        return Instances(size, pred_boxes=boxes, scores=self.scores, pred_classes=self.classes)


@dataclass
class Targets:
    """A batch's objects, image after image."""

    boxes: Tensor  # (T, 4) as (cx, cy, w, h), where the unpadded image spans [0, 1]
    classes: Tensor  # (T,)
    counts: list[int]  # objects in each image
    ignored: Tensor | None = None  # (B, R, 4) regions, as boxes are; spare ones are empty
    class_mask: Tensor | None = None  # (B, classes), false where an image has no labels of a class

    @classmethod
    def from_instances(
        cls, instances: Sequence[Instances], device: torch.device, ignored: Sequence[Tensor] = ()
    ) -> "Targets":
        """``ignored`` has each image's ignore regions, as (x0, y0, x1, y1) in pixels."""
        boxes = torch.cat([item.gt_boxes.tensor for item in instances])
        counts = [len(item) for item in instances]
        image_scales = [item.image_size[::-1] * 2 for item in instances]
        box_scales = np.repeat(image_scales, counts, axis=0).tolist()
        regions = None
        if any(map(len, ignored)):
            regions = pad_sequence(list(ignored), batch_first=True)
            regions = send(centred(regions / constant(image_scales, regions)[:, None]), device)
        return cls(
            boxes=send(centred(boxes / constant(box_scales, boxes).view(-1, 4)), device),
            classes=send(torch.cat([item.gt_classes for item in instances]), device),
            counts=counts,
            ignored=regions,
        )

    def in_padded(self, padding: Padding) -> "Targets":
        """The same objects, with their boxes in shares of the padded image."""
        shares = padding.shares(self.boxes)
        ignored = None if self.ignored is None else self.ignored * shares[:, None]
        return replace(self, boxes=self.boxes * shares[self.places[0]], ignored=ignored)

    def excuses(self, boxes: Tensor, image: int | slice = slice(None)) -> Tensor:
        """Which of (..., B, Q, 4) boxes lie at least half in an ignore region, as in COCO's scores.

        Unless such a box is matched to an object, its score should get no loss. With an
        ``image``, the boxes are (Q, 4).
        """
        if self.ignored is None:
            return torch.zeros_like(boxes[..., 0], dtype=torch.bool)
        return shares_inside(boxes.detach(), self.ignored[image]).amax(-1) >= 0.5

    def mask_unlabelled(self, class_loss: Tensor) -> Tensor:
        """Zero a (..., B, Q, classes) loss for the classes that an image has no labels of."""
        return class_loss if self.class_mask is None else class_loss * self.class_mask[:, None]

    @cached_property
    def places(self) -> tuple[Tensor, Tensor]:
        """Each object's image, and its index within that image."""
        images = torch.repeat_interleave(torch.tensor(self.counts))
        indices = torch.cat([torch.arange(count) for count in self.counts])
        return send(images, self.boxes.device), send(indices, self.boxes.device)
