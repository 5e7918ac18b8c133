"""No key that a user sets is ignored in silence.

Detectron2's config has some two hundred keys, most of them for other models and its own trainer.
"""

import logging
from collections.abc import Collection, Mapping
from functools import cache
from typing import Any

from detectron2.config import CfgNode, get_cfg

from scarf_runtime.errors import InputError, did_you_mean

from .files import CONFIG_DIR, read_settings, settings_of
from .loading import default_config

logger = logging.getLogger(__name__)

# Those of Detectron2's keys that we read. A test holds this to what the code does.
READ = frozenset(
    [
        *("CUDNN_BENCHMARK", "OUTPUT_DIR", "SEED", "DATASETS.TEST", "DATASETS.TRAIN"),
        *("DATALOADER.FILTER_EMPTY_ANNOTATIONS", "DATALOADER.NUM_WORKERS"),
        *("INPUT.FORMAT", "INPUT.MAX_SIZE_TEST", "INPUT.MAX_SIZE_TRAIN", "INPUT.MIN_SIZE_TEST"),
        *("INPUT.MIN_SIZE_TRAIN", "INPUT.MIN_SIZE_TRAIN_SAMPLING", "INPUT.RANDOM_FLIP"),
        *("MODEL.BACKBONE.FREEZE_AT", "MODEL.BACKBONE.NAME", "MODEL.DEVICE"),
        *("MODEL.META_ARCHITECTURE", "MODEL.PIXEL_MEAN", "MODEL.PIXEL_STD", "MODEL.WEIGHTS"),
        *("MODEL.RESNETS.DEPTH", "MODEL.RESNETS.NORM", "MODEL.RESNETS.OUT_FEATURES"),
        *("MODEL.RESNETS.STEM_OUT_CHANNELS", "SOLVER.AMP.ENABLED", "SOLVER.BASE_LR"),
        *("SOLVER.CHECKPOINT_PERIOD", "SOLVER.GAMMA", "SOLVER.IMS_PER_BATCH", "SOLVER.MAX_ITER"),
        *("SOLVER.LR_SCHEDULER_NAME", "SOLVER.STEPS", "SOLVER.WARMUP_FACTOR"),
        *("SOLVER.WARMUP_ITERS", "SOLVER.WEIGHT_DECAY", "SOLVER.WEIGHT_DECAY_NORM"),
        *("TEST.DETECTIONS_PER_IMAGE", "TEST.EVAL_PERIOD"),
    ]
)
_INSTEAD = {
    "DATALOADER.": "To weight the sampling, set DATASETS.WEIGHTS or DATASETS.CLASS_BALANCE",
    "INPUT.CROP.": "For crops, set INPUT.AUGMENTATION to jitter or detr",
    "MODEL.RETINANET.NUM_CLASSES": "The classes are the data set's",
    "MODEL.ROI_HEADS.NMS_THRESH_TEST": "Set TEST.NMS_IOU",
    "MODEL.ROI_HEADS.NUM_CLASSES": "The classes are the data set's",
    "MODEL.ROI_HEADS.SCORE_THRESH_TEST": "Set TEST.THRESHOLDS, or pass --threshold to predict",
    "SOLVER.CLIP_GRADIENTS.": "Set SOLVER.MAX_GRAD_NORM",
    "SOLVER.MOMENTUM": "The optimizer is AdamW or Muon, as SOLVER.OPTIMIZER says",
    "SOLVER.NESTEROV": "The optimizer is AdamW or Muon, as SOLVER.OPTIMIZER says",
    "SOLVER.REFERENCE_WORLD_SIZE": "SOLVER.IMS_PER_BATCH is the total over all processes",
    "SOLVER.WEIGHT_DECAY_BIAS": "Set SOLVER.WEIGHT_DECAY",
    "TEST.AUG.": "To test on larger images, set INPUT.MIN_SIZE_TEST",
}
# A model that has been trained does not change with these.
OF_TRAINING = (
    *("SOLVER.", "DATASETS.", "OUTPUT_DIR", "SEED", "TEST.EVAL_PERIOD", "MODEL.DENOISING."),
    *("MODEL.WEIGHTS", "MODEL.FREEZE", "MODEL.COMPILE", "MODEL.ACTIVATION_CHECKPOINTING"),
    *("INPUT.AUGMENTATION", "INPUT.JITTER.", "INPUT.MODALITY_DROPOUT.", "INPUT.MOSAIC."),
    *("INPUT.RANDOM_FLIP", "INPUT.DEGRADATION.", "INPUT.INVERSION_RATIO", "INPUT.SIMULATION."),
    *("INPUT.MIN_SIZE_TRAIN", "INPUT.MAX_SIZE_TRAIN", "DATALOADER.FILTER_EMPTY_ANNOTATIONS"),
)
OF_SCORES = ("TEST.MIX_SEED", "TEST.SCORED_DETECTIONS")


