"""Fits a checkpoint's weights to a model. Whatever is left over is an error, never a warning."""

import json
import logging
from collections.abc import Sequence

from detectron2.config import CfgNode
from torch import Tensor

from scarf_runtime.errors import some

from ..modeling import DETECTOR_REGISTRY, ScarfDETR
from ..modeling.classes import carry_classes, match_classes
from ..modeling.hub.library import installed
from ..weights import check_fit, rename
from .format import Checkpoint

logger = logging.getLogger(__name__)

Weights = dict[str, Tensor]
_CURE = "Use the config that they were trained with. ImageNet weights go in MODEL.BACKBONE.WEIGHTS."


def load_weights(model: ScarfDETR, cfg: CfgNode, checkpoint: Checkpoint, new_classes: bool) -> None:
    """Load the checkpoint that MODEL.WEIGHTS names.

    Args:
        new_classes: the model has the config's classes, and not the checkpoint's.
    """
    weights, state = with_current_names(checkpoint.weights, model), model.state_dict()
    weights = model.detector.convert_weights(weights)
    if new_classes:
        rows = {f"detector.{name}": count for name, count in model.detector.class_rows().items()}
        weights = carry_classes(weights, state, rows, _sources(cfg, checkpoint, state, rows))
    if checkpoint.is_partial:
        weights = state | weights
    if checkpoint.is_foreign:
        weights = _fit_detector(_fit_neck(weights, model), state, cfg.MODEL.WEIGHTS)
    check_fit(weights, state, cfg.MODEL.WEIGHTS, _cure(cfg))
    model.load_state_dict(weights)


def with_current_names(weights: Weights, model: ScarfDETR) -> Weights:
    """A host's weights may have other names in another release of its library, older or newer."""
    rules = getattr(model.backbone, "renames", ())
    current = {rename(name, rules): name for name in model.state_dict()}
    return {current.get(rename(name, rules), name): x for name, x in weights.items()}


def _cure(cfg: CfgNode) -> str:
    saved_by = json.loads(cfg.MODEL.HUB.CONFIG or "{}").get("transformers_version")
    if saved_by and saved_by != str(installed()):
        return f"{_CURE} If you did, upgrade Scarf-DETR, or install transformers {saved_by} again."
    return _CURE


def _sources(
    cfg: CfgNode, checkpoint: Checkpoint, state: Weights, class_weights: dict[str, int]
) -> Sequence[int | None]:
    """For each of the config's classes, the checkpoint's class that it starts from."""
    options, old = cfg.MODEL.DETECTOR, checkpoint.weights
    if checkpoint.classes:
        return match_classes(options.CLASS_NAMES, checkpoint.classes, options.CLASS_MAP)
    # Bare weights name no classes. If they have equally many, those are taken to be the same.
    if all(name in old and old[name].shape == state[name].shape for name in class_weights):
        return range(options.NUM_CLASSES)
    return [None] * options.NUM_CLASSES


def _fit_neck(weights: Weights, model: ScarfDETR) -> Weights:
    plain = {k.removeprefix("neck."): x for k, x in weights.items() if k.startswith("neck.")}
    return weights | {f"neck.{name}": x for name, x in model.neck.from_plain(plain).items()}


def _fit_detector(weights: Weights, fresh: Weights, source: str) -> Weights:
    """Drop the parts that only the source's kind of detector has, and add those that it lacks."""
    optional = {x for _, kind in DETECTOR_REGISTRY for x in getattr(kind, "optional_parts", ())}

    def part_of(name: str) -> str:
        return name.split(".")[1] if name.startswith("detector.") else ""

    theirs, ours = (set(map(part_of, names)) & optional for names in (weights, fresh))
    if unused := sorted(theirs - ours):
        logger.info("This detector has no use for these parts of %s: %s", source, some(unused, 9))
    if absent := sorted(ours - theirs):
        logger.info("These parts are not in %s, and start afresh: %s", source, some(absent, 9))
    kept = {name: tensor for name, tensor in weights.items() if part_of(name) not in unused}
    return kept | {name: tensor for name, tensor in fresh.items() if part_of(name) in absent}
