"""Runs an exported Scarf-DETR on a rig, with neither torch nor Detectron2.

The names below load on first use, so that a command's help and ``scarf_detr.ops`` need no OpenCV.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from .errors import InputError

if TYPE_CHECKING:
    from .predictor import Predictor
    from .processor import Processor
    from .result import Result
    from .rig import Rig

__all__ = ["InputError", "Predictor", "Processor", "Result", "Rig"]


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f".{name.lower()}", __name__), name)
