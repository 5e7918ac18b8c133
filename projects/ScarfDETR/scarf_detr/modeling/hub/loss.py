"""A host's own loss, made fit for our trainer."""

import inspect
from collections.abc import Callable
from typing import Any

import torch
from packaging.version import Version
from torch import Tensor
from torch.utils._pytree import tree_map_only

from ..boxes import overlaps
from ..structures import Targets
from .families import Family
from .library import installed, moved

# The library's names for logits and their boxes: the last layer's, all layers', the proposals'.
_PREDICTIONS = {
    "logits": "pred_boxes",
    "outputs_class": "outputs_coord",
    "enc_topk_logits": "enc_topk_bboxes",
    "enc_outputs_class": "enc_outputs_coord",
}
_NEAR_IOU = 0.3  # a box that overlaps an object by less is not that object's match


def guarded_loss(
    loss: Callable[..., Any], family: Family, targets: Targets, *args: Any, **kwargs: Any
) -> Any:
    """The library's loss in float32, with ignore regions, and NaN where it would raise on one."""
    named = dict(zip(inspect.signature(loss).parameters, args, strict=False)) | kwargs
    if not {"logits", "pred_boxes"} <= named.keys():
        raise moved("a detector's loss no longer takes `logits` and `pred_boxes`")
    named = tree_map_only(Tensor, lambda x: x.float() if x.is_floating_point() else x, named)
    if not (total := named["logits"].sum() + named["pred_boxes"].sum()).isfinite():
        return total, {}, None
    # Denoising queries are made of the true boxes. Left in the last layer's loss, they would take
    # the matches that the real queries must learn from.
    meta, until = named.get("denoising_meta_values"), family.keeps_denoising_until
    if meta and until and installed() < Version(until):
        real = meta["dn_num_split"][1]
        named |= {name: named[name][:, -real:] for name in ("logits", "pred_boxes")}
    for logits, boxes in _PREDICTIONS.items():
        if targets.ignored is not None and named.get(logits) is not None:
            batch_axis = -3 if family.layers_first else 0
            excused = _excused(named[boxes].movedim(batch_axis, -3), targets)[..., None]
            own = named[logits]
            named[logits] = torch.where(excused.movedim(-3, batch_axis), own.detach(), own)
    with torch.autocast(total.device.type, enabled=False):
        return loss(**named)


@torch.no_grad()
def _excused(boxes: Tensor, targets: Targets) -> Tensor:
    """The library keeps its matches to itself, so an object's near boxes are never excused."""
    images = targets.places[0]
    iou, giou = overlaps(boxes[..., images, :, :], targets.boxes[:, None])
    is_near = (iou >= _NEAR_IOU) | (giou == giou.amax(-1, keepdim=True))
    near_any = torch.zeros_like(boxes[..., 0]).index_add(-2, images, is_near.to(boxes)) > 0
    return targets.excuses(boxes) & ~near_any
