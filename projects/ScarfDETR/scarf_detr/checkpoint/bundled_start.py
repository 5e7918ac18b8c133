"""Decides whether a training run can start from the bundled weights that its preset names."""

import logging
from operator import attrgetter

from detectron2.config import CfgNode

from scarf_runtime.errors import some
from scarf_runtime.zoo import DEFAULT_MODEL

from .shipped import shipped_models

logger = logging.getLogger(__name__)

_DENSE_DETECTOR_KEYS = (
    *("MODEL.BACKBONE.NAME", "MODEL.BACKBONE.WEIGHTS", "MODEL.TIMM.NAME"),
    "MODEL.TIMM.STRIDES",
    *("MODEL.TIMM.FINAL_EXPANSION", "MODEL.NECK.NAME", "MODEL.NECK.CHANNELS"),
    *("MODEL.NECK.NUM_LEVELS", "MODEL.NECK.BIAS", "MODEL.SCARF_NECK.NUM_BLOCKS"),
    *("MODEL.SCARF_NECK.SKIPPED_SCALES", "MODEL.SCARF_NECK.NUM_HEADS"),
    *("MODEL.SCARF_NECK.NUM_POINTS", "MODEL.SCARF_NECK.FFN_RATIO"),
    *("MODEL.TRANSFORMER.ENCODER", "MODEL.TRANSFORMER.ENCODER_LAYERS"),
)
_DECODER_KEYS = (
    *("MODEL.DETECTOR.NAME", "MODEL.TRANSFORMER.DECODER_LAYERS", "MODEL.TRANSFORMER.NUM_HEADS"),
    *("MODEL.TRANSFORMER.NUM_POINTS", "MODEL.TRANSFORMER.FFN_CHANNELS"),
)


def drop_incompatible_start(cfg: CfgNode) -> None:
    """Clear MODEL.WEIGHTS if it names the default model and ``cfg`` has another architecture.

    A config that inherits from realtime/scarf_nano.yaml and changes the backbone then starts from
    MODEL.BACKBONE.WEIGHTS. Weights that the user asked to tune are never dropped.
    """
    if cfg.MODEL.WEIGHTS != DEFAULT_MODEL or cfg.SOLVER.TUNING:
        return
    pretrained = shipped_models()[DEFAULT_MODEL].load_config()
    is_dense = cfg.MODEL.DETECTOR.NAME == "DenseDetector"
    keys = _DENSE_DETECTOR_KEYS if is_dense else _DENSE_DETECTOR_KEYS + _DECODER_KEYS
    if changed := [key for key in keys if attrgetter(key)(cfg) != attrgetter(key)(pretrained)]:
        logger.warning(
            f"warning: {DEFAULT_MODEL} was trained with another {some(changed)}, so this run "
            "starts from MODEL.BACKBONE.WEIGHTS alone."
        )
        cfg.MODEL.WEIGHTS = ""