def _plain(value: Any) -> Any:
    return list(map(_plain, value)) if isinstance(value, list | tuple) else value


def _changes(cfg: CfgNode, before: Mapping[str, Any]) -> dict[str, Any]:
    known = dict(settings_of(before))
    return {k: v for k, v in settings_of(cfg) if _plain(v) != _plain(known.get(k, v))}


@cache
def unread_keys() -> frozenset[str]:
    return frozenset(dict(settings_of(get_cfg())).keys() - READ - {"VERSION"})


def refuse_unread(cfg: CfgNode, stored: CfgNode | None, of_others: Collection[str]) -> None:
    """Raise if a key that nothing reads is not at its default, or at what a checkpoint stored.

    Args:
        of_others: how the keys begin that a user's own parts may read.
    """
    defaults, prefixes = default_config(), tuple(of_others)
    changed = _changes(cfg, defaults).keys() & _changes(cfg, stored or defaults).keys()
    for key in sorted(changed & unread_keys()):
        if not key.startswith(prefixes):
            hint = next((f" {x}." for start, x in _INSTEAD.items() if key.startswith(start)), "")
            raise InputError(f"{key} is set, but Scarf-DETR does not read it. Remove it.{hint}")
    known = dict(settings_of(defaults))
    for key in (
        dict(settings_of(cfg)).keys() - known.keys() - dict(settings_of(stored or {})).keys()
    ):
        # Python can add any key. Only one that is nearly ours is taken for a slip.
        if not key.startswith(prefixes) and (hint := did_you_mean(key, known, cutoff=0.9)):
            raise InputError(f"{key} is no config key.{hint}")
    _check_size_limits(cfg, stored)


def _check_size_limits(cfg: CfgNode, stored: CfgNode | None) -> None:
    """Raise if the user sets a shorter side that the limit on the longer side always overrides."""
    options = cfg.INPUT
    min_sizes = {"TEST": options.MIN_SIZE_TEST}
    if options.AUGMENTATION in ("detr", "resize"):
        min_sizes["TRAIN"] = max(options.MIN_SIZE_TRAIN, default=0)
    for stage, min_size in min_sizes.items():
        min_key, max_key = f"INPUT.MIN_SIZE_{stage}", f"INPUT.MAX_SIZE_{stage}"
        if options.FIXED_SIZE or min_size <= options[f"MAX_SIZE_{stage}"]:
            continue
        # Lowering only the limit does have an effect, and a stored config must still open.
        settings = dict(settings_of(cfg))
        if min_key in (_changes(cfg, stored) if stored else settings.keys() - _inherited(settings)):
            raise InputError(
                f"{min_key} is {settings[min_key]}, but {max_key} limits the longer side to "
                f"{settings[max_key]}, so no image would reach {min_size}. Raise {max_key} too."
            )


def refuse_changes(cfg: CfgNode, stored: CfgNode, unread: tuple[str, ...]) -> None:
    """Raise if an override of a trained model sets a key that begins with one of ``unread``."""
    for key in _changes(cfg, stored):
        if cfg.INPUT.FIXED_SIZE and key in ("INPUT.MIN_SIZE_TEST", "INPUT.MAX_SIZE_TEST"):
            raise InputError(f"{key} would do nothing for this model. Set INPUT.FIXED_SIZE.")
        if key.startswith(unread):
            where = "training" if key.startswith(OF_TRAINING) else "evaluation"
            raise InputError(f"{key} is read only in {where}, so it would do nothing. Remove it.")


def refuse_model_keys(cfg: CfgNode, before: CfgNode) -> None:
    """Raise if a command that only scores result files is given a key of the model."""
    for key in _changes(cfg, before):
        if not key.startswith(("INPUT.MODALITIES", "INPUT.RIG.", *OF_SCORES)):
            raise InputError(f"{key} is not read when result files are scored. Remove it.")


