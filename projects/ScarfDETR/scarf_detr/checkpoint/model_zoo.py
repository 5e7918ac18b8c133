"""The shipped configs and trained models, by name, in the manner of Detectron2's model zoo."""

from detectron2.config import CfgNode

from scarf_runtime.errors import InputError, some

from ..config import CONFIG_DIR, load_config
from ..modeling import ScarfDETR
from .loading import restore
from .shipped import shipped_models


def get_config(name: str, trained: bool = False) -> CfgNode:
    """The config of a model such as ``road-r50``, or one such as ``lite/scarf_align_r18.yaml``.

    Args:
        trained: name the trained weights in MODEL.WEIGHTS, for our trainer to start from.
    """
    models = shipped_models()
    if name in models:
        cfg = models[name].load_config()
        cfg.MODEL.WEIGHTS = name if trained else ""
        return cfg
    if trained:
        raise InputError(f"{name} has no trained weights. These have: {some(models)}.")
    return load_config(CONFIG_DIR / name)


def get(name: str, trained: bool = False, device: str | None = None) -> ScarfDETR:
    """The model as its training starts; or, if ``trained``, as it ended and ready for inference."""
    cfg = get_config(name, trained)
    cfg.MODEL.DEVICE = device or cfg.MODEL.DEVICE
    return restore(cfg)[0].train(not trained)
