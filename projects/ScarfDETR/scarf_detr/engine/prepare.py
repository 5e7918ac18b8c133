"""Settles everything about a training run before it starts, and builds its model."""

import logging
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

from detectron2.config import CfgNode
from detectron2.utils import comm
from detectron2.utils.env import seed_all_rng

from ..checkpoint import restore
from ..config import parse_config, set_classes
from ..config.migrations import restore_preset_values
from ..config.unread import warn_of_idle
from ..data import build_mapper
from ..data.index import Record
from ..modeling import ScarfDETR
from ..modeling.config_check import check_model_config
from . import datasets
from .evaluate import build_evaluator, check_folders
from .resume import checkpoint_to_resume, continue_from
from .schedule import keep_length, set_schedule
from .tuning import check_tuning

logger = logging.getLogger(__name__)


class PreparedRun(NamedTuple):
    cfg: CfgNode  # complete, and frozen
    records: list[Record]
    fingerprint: str  # of those records
    settings: dict[str, Any]  # the config keys that its checkpoints will dictate
    model: ScarfDETR  # with the weights that it starts from
    state: dict[str, Any] | None  # the trainer's, if the run is resumed
    needs_timing: bool  # MAX_ITER is yet to follow from SOLVER.MINUTES


def prepare_run(cfg: CfgNode, resume: bool, build: Callable[[CfgNode], ScarfDETR]) -> PreparedRun:
    """Raises InputError if the config, the labels or the weights are wrong. Writes nothing."""
    cfg = cfg.clone()
    cfg.defrost()
    latest = checkpoint_to_resume(str(cfg.OUTPUT_DIR), resume)
    resumed = latest[1] if latest else None
    stored = parse_config(resumed.config or "") if resumed else None
    if stored:
        restore_preset_values(cfg, stored, is_resumed=True)
    check_model_config(cfg, stored)
    warn_of_idle(cfg)
    records, classes = datasets.load_training_set(cfg)
    scored = {}
    for name in (*cfg.DATASETS.VAL, *cfg.DATASETS.TEST):  # fail now, and not hours later
        scored[name] = build_evaluator(cfg, name, classes).benchmark.records
        build_mapper(cfg, False)(scored[name][0])
    check_folders(cfg, cfg.DATASETS.TEST or cfg.DATASETS.VAL, Path(cfg.OUTPUT_DIR))
    if cfg.SOLVER.TUNING:
        check_tuning(cfg)
    datasets.remember_rig(cfg, records)
    set_classes(cfg, classes)
    cfg.TEST.THRESHOLDS = [row for row in cfg.TEST.THRESHOLDS if row[1] in classes]
    if stored:
        keep_length(cfg.SOLVER, stored.SOLVER)
    set_schedule(cfg.SOLVER, len(records))

    fingerprint = datasets.fingerprint(records, classes)
    if latest:
        continue_from(*latest, cfg, fingerprint, records)
    if cfg.SEED < 0:
        cfg.SEED = int(comm.shared_random_seed())
    seed_all_rng(cfg.SEED)
    model, settings = restore(cfg, resumed, None if resumed else classes, build)
    cfg.freeze()
    if comm.is_main_process():
        most = min(cfg.TEST.DETECTIONS_PER_IMAGE, model.detector.num_queries or sys.maxsize)
        for warning in datasets.data_warnings(records, scored, most):
            logger.warning("warning: %s", warning)
    state = resumed.trainer if resumed else None
    needs_timing = bool(cfg.SOLVER.MINUTES and not (stored and stored.SOLVER.MINUTES))
    return PreparedRun(cfg, records, fingerprint, settings, model, state, needs_timing)
