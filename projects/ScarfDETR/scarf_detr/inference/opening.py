"""Opens a checkpoint for prediction or scoring, as the options of the commands ask."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from detectron2.config import CfgNode

from scarf_runtime.engines import PRECISIONS
from scarf_runtime.errors import InputError, check_choice

from ..checkpoint import load_model
from ..modeling import ScarfDETR, optimise_for_cpu
from ..modeling.precision import lower_precision


def open_checkpoint(
    weights: str | Path,
    overrides: Sequence[Any],
    unread: tuple[str, ...],
    backend: str | None,
    precision: str,
) -> tuple[ScarfDETR, CfgNode, list[str]]:
    """As :func:`load_model`, with the model in its fastest form."""
    check_choice("The precision", precision, PRECISIONS)
    if backend:
        raise InputError(
            f"{weights} runs on torch. To choose a back end, make an .onnx file of it with "
            "`scarf-detr export`."
        )
    model, cfg, classes = load_model(weights, overrides, unread)
    if precision == "auto":
        lower_precision(model)
    return optimise_for_cpu(model), cfg, classes
