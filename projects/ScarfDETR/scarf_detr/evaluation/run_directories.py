"""Finds the directories that hold the final scores of runs."""

import logging
from pathlib import Path

from scarf_runtime.errors import InputError, some

from .benchmark import RESULT_FILE
from .scored import SCORED_FILE

logger = logging.getLogger(__name__)

BEFORE, AFTER = "before", "after"  # a fine-tuning run's subdirectories, with its scores on val


def find_score_directories(directory: Path) -> list[Path]:
    """Return ``directory`` if it has final scores, or else its subdirectories that have."""
    if _has_final_scores(directory):
        return [directory]
    is_run = _is_training_run(directory)
    children = sorted(directory.glob("*/"))
    children = [path for path in children if not (is_run and path.name in (BEFORE, AFTER))]
    scored = list(filter(_has_final_scores, children))
    if unfinished := [path for path in children if _is_training_run(path) and path not in scored]:
        logger.warning("warning: skipped runs that have no final scores: %s", some(unfinished))
    if scored:
        return scored
    if (directory / RESULT_FILE).exists() and not (directory / SCORED_FILE).exists():
        raise InputError(
            f"{directory} is from before release 0.3. Score its results_*.json files again, with "
            "`scarf-detr evaluate --results`."
        )
    if is_run:
        raise InputError(
            f"{directory} holds no scores of its final model. If its run was stopped, finish it "
            "with `scarf-detr train --resume`. Otherwise, use `scarf-detr evaluate`."
        )
    raise InputError(f"{directory} holds no scores. Give a directory that train or evaluate wrote.")


def _is_training_run(directory: Path) -> bool:
    """A run writes its config first, and then, in fine-tuning, the initial model's scores."""
    has_initial_scores = (directory / "config.yaml").is_file() and (directory / BEFORE).is_dir()
    return has_initial_scores or any(directory.glob("model_*.pth"))


def _has_final_scores(directory: Path) -> bool:
    """The scores of a run that was extended, and then stopped, are those of an earlier model."""
    scores_path, pointer_path = directory / SCORED_FILE, directory / "last_checkpoint"
    if not scores_path.is_file():
        return False
    if not pointer_path.is_file() or pointer_path.read_bytes().strip() == b"model_final.pth":
        return True
    return scores_path.stat().st_mtime >= pointer_path.stat().st_mtime
