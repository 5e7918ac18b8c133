"""Loads the heavy libraries, or says which are missing and how to get them."""

import atexit
import gc
import sys
import warnings
from collections.abc import Sequence
from importlib import import_module
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

from scarf_runtime.collector import paused_collector
from scarf_runtime.errors import NEEDS_DETECTRON2, InputError, require
from scarf_runtime.zoo import resolve_export

if TYPE_CHECKING:
    from scarf_runtime import Predictor


def load_extension() -> None:
    """Import ``scarf_detr``, and with it torch and Detectron2."""
    if "scarf_detr.modeling" in sys.modules:
        return
    if not find_spec("detectron2"):
        raise InputError(f"{NEEDS_DETECTRON2} An exported .onnx file predicts without it.")
    require("train", "torch", "huggingface_hub", "pycocotools", "safetensors", "scipy")
    # Newer torches warn that Detectron2's helpers use it, which a user can do nothing about.
    warnings.filterwarnings("ignore", "`torch.jit.script")
    with paused_collector():
        import_module("scarf_detr")
        gc.freeze()  # which spares it a second of looking through them, later and at exit
    atexit.register(_let_triton_go)


def _let_triton_go() -> None:
    """It comes with a GPU's torch, and at exit lists every object of its own that is not freed."""
    if "triton" in sys.modules:
        gc.unfreeze()


def load_plugins(paths: list[str]) -> None:
    if paths:
        load_extension()
        import_module("scarf_detr.config").load_plugins(paths)


def open_predictor(
    weights: str, overrides: Sequence[str] = (), *, needs_torch: bool = False, **options: Any
) -> "Predictor":
    """Open a predictor, and import torch only if the weights need it.

    The default model runs from its bundled export. With ``needs_torch``, or with overrides where
    Detectron2 is installed and no back end is named, it runs from its checkpoint.
    """
    from scarf_runtime.onnx_backend import is_onnx

    uses_checkpoint = needs_torch or (
        overrides and not options.get("backend") and find_spec("detectron2")
    )
    path = weights if uses_checkpoint else resolve_export(weights)
    if not is_onnx(path):
        load_extension()
    package = import_module("scarf_runtime" if is_onnx(path) else "scarf_detr")
    return package.Predictor(path, overrides, **options)