@cache
def _shipped_configs() -> list[dict[str, Any]]:
    files = map(read_settings, sorted(CONFIG_DIR.rglob("*.yaml")))
    return [{key: value for key, (value, _) in settings.items()} for settings in files]


def _inherited(settings: Mapping[str, Any]) -> set[str]:
    """The keys that have the value of whichever of our configs is most like these settings."""

    def alike(config: Mapping[str, Any]) -> set[str]:
        return {key for key, value in config.items() if _plain(settings[key]) == value}

    return alike(max(_shipped_configs(), key=lambda config: 2 * len(alike(config)) - len(config)))


def _idle(cfg: CfgNode) -> dict[str, tuple[str, ...]]:
    """How the keys begin that this config's own choices leave unread, by the choice."""
    model, solver = cfg.MODEL, cfg.SOLVER
    sizes, mosaic = ("INPUT.MIN_SIZE_TRAIN", "INPUT.MAX_SIZE_TRAIN"), "INPUT.MOSAIC."
    augmentations = {"mosaic": sizes, "jitter": (*sizes, mosaic)}
    resnet, swin, timm = "MODEL.RESNETS.", "MODEL.SCARF_SWIN.", "MODEL.TIMM."
    backbones = {
        "swin": (resnet, timm),
        "resnet": (swin, timm),
        "timm": (resnet, swin, "MODEL.PIXEL_"),
        "hub": (resnet, swin, timm, "MODEL.PIXEL_"),
    }
    hosted = ("MODEL.TRANSFORMER.", "MODEL.DENOISING.", "MODEL.DETECTOR.NUM_QUERIES")
    detectors: dict[str, tuple[str, ...]] = dict.fromkeys(
        ["DINO", "DDQ", "CoDINO", "RealTimeDETR"], ("MODEL.ALIGN_DETR.",)
    )
    decoder = tuple(f"MODEL.TRANSFORMER.{key}" for key in ("DECODER_", "NUM_", "FFN_", "POSITION_"))
    detectors |= {"HubDetector": hosted, "DenseDetector": (*decoder, *hosted[1:])}
    epochs = () if solver.TUNING else ("SOLVER.EPOCHS", "SOLVER.MIN_ITER")  # tuning sets them
    milestones = ("SOLVER.GAMMA", "SOLVER.STEPS", "SOLVER.DECAY_EPOCHS")
    schedulers = {
        "WarmupMultiStepLR": ("SOLVER.DECAY_FRACTION",),
        "WarmupCosineLR": (*milestones, "SOLVER.DECAY_FRACTION"),
        "WarmupStableDecayLR": milestones,
    }
    return {
        "INPUT.AUGMENTATION": augmentations.get(cfg.INPUT.AUGMENTATION, ("INPUT.JITTER.", mosaic)),
        "INPUT.FIXED_SIZE": ("INPUT.MIN_SIZE", "INPUT.MAX_SIZE") * bool(cfg.INPUT.FIXED_SIZE),
        "MODEL.BACKBONE.NAME": backbones.get(
            model.BACKBONE.NAME.removeprefix("build_scarf_").removesuffix("_backbone"), ()
        ),
        "MODEL.DETECTOR.NAME": detectors.get(model.DETECTOR.NAME, ()),
        "MODEL.NECK.NAME": ("MODEL.SCARF_NECK.",) * (model.NECK.NAME == "PlainNeck"),
        "SOLVER.LR_SCHEDULER_NAME": schedulers[solver.LR_SCHEDULER_NAME],
        "SOLVER.MAX_ITER": epochs * bool(solver.MAX_ITER),
        "SOLVER.MINUTES": (*epochs, "SOLVER.MAX_ITER") * bool(solver.MINUTES),
    }


def warn_of_idle(cfg: CfgNode) -> None:
    """Warn of keys that only another config would read, unless they came with one of ours."""
    settings, changes = dict(settings_of(cfg)), _changes(cfg, default_config())
    inherited = _inherited(settings)
    for choice, prefixes in _idle(cfg).items():
        for key in changes:
            if key.startswith(prefixes) and key not in inherited:
                logger.warning(f"warning: {key} does nothing while {choice} is {settings[choice]}.")
