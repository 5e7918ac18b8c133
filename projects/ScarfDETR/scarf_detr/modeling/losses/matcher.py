"""Assigns queries to objects, for every layer and image with one copy off the device."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np
import scipy  # it loads scipy.optimize at first use, which prediction is then spared
import torch
from torch import Tensor

from ..boxes import corners, overlaps
from ..structures import Targets
from ..transfer import send
from ..transformer import Predictions


class Matches(NamedTuple):
    """Equally long index vectors. ``targets`` counts through the batch's objects."""

    layers: Tensor
    images: Tensor
    queries: Tensor
    targets: Tensor

    @classmethod
    def given(cls, queries: Tensor, targets: Targets, layers: int) -> Self:
        """Matches that need no search: in every layer, object t gets ``queries[..., t]``."""
        device = targets.boxes.device
        columns = torch.broadcast_tensors(
            torch.arange(layers, device=device)[:, None, None],
            targets.places[0],
            queries,
            torch.arange(len(targets.classes), device=device),
        )
        return cls(*(column.flatten() for column in columns))


def _compute_costs(predictions: Predictions, targets: Targets, corner_l1: bool) -> Tensor:
    """Return 2 focal + 5 L1 - 2 GIoU of each object and each query of its image: (layers, T, Q)."""
    image_indices = targets.places[0]
    scores = predictions.logits.transpose(2, 3)[:, image_indices, targets.classes].sigmoid()
    focal = 0.75 * scores**2 * (1 - scores + 1e-12).log()
    focal = focal - 0.25 * (1 - scores) ** 2 * (scores + 1e-12).log()
    boxes, gt_boxes = predictions.boxes[:, image_indices], targets.boxes[:, None]
    differences = corners(boxes) - corners(gt_boxes) if corner_l1 else boxes - gt_boxes
    return 2 * focal + 5 * differences.abs().sum(-1) - 2 * overlaps(boxes, gt_boxes)[1]


@torch.no_grad()
def match(
    predictions: Predictions,
    targets: Targets,
    repeats: Sequence[int],
    eligible: Tensor | None = None,
    *,
    corner_l1: bool = False,
) -> Matches:
    """Hungarian matching. In layer i each object gets ``repeats[i]`` queries, if they suffice.

    Args:
        eligible: (layers, B, Q), the queries that may be matched, if not all.
        corner_l1: measure L1 between corners, not between centres and sizes.
    """
    # A NaN would stop the solver. Any match will do then: the loss is NaN too, and reports it.
    device_rows = _compute_costs(predictions, targets, corner_l1).nan_to_num(0, 0, 0)
    if eligible is not None:  # appended as further rows, so that there is one copy to the host
        device_rows = torch.cat([device_rows, eligible], dim=1)
    costs, eligibility = np.split(device_rows.cpu().numpy(), [len(targets.classes)], axis=1)
    all_queries = np.arange(costs.shape[2])

    matches, first_target = [np.empty((4, 0), dtype=np.int64)], 0
    for image, count in enumerate(targets.counts):
        for layer, repeat_count in enumerate(repeats if count else []):
            queries = all_queries if eligible is None else np.flatnonzero(eligibility[layer, image])
            copies = max(1, min(repeat_count, len(queries) // count))
            target_indices = first_target + np.arange(copies * count) % count
            cost = costs[layer, target_indices].T[queries]
            rows, columns = scipy.optimize.linear_sum_assignment(cost)
            match_indices = np.empty((4, len(rows)), dtype=np.int64)
            match_indices[0], match_indices[1] = layer, image
            match_indices[2], match_indices[3] = queries[rows], target_indices[columns]
            matches.append(match_indices)
        first_target += count
    return Matches(*send(torch.from_numpy(np.concatenate(matches, axis=1)), targets.boxes.device))
