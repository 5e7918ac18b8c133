"""Tunes a trained model under its own config, and says whether that helped."""

import logging
from collections.abc import Callable, Sequence
from pathlib import Path
from statistics import fmean
from typing import Any

from detectron2.config import CfgNode
from detectron2.data import MetadataCatalog

from scarf_runtime.errors import InputError
from scarf_runtime.onnx_backend import is_onnx
from scarf_runtime.tables import format_rows

from ..checkpoint import Checkpoint
from ..config import default_config, parse_config
from ..evaluation.comparison import MIN_IMAGE_COUNT, Cell, Summary, summarise
from ..evaluation.comparison_tables import format_interval
from ..evaluation.run_directories import AFTER, BEFORE
from ..evaluation.scored import SCORED_FILE, Scored
from ..evaluation.table import setting_title
from .evaluate import check_folders, score_folders

logger = logging.getLogger(__name__)

_RATE = 0.25  # of the rate that the model was first trained at
_MODEL_LABELLED_NOTE = (
    "Val is model-labelled, so these scores measure agreement with the model that labelled it, and "
    "not accuracy. Correct its labels to measure that."
)
_SCHEDULE = {
    "LR_SCHEDULER_NAME": "WarmupCosineLR",
    "EPOCHS": 6.0,
    "MIN_ITER": 200,
    "MAX_ITER": 0,
    "MINUTES": 0.0,
    "STEPS": (),
    "WARMUP_ITERS": 20,
    "WARMUP_FACTOR": 0.05,
}


def tuning_config(weights: str | Path, overrides: Sequence[Any] = ()) -> CfgNode:
    """A model's own config, with a short and gentle schedule, and then KEY VALUE ... overrides."""
    if is_onnx(weights):
        raise InputError(f"{weights} cannot be trained. Give the checkpoint that it was made from.")
    if (stored := Checkpoint.read(weights).config) is None:
        raise InputError(f"{weights} holds no config. Add --config-file, to say what model it is.")
    cfg, defaults = parse_config(stored), default_config()
    solver = cfg.SOLVER
    # A host's rate is one for tuning already.
    if not (solver.TUNING or cfg.MODEL.HUB.NAME):
        solver.BASE_LR *= _RATE
    solver.update(_SCHEDULE, GAMMA=defaults.SOLVER.GAMMA, DECAY_EPOCHS=defaults.SOLVER.DECAY_EPOCHS)
    solver.TUNING, solver.EMA_DECAY = True, min(solver.EMA_DECAY, 0.99)
    solver.FEATURE_CACHE = solver.FEATURE_CACHE and "output/features"
    cfg.MODEL.WEIGHTS, cfg.MODEL.DETECTOR.CLASS_MAP = str(weights), []
    cfg.DATASETS, cfg.OUTPUT_DIR = defaults.DATASETS, "output/tuned"
    cfg.INPUT.RIG, cfg.INPUT.PARTIAL_VIEWS = defaults.INPUT.RIG, True  # the rig is the new set's
    return parse_config(cfg.dump(), overrides)


def val_folder(cfg: CfgNode) -> Path | None:
    """Where a run's last scores on val go. If it has a test set, its own folder is for that."""
    if not cfg.DATASETS.TEST:
        return Path(cfg.OUTPUT_DIR)
    return Path(cfg.OUTPUT_DIR, AFTER) if cfg.SOLVER.TUNING else None


def check_tuning(cfg: CfgNode) -> None:
    if not cfg.MODEL.WEIGHTS:
        raise InputError("SOLVER.TUNING is set, but MODEL.WEIGHTS names no model to tune.")
    for name in (BEFORE, AFTER):
        check_folders(cfg, cfg.DATASETS.VAL, Path(cfg.OUTPUT_DIR, name))


def score_the_start(cfg: CfgNode, test: Callable[..., object]) -> None:
    if not cfg.DATASETS.VAL:
        logger.warning("warning: with no val split, nothing will tell if tuning helped.")
        return
    logger.info("Before tuning:")
    test(datasets=cfg.DATASETS.VAL, output_dir=Path(cfg.OUTPUT_DIR, BEFORE))


def compare_with_initial_model(cfg: CfgNode, initial_weights: str) -> bool:
    """Log the val scores before and after fine-tuning, and return whether the model got worse."""
    cameras, gains = cfg.INPUT.MODALITIES, []
    after_directories = score_folders(cfg.DATASETS.VAL, val_folder(cfg))
    for name, directory in score_folders(cfg.DATASETS.VAL, Path(cfg.OUTPUT_DIR, BEFORE)).items():
        paths = (directory / SCORED_FILE, after_directories[name] / SCORED_FILE)
        if not all(path.exists() for path in paths):  # a user's own evaluator writes none
            continue
        before, after = map(Scored.read, paths)
        if before.labels_hash() != after.labels_hash():
            logger.warning(
                f"warning: the labels of {after.about.data} changed during the run, so its scores "
                f"cannot be compared. Score {initial_weights} on them with `scarf-detr evaluate`."
            )
            continue
        settings = {mode: after.settings[mode] for mode in ("both", *cameras)}
        runs = {BEFORE: {0: before.found}, AFTER: {0: after.found}}
        summary = summarise(after.truth, settings, runs, most=after.most)
        cells = {mode: x["AP"] for mode, x in summary[AFTER].items() if x["AP"]["gain_interval"]}
        gains += [cell["gain"] for cell in cells.values()]
        lines = [f"On {after.about.data}, with the 95% interval of each gain:"]
        lines += [_format_gains(summary, cameras), _describe_gains(cells, initial_weights)]
        if MetadataCatalog.get(name).get("is_model_labelled"):
            lines.append(_MODEL_LABELLED_NOTE)
        logger.info("%s", "\n".join(lines))
    return bool(gains) and fmean(gains) < 0


def _format_gains(summary: Summary, cameras: Sequence[str]) -> str:
    metrics = ("AP", "AP50")
    rows = [["", *(f"{x} {column}" for x in metrics for column in (BEFORE, AFTER, "gain"))]]
    for mode, cells in summary[AFTER].items():
        row = [setting_title(mode, cameras)]
        for metric in metrics:
            before, after = summary[BEFORE][mode][metric], cells[metric]
            row += [f"{before['mean']:.1f}", f"{after['mean']:.1f}", format_interval(after)]
        rows.append(row)
    return format_rows(rows)


def _describe_gains(cells: dict[str, Cell], initial_weights: str) -> str:
    """``cells`` has the AP of each mode that has enough images for an interval."""
    if not cells:
        return (
            f"Too few images to tell whether tuning helped: val has under {MIN_IMAGE_COUNT} with "
            "objects. Add more."
        )
    worse_modes = " and with ".join(x for x, cell in cells.items() if cell["gain_interval"][1] < 0)
    if fmean(cell["gain"] for cell in cells.values()) < 0:
        detail = (
            f", with {worse_modes}" if worse_modes else " on average, though chance could do that"
        )
        return (
            f"warning: tuning made it worse{detail}. Keep {initial_weights}, or tune on more "
            "pairs, or with a lower SOLVER.BASE_LR."
        )
    if worse_modes:
        return f"warning: tuning raised the mean AP, but lowered it with {worse_modes}."
    if any(cell["gain_interval"][0] > 0 for cell in cells.values()):
        return "Tuning made it better."
    return "Tuning changed no more than chance could."
