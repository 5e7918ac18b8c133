"""Decides whether a run starts afresh, goes on, or would harm the run that is in its folder."""

from hashlib import sha1
from pathlib import Path

from detectron2.config import CfgNode, get_cfg

from scarf_runtime.errors import InputError, some

from ..checkpoint import Checkpoint, RunFolder
from ..config import add_scarf_config, parse_config, settings_of, without_paths
from ..config.unread import unread_keys
from ..data.camera_labels import CAMERA_LABELS, merge_annotations
from ..data.index import Record
from .datasets import fingerprint
from .initial_weights import check_initial_weights

# These change what is learnt from which images. The rest (schedule, precision, ...) may change.
_FIXED = (
    *("MODEL.", "INPUT.", "SOLVER.IMS_PER_BATCH", "SOLVER.OPTIMIZER", "SEED"),
    *("DATASETS.WEIGHTS", "DATASETS.FINAL_WEIGHTS", "DATASETS.CLASS_BALANCE"),
)
_FREE = (
    "INPUT.GREY_MODALITIES",
    "MODEL.ACTIVATION_CHECKPOINTING",
    "MODEL.BACKBONE.WEIGHTS",
    "MODEL.COMPILE",
    "MODEL.DEVICE",
    "MODEL.WEIGHTS",
)


def checkpoint_to_resume(output_dir: str, resume: bool) -> tuple[Path, Checkpoint] | None:
    """The checkpoint to go on from, or None to start afresh."""
    folder = RunFolder(output_dir)
    if not resume and folder.checkpoints():
        raise InputError(
            f"{folder.path} already holds checkpoints. Add --resume to go on with that run, or "
            "choose another folder with OUTPUT_DIR."
        )
    return folder.latest()


def recipe_hash(cfg: CfgNode, data: str) -> str:
    """The same for runs on the same ``data`` that differ only in their seed, or their place."""
    free = {"SEED", "OUTPUT_DIR", "MODEL.DEVICE", "DATALOADER.NUM_WORKERS", "SOLVER.FEATURE_CACHE"}
    free |= {"TEST.THRESHOLDS", "DATASETS.TRAIN", "DATASETS.VAL", "DATASETS.TEST"}
    free |= {"SOLVER.MAX_ITER", "SOLVER.STEPS"} if cfg.SOLVER.MINUTES else set()
    settings = settings_of(parse_config(cfg.dump()))
    kept = sorted((k, x) for k, x in settings if k not in free)
    return sha1(repr([data, kept]).encode()).hexdigest()


def _compute_legacy_fingerprint(records: list[Record], classes: list[str]) -> str:
    """Return the fingerprint of release 0.6, which merged two cameras' labels by overlap alone."""

    def merge_labels(record: Record) -> Record:
        if CAMERA_LABELS not in record:
            return record
        first, second = (labels["annotations"] for labels in record[CAMERA_LABELS].values())
        annotations = merge_annotations(first, second, compensate_offset=False)
        return record | {"annotations": annotations, CAMERA_LABELS: {}}

    return fingerprint(list(map(merge_labels, records)), classes)


def _is_fixed(key: str, value: object, builtin_defaults: dict[str, object]) -> bool:
    """Return whether a resumed run must keep a key that now has ``value``."""
    if key not in builtin_defaults:  # a plug-in's, which may affect anything
        return True
    # A key that we do not read may be removed. Only a plug-in's part lets it take another value.
    is_removed = key in unread_keys() and value == builtin_defaults[key]
    return key.startswith(_FIXED) and key not in _FREE and not is_removed


def continue_from(
    path: Path, checkpoint: Checkpoint, cfg: CfgNode, data: str, records: list[Record]
) -> None:
    """Name the checkpoint in MODEL.WEIGHTS, or raise if it comes from another run.

    Args:
        data: the fingerprint of ``records``, which are the training set.
    """
    assert checkpoint.config is not None and checkpoint.trainer is not None
    hint = f"To start a new run from its weights, set MODEL.WEIGHTS {path} and a new OUTPUT_DIR."
    stored_data, classes = checkpoint.trainer["data"], cfg.MODEL.DETECTOR.CLASS_NAMES
    if stored_data != data and stored_data != _compute_legacy_fingerprint(records, classes):
        raise InputError(f"{path} was trained on other images, labels or classes. {hint}")
    check_initial_weights(cfg.MODEL.WEIGHTS, path, checkpoint)
    checkpoint.configure(cfg)
    checkpoint.use_as_trained(cfg)
    cfg.MODEL.WEIGHTS = str(path)
    before = without_paths(dict(settings_of(parse_config(checkpoint.config))))
    if cfg.SEED < 0:
        cfg.SEED = before["SEED"]
    # Through YAML too, which turns tuples into lists.
    now = without_paths(dict(settings_of(parse_config(cfg.dump()))))
    add_scarf_config(builtin_cfg := get_cfg())
    builtin_defaults = dict(settings_of(builtin_cfg))
    if changed := [
        f"{key} was {before[key]!r} and is {value!r}"
        for key, value in now.items()
        if before.get(key, value) != value and _is_fixed(key, value, builtin_defaults)
    ]:
        raise InputError(f"{path} comes from another config: {some(changed)}. {hint}")
