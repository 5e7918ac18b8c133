"""Scarf-DETR: one detector for visible + infrared images, with either camera or both.

Importing this package registers its parts with Detectron2. ``scarf_detr.ops`` works without it.
"""

from importlib.util import find_spec

from scarf_runtime.errors import NEEDS_DETECTRON2, InputError

__all__ = ["InputError", "Predictor", "add_scarf_config", "load_plugins", "model_zoo"]

if find_spec("detectron2"):
    try:
        from . import data, modeling  # noqa: F401
    except AttributeError as error:
        if error.name != "script":
            raise
        raise InputError(
            "This Detectron2 needs torch.jit.script, which torch 2.16 removed. Run `pip install "
            '"torch<2.16"`, and build Detectron2 again.'
        ) from error
    from .checkpoint import model_zoo
    from .config import add_scarf_config, load_plugins
    from .inference import Predictor
else:

    def __getattr__(name: str) -> None:
        raise ImportError(NEEDS_DETECTRON2) if name in __all__ else AttributeError(name)
