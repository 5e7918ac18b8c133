"""The one way from a config, and perhaps a checkpoint, to a model that is ready for use."""

from collections.abc import Callable, Sequence
from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch
from detectron2.config import CfgNode
from detectron2.modeling import build_model
from torch.overrides import TorchFunctionMode

from scarf_runtime.errors import InputError, check_choice

from ..config import parse_config, set_classes, set_key
from ..config.migrations import restore_preset_values
from ..config.unread import refuse_changes
from ..modeling import ScarfDETR
from ..modeling.config_check import check_model_config
from ..modeling.hub import HubBackbone
from .bundled_start import drop_incompatible_start
from .fitting import load_weights
from .format import Checkpoint


class _WithoutRandomStart(TorchFunctionMode):
    """Skips the random start of parameters, which saves time if all of them are then loaded."""

    _DRAWS = frozenset(["normal_", "uniform_", "kaiming_uniform_", "erfinv_"])

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if getattr(func, "__name__", "") in self._DRAWS:
            target = args[0] if args else kwargs["tensor"]
            if isinstance(target, torch.nn.Parameter):
                return target
        return func(*args, **kwargs or {})


def restore(
    cfg: CfgNode,
    checkpoint: Checkpoint | None = None,
    classes: Sequence[str] | None = None,
    build: Callable[[CfgNode], ScarfDETR] = build_model,
) -> tuple[ScarfDETR, dict[str, Any]]:
    """Check ``cfg``, complete it in place from the weights, and build and load its model.

    Args:
        checkpoint: the content of MODEL.WEIGHTS, if it has been read already.
        classes: those to tune the model for. By default it has the checkpoint's.

    Returns:
        The model, and the config keys that a checkpoint of it must store.
    """
    if checkpoint is None:
        drop_incompatible_start(cfg)
    if checkpoint is None and cfg.MODEL.WEIGHTS:
        checkpoint = Checkpoint.read(cfg.MODEL.WEIGHTS)
    start = checkpoint or Checkpoint({})
    is_bare_host = start.is_partial and not start.weights
    if is_bare_host and start.settings.get("MODEL.HUB.NAME") == cfg.MODEL.HUB.NAME:
        # A name says nothing of these, so the config's own stand.
        own = {f"MODEL.HUB.{key}": cfg.MODEL.HUB[key] for key in ("REVISION", "PIXELS")}
        start = replace(start, settings=start.settings | own)
    start.configure(cfg)
    stored = parse_config(start.config) if start.config else None
    if stored:
        restore_preset_values(cfg, stored)
    check_model_config(cfg, stored)
    if names := classes or start.classes:
        set_classes(cfg, names)
    if is_bare_host:  # which then starts the classes, as it does for a config that names it
        cfg.MODEL.WEIGHTS, checkpoint = cfg.MODEL.HUB.NAME, None
    is_whole = checkpoint and not (classes or checkpoint.is_foreign)
    with _WithoutRandomStart() if is_whole else nullcontext():
        model = build(cfg)
    if is_bare_host and not isinstance(model.backbone, HubBackbone):
        raise InputError(
            f"{cfg.MODEL.WEIGHTS} is a Hugging Face detector, but the config is for another model. "
            "Leave out --config-file, or give one from hub/."
        )
    if checkpoint:
        load_weights(model, cfg, checkpoint, new_classes=bool(classes))
    settings = start.settings | model.settings_to_store()
    for key, value in settings.items():
        set_key(cfg, key, value, "A checkpoint")
    return model, settings


def load_model(
    path: str | Path, overrides: Sequence[Any] = (), unread: tuple[str, ...] = ()
) -> tuple[ScarfDETR, CfgNode, list[str]]:
    """The model in a checkpoint, under its own config, with that config and its class names.

    Args:
        unread: how the keys begin that the caller has no use for, and that must not be changed.
    """
    checkpoint = Checkpoint.read(path)
    if checkpoint.config is None or checkpoint.classes is None:
        raise InputError(
            f"{path} holds no config, so Scarf-DETR did not write it. Use `scarf-detr train "
            f"--config-file CONFIG --eval-only MODEL.WEIGHTS {path}`."
        )
    cfg = parse_config(checkpoint.config, overrides)
    refuse_changes(cfg, parse_config(checkpoint.config), unread)
    for _, name, _ in cfg.TEST.THRESHOLDS:
        check_choice("A class in TEST.THRESHOLDS", name, checkpoint.classes)
    cfg.MODEL.WEIGHTS = str(path)
    if not checkpoint.weights:  # untrained blocks would take time, and change nothing
        cfg.MODEL.SCARF_NECK.NUM_BLOCKS = 0
    # Its config has its settings already, and they must not undo the overrides.
    model, _ = restore(cfg, replace(checkpoint, settings={}))
    return model.eval(), cfg, checkpoint.classes
