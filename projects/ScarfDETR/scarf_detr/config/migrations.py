"""Keeps checkpoints usable with a preset that has changed since they were trained."""

from operator import attrgetter

from detectron2.config import CfgNode

from .loading import load_config, set_key

# The keys of realtime/scarf_nano.yaml whose values differ from those of release 0.6.
_CHANGED_MODEL_KEYS = (
    *("MODEL.TIMM.STRIDES", "MODEL.TIMM.FINAL_EXPANSION", "MODEL.SCARF_NECK.SKIPPED_SCALES"),
    *("MODEL.DETECTOR.NUM_QUERIES", "MODEL.TRANSFORMER.ENCODER_LAYERS"),
)
_CHANGED_TRAINING_KEYS = (
    *("MODEL.WEIGHTS", "INPUT.DEGRADATION.RATIO", "INPUT.INVERSION_RATIO", "SOLVER.OPTIMIZER"),
    "SOLVER.BASE_LR",
)


def restore_preset_values(cfg: CfgNode, stored: CfgNode, *, is_resumed: bool = False) -> None:
    """Replace the values that ``cfg`` has from today's real-time preset by an older checkpoint's.

    Args:
        stored: the checkpoint's config.
        is_resumed: restore how the model was trained, as well as its architecture.
    """
    is_real_time = stored.MODEL.DETECTOR.NAME in ("RealTimeDETR", "DenseDetector")
    # Today's preset turns this key off, and a config of release 0.6 has its default.
    is_newer = stored.MODEL.TIMM.FINAL_EXPANSION and not cfg.MODEL.TIMM.FINAL_EXPANSION
    if not (is_real_time and is_newer):
        return
    preset = load_config("realtime/scarf_nano.yaml")
    for key in _CHANGED_MODEL_KEYS + (_CHANGED_TRAINING_KEYS if is_resumed else ()):
        get_value = attrgetter(key)
        if get_value(cfg) == get_value(preset):
            set_key(cfg, key, get_value(stored), "A checkpoint")
