"""DINO's contrastive denoising: extra training queries, made by disturbing the true objects."""

from typing import Any, NamedTuple

import torch
from detectron2.config import CfgNode, configurable
from torch import Tensor, nn

from ..boxes import centred, corners, inverse_sigmoid
from ..structures import Targets


class DenoisingQueries(NamedTuple):
    """Groups of M positives and then M negatives, where M is the most objects in one image."""

    content: Tensor  # (B, groups * 2M, C)
    boxes: Tensor  # (B, groups * 2M, 4)
    positives: Tensor  # (groups, T), the query that each group made of each object

    def attn_mask(self, other_queries: int) -> Tensor:
        """Who may read whom, when these queries come first: each group is hidden from the rest."""
        groups, count = len(self.positives), self.content.shape[1]
        index = torch.arange(count + other_queries, device=self.content.device)
        group = index // max(1, count // groups)
        return (index >= count) | (group[:, None] == group)


class Denoiser(nn.Module):
    class_layers = (("label_embedding", 1),)

    @configurable
    def __init__(
        self,
        *,
        num_classes: int,
        channels: int,
        positives: int = 100,
        label_noise: float = 0.25,
        box_noise: float = 1.0,
    ):
        super().__init__()
        self.positives, self.label_noise, self.box_noise = positives, label_noise, box_noise
        self.label_embedding = nn.Embedding(num_classes, channels)

    @classmethod
    def from_config(cls, cfg: CfgNode) -> dict[str, Any]:
        options = cfg.MODEL.DENOISING
        return {
            "num_classes": cfg.MODEL.DETECTOR.NUM_CLASSES,
            "channels": cfg.MODEL.NECK.CHANNELS,
            "positives": options.NUM_POSITIVES,
            "label_noise": options.LABEL_NOISE,
            "box_noise": options.BOX_NOISE,
        }

    def draw(self, copies: int, targets: Targets) -> Tensor:
        """All the randomness: (copies, T, 10) uniform numbers."""
        return torch.rand(copies, len(targets.classes), 10, device=targets.boxes.device)

    def forward(self, targets: Targets) -> DenoisingQueries:
        most = max(targets.counts)
        groups = max(1, self.positives // most) if most else 1
        copy = torch.arange(2 * groups, device=targets.boxes.device)[:, None]
        relabel, label, sign, distance = self.draw(2 * groups, targets).split([1, 1, 4, 4], dim=-1)

        random_classes = (label[..., 0] * self.label_embedding.num_embeddings).long()
        classes = torch.where(relabel[..., 0] < self.label_noise, random_classes, targets.classes)
        # Each side moves by under half the box for a positive, and by half to all for a negative.
        shift = (distance + copy[..., None] % 2) * torch.where(sign < 0.5, -1, 1)
        shift = shift * targets.boxes[:, 2:].repeat(1, 2) * (self.box_noise / 2)
        noisy = centred((corners(targets.boxes) + shift).clamp(0, 1))
        noisy = inverse_sigmoid(noisy, 1e-3).sigmoid()

        # Slots that an image does not fill keep zero content and a central box.
        images, indices = targets.places
        slots = copy * most + indices
        embedded = self.label_embedding(classes)
        shape = (len(targets.counts), 2 * groups * most)
        content = embedded.new_zeros(*shape, embedded.shape[-1]).index_put(
            (images, slots), embedded
        )
        boxes = noisy.new_full((*shape, 4), 0.5).index_put((images, slots), noisy)
        return DenoisingQueries(content, boxes, slots[::2])
