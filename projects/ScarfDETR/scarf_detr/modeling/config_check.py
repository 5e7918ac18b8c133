"""Checks a config against the parts that are registered."""

import torch
from detectron2.config import CfgNode
from detectron2.modeling import BACKBONE_REGISTRY, META_ARCH_REGISTRY

from scarf_runtime.errors import InputError

from ..config import check_values, registered
from ..config.unread import refuse_unread
from ..data import MAPPER_REGISTRY
from .detectors import DETECTOR_REGISTRY
from .meta_arch import ScarfDETR
from .neck import NECK_REGISTRY
from .transformer import ENCODER_REGISTRY

_REGISTRIES = {
    "MODEL.META_ARCHITECTURE": META_ARCH_REGISTRY,
    "MODEL.BACKBONE.NAME": BACKBONE_REGISTRY,
    "MODEL.NECK.NAME": NECK_REGISTRY,
    "MODEL.TRANSFORMER.ENCODER": ENCODER_REGISTRY,
    "MODEL.DETECTOR.NAME": DETECTOR_REGISTRY,
    "INPUT.MAPPER": MAPPER_REGISTRY,
}


def check_model_config(cfg: CfgNode, stored: CfgNode | None = None) -> None:
    """Raise if a value is wrong, or is read by nothing and is not what a checkpoint stored."""
    check_values(cfg)
    parts = {key: registered(cfg, key, registry) for key, registry in _REGISTRIES.items()}
    if not issubclass(parts["MODEL.META_ARCHITECTURE"], ScarfDETR):
        raise InputError(
            f"MODEL.META_ARCHITECTURE is {cfg.MODEL.META_ARCHITECTURE!r}. Choose from: ScarfDETR, "
            "or a subclass of your own."
        )
    of_others = [
        key.partition(".")[0]
        for key, part in parts.items()
        if not getattr(part, "__module__", "").startswith("scarf_detr.")
    ]
    refuse_unread(cfg, stored, of_others)
    try:
        torch.empty(1, device=cfg.MODEL.DEVICE)
    except (RuntimeError, AssertionError) as error:
        raise InputError(
            f"MODEL.DEVICE is {cfg.MODEL.DEVICE!r}, which torch cannot use here. Leave it unset."
        ) from error
