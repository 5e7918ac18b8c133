"""The losses of matched predictions, for all layers at once."""

import torch
import torch.distributed as dist
import torch.nn.functional as F
from detectron2.utils import comm
from torch import Tensor
from torchvision.ops import sigmoid_focal_loss

from ..boxes import overlaps
from ..structures import Targets
from ..transformer import Predictions
from .matcher import Matches


def mean_over_ranks(counts: Tensor) -> Tensor:
    if comm.get_world_size() > 1:
        counts = counts / comm.get_world_size()
        dist.all_reduce(counts)
    return counts


def normaliser(counts: Tensor) -> Tensor:
    """The whole batch's counts, at least 1, in the share that suits gradients averaged by DDP."""
    return mean_over_ranks(counts).clamp(min=1 / comm.get_world_size())


class Criterion:
    """DINO's: focal loss + 5 L1 + 2 GIoU. A variant overrides :meth:`classify`."""

    def __call__(
        self, predictions: Predictions, matches: Matches, targets: Targets, *, rivals: bool = False
    ) -> dict[str, Tensor]:
        """Each term's sum in each layer, as (layers,) vectors; and the matches' total ``weight``.

        Args:
            rivals: whether the queries of one object compete. Denoising groups do not.
        """
        boxes = predictions.boxes[matches.layers, matches.images, matches.queries]
        true_boxes = targets.boxes[matches.targets]
        iou, giou = overlaps(boxes, true_boxes)
        positives = (*matches[:3], targets.classes[matches.targets])
        objects = matches.layers * len(targets.classes) + matches.targets if rivals else None
        class_loss, weights = self.classify(predictions.logits, positives, iou.detach(), objects)
        if targets.ignored is not None:
            excused = targets.excuses(predictions.boxes)
            excused[matches[:3]] = excused.new_zeros(())
            class_loss = class_loss.masked_fill(excused[..., None], 0)

        def by_layer(loss: Tensor) -> Tensor:
            return loss.new_zeros(len(class_loss)).index_add(0, matches.layers, loss * weights)

        return {
            "weight": by_layer(torch.ones_like(iou)),
            "class": targets.mask_unlabelled(class_loss).sum((1, 2, 3)),
            "l1": 5 * by_layer((boxes - true_boxes).abs().sum(-1)),
            "giou": 2 * by_layer(1 - giou),
        }

    def classify(
        self, logits: Tensor, positives: tuple[Tensor, ...], iou: Tensor, objects: Tensor | None
    ) -> tuple[Tensor, Tensor]:
        """The loss of every logit, and the weight of each match's box loss.

        Args:
            positives: indexes ``logits`` at each match's true class.
            objects: equal for matches that compete; None if none do.
        """
        ones = torch.ones_like(iou)
        return sigmoid_focal_loss(logits, torch.zeros_like(logits).index_put(positives, ones)), ones


class AlignCriterion(Criterion):
    """Align-DETR's (Cai et al., 2024): a score's target is its box's quality, by rank."""

    def classify(
        self, logits: Tensor, positives: tuple[Tensor, ...], iou: Tensor, objects: Tensor | None
    ) -> tuple[Tensor, Tensor]:
        p = logits.sigmoid()
        quality = (p.detach()[positives] ** 0.25 * iou**0.75).clamp(min=0.01)
        ones = torch.ones_like(quality)
        weights = ones if objects is None else torch.exp(-_ranks(quality, objects) / 1.5)
        goal = torch.zeros_like(logits).index_put(positives, quality * weights)
        loss = F.binary_cross_entropy_with_logits(logits, goal, reduction="none")
        return loss * p.square().index_put(positives, ones), weights


class QualityCriterion(Criterion):
    """Co-DINO's: the quality focal loss (Li et al., 2020), with a box's IoU as its target."""

    def classify(
        self, logits: Tensor, positives: tuple[Tensor, ...], iou: Tensor, objects: Tensor | None
    ) -> tuple[Tensor, Tensor]:
        return _quality_focal_loss(logits, positives, iou), torch.ones_like(iou)


class MatchabilityCriterion(Criterion):
    """DEIM's (Huang et al., 2025): as the quality focal loss, but a poor match counts in full."""

    def classify(
        self, logits: Tensor, positives: tuple[Tensor, ...], iou: Tensor, objects: Tensor | None
    ) -> tuple[Tensor, Tensor]:
        ones = torch.ones_like(iou)
        goal = torch.zeros_like(logits).index_put(positives, iou**1.5)
        weights = (logits.detach().sigmoid() ** 1.5).index_put(positives, ones)
        return F.binary_cross_entropy_with_logits(logits, goal, weights, reduction="none"), ones


class DenseCriterion(Criterion):
    """DDQ's, for its dense queries: targets follow score * IoU^6, up to an object's best IoU."""

    def classify(
        self, logits: Tensor, positives: tuple[Tensor, ...], iou: Tensor, objects: Tensor | None
    ) -> tuple[Tensor, Tensor]:
        assert objects is not None
        quality = logits.detach()[positives].sigmoid() * iou**6
        quality = quality / (_group_max(quality, objects) + 1e-7) * _group_max(iou, objects)
        has_objects = logits.new_zeros(logits.shape[1]).index_fill(0, positives[1], 1)
        return _quality_focal_loss(logits, positives, quality) * has_objects[:, None, None], quality


def _quality_focal_loss(logits: Tensor, positives: tuple[Tensor, ...], quality: Tensor) -> Tensor:
    goal = torch.zeros_like(logits).index_put(positives, quality)
    loss = F.binary_cross_entropy_with_logits(logits, goal, reduction="none")
    return loss * (goal - logits.sigmoid()).square()


def _group_max(values: Tensor, groups: Tensor) -> Tensor:
    """For each value, the largest in its group."""
    slots = torch.searchsorted(groups.sort().values, groups)
    return torch.zeros_like(values).scatter_reduce(0, slots, values, "amax")[slots]


def name_losses(terms: dict[str, Tensor], divisor: Tensor, layers: list[str]) -> dict[str, Tensor]:
    """Divide a criterion's terms, and spread them over keys such as ``loss_giou_dn2``."""
    return {
        f"loss_{term}_{layer}": loss
        for term, losses in terms.items()
        if term != "weight"
        for layer, loss in zip(layers, losses / divisor, strict=True)
    }


def _ranks(values: Tensor, groups: Tensor) -> Tensor:
    """Each value's place within its group, from 0 for the largest."""
    order = values.argsort(descending=True, stable=True)
    sorted_groups, regroup = groups[order].sort(stable=True)
    places = torch.arange(len(values), device=values.device)
    places = places - torch.searchsorted(sorted_groups, sorted_groups)
    return torch.empty_like(places).index_put((order[regroup],), places)
