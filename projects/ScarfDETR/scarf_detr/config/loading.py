"""Builds a config from a file and overrides, with a plain message for whatever is wrong."""

import reprlib
from ast import literal_eval
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import reduce
from pathlib import Path
from typing import Any

import yaml
from detectron2.config import CfgNode, get_cfg

from scarf_runtime.errors import InputError, did_you_mean

from .checks import check_config
from .defaults import add_scarf_config, default_device
from .files import find_config, read_settings, settings_of
from .plugins import add_plugin_config


def default_config() -> CfgNode:
    cfg = get_cfg()
    add_scarf_config(cfg)
    add_plugin_config(cfg)
    return cfg


def load_config(name: str | Path, overrides: Sequence[Any] = ()) -> CfgNode:
    """Read a file, or a name under configs/, and then apply KEY VALUE ... overrides."""
    cfg = default_config()
    for key, (value, source) in read_settings(find_config(name, Path())).items():
        set_key(cfg, key, value, source)
    return _override(cfg, overrides)


def parse_config(dump: str, overrides: Sequence[Any] = ()) -> CfgNode:
    """Restore ``cfg.dump()`` on this machine, whose Detectron2 may have other keys."""
    cfg = default_config()
    cfg.INPUT.PARTIAL_VIEWS = False  # as it was before there was such a key
    _restore(cfg, yaml.load(dump, getattr(yaml, "CSafeLoader", yaml.SafeLoader)))
    cfg.MODEL.DEVICE = default_device()
    return _override(cfg, overrides)


def _restore(node: CfgNode, tree: Mapping[str, Any]) -> None:
    """Detectron2's own merge would turn text that spells a number, such as a folder's, into one."""
    for name, value in tree.items():
        if isinstance(value, Mapping):
            _restore(node.setdefault(name, CfgNode()), value)
        else:
            is_tuple = isinstance(node.get(name), tuple) and isinstance(value, list)
            node[name] = tuple(value) if is_tuple else value


def check_values(cfg: CfgNode) -> None:
    """Check a config that Python code may have changed, as a file would be checked."""
    defaults = dict(settings_of(default_config()))
    for key, value in settings_of(cfg):
        _typed(key, value, defaults.get(key), "The config")
        try:
            yaml.safe_dump(value if isinstance(value, list | tuple) else None)
        except yaml.YAMLError as error:
            raise InputError(
                f"{key} is {value!r}, which a checkpoint cannot store. Give plain numbers or text."
            ) from error
    check_config(cfg)


def _override(cfg: CfgNode, overrides: Sequence[Any]) -> CfgNode:
    if len(overrides) % 2:
        words = " ".join(map(str, overrides))
        raise InputError(f"Give overrides last, as KEY VALUE pairs. These are not pairs: {words}")
    cameras, thresholds = cfg.INPUT.MODALITIES, cfg.TEST.THRESHOLDS
    for key, value in zip(overrides[::2], overrides[1::2], strict=True):
        set_key(cfg, key, value, "The command line")
    if cameras != cfg.INPUT.MODALITIES and thresholds is cfg.TEST.THRESHOLDS:
        names = dict(zip(cameras, cfg.INPUT.MODALITIES, strict=False))  # they stay with their slot
        cfg.TEST.THRESHOLDS = [[names.get(mode, mode), *rest] for mode, *rest in thresholds]
    check_config(cfg)
    return cfg


def set_classes(cfg: CfgNode, classes: Sequence[str]) -> None:
    cfg.MODEL.DETECTOR.CLASS_NAMES, cfg.MODEL.DETECTOR.NUM_CLASSES = list(classes), len(classes)


def set_key(cfg: CfgNode, key: str, value: Any, source: object) -> None:
    """Set a dotted key to a value of its type, or to text that spells one."""
    known = dict(settings_of(cfg))
    if key not in known:
        raise InputError(f"{source} sets {key}, which is no config key.{did_you_mean(key, known)}")
    default = known[key]
    if isinstance(value, str) and not isinstance(default, str):
        with suppress(ValueError, SyntaxError):
            value = literal_eval(value)
    *parents, name = key.split(".")
    reduce(getattr, parents, cfg)[name] = _typed(key, value, default, source)


def _typed(key: str, value: Any, default: Any, source: object) -> Any:
    if default is None:
        return value
    alike: dict[type, tuple[type, ...]] = {float: (int,), list: (tuple,), tuple: (list,)}
    if type(value) not in (type(default), *alike.get(type(default), ())):
        raise InputError(
            f"{source} sets {key} to {reprlib.repr(value)}. Give a {type(default).__name__}, "
            f"such as {default!r}."
        )
    return type(default)(value)
