"""A head on every token, which learns from many positives and so learns fast."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ..boxes import corners, overlaps
from ..layers import MLP
from ..losses import normaliser
from ..losses.aligned import assign
from ..structures import Targets
from ..transfer import constant
from ..transformer import Memory

_BINS = 16


class DenseHead(nn.Module):
    """Each edge of a box is a distribution over its distance from the token (Li et al., 2020)."""

    class_layers = (("classifier.layers.1", 1),)
    distances: Tensor

    def __init__(self, channels: int, num_classes: int):
        super().__init__()
        self.classifier = MLP(channels, channels, num_classes)
        self.edges = MLP(channels, channels, 4 * _BINS)
        self.register_buffer("distances", torch.arange(float(_BINS)), persistent=False)  # in cells
        with torch.no_grad():  # at first, few objects, and boxes that are four cells wide
            self.classifier.get_parameter("layers.1.bias").fill_(-5)
            self.edges.get_parameter("layers.1.bias").copy_(-0.4 * self.distances.repeat(4))

    def edge_logits(self, tokens: Tensor) -> Tensor:
        """(..., 4, bins) for the left, top, right and bottom edge."""
        return self.edges(tokens).float().unflatten(-1, (4, _BINS))

    def boxes(self, edge_logits: Tensor, cells: Tensor) -> Tensor:
        before, after = (edge_logits.softmax(-1) * self.distances).sum(-1).split(2, dim=-1)
        centres, sizes = cells.split(2, dim=-1)
        return torch.cat([centres + sizes * (after - before) / 2, sizes * (before + after)], dim=-1)

    def losses(self, memory: Memory, targets: Targets) -> dict[str, Tensor]:
        logits, edge_logits = (
            self.classifier(memory.tokens).float(),
            self.edge_logits(memory.tokens),
        )
        cells = memory.layout.cells[0]
        with torch.no_grad():
            boxes = self.boxes(edge_logits, cells)
        images, tokens, quality = assign(logits, boxes, cells, targets)
        places = (images * len(cells) + tokens) * logits.shape[-1] + targets.classes[:, None]
        goal = logits.new_zeros(logits.numel())
        goal = goal.scatter_reduce(0, places.flatten(), quality.flatten(), "amax").view_as(logits)
        excused = targets.excuses(boxes) | targets.excuses(cells.expand_as(boxes))
        counts = ~excused[..., None] | (goal > 0).any(-1, keepdim=True)
        class_loss = F.binary_cross_entropy_with_logits(logits, goal, reduction="none")

        edge_logits, cells, truth = (
            edge_logits[images, tokens],
            cells[tokens],
            targets.boxes[:, None],
        )
        giou = overlaps(self.boxes(edge_logits, cells), truth)[1]
        distances = (corners(truth) - cells[..., :2].repeat(1, 1, 2)) / cells[..., 2:].repeat(
            1, 1, 2
        )
        distances = (distances * constant([-1, -1, 1, 1], distances)).clamp(0, _BINS - 1)
        # A true distance is shared between the two bins beside it.
        shares = (1 - (distances[..., None] - self.distances).abs()).clamp(min=0)
        entropy = -(shares * edge_logits.log_softmax(-1)).sum(-1).mean(-1)
        sums = {
            "loss_class_dense": targets.mask_unlabelled(class_loss * counts).sum(),
            "loss_giou_dense": 7.5 * (quality * (1 - giou)).sum(),
            "loss_edges_dense": 1.5 * (quality * entropy).sum(),
        }
        total = normaliser(quality.sum())
        return {name: loss / total for name, loss in sums.items()}
