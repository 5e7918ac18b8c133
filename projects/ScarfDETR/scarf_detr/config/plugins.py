"""A user's own Python files, which register parts and may add config keys."""

import sys
import traceback
from collections.abc import Iterable
from importlib.util import module_from_spec, spec_from_file_location
from operator import attrgetter
from pathlib import Path
from types import ModuleType
from typing import Any

from detectron2.config import CfgNode
from detectron2.utils.registry import Registry

from scarf_runtime.errors import InputError, some

_LOADED: dict[Path, ModuleType] = {}


def load_plugins(paths: Iterable[str | Path]) -> None:
    """Import each file, once. If it has an ``add_config(cfg)``, that extends later configs."""
    for given in paths:
        if (path := Path(given).expanduser().resolve()) in _LOADED:
            continue
        # A name of our own, since the file's might be that of a library.
        spec = spec_from_file_location(f"scarf_plugin_{len(_LOADED)}", path)
        if not (path.is_file() and spec and spec.loader):
            raise InputError(f"The plug-in {given} is not a Python file. Give the path of a .py.")
        module = sys.modules[spec.name] = module_from_spec(spec)
        sys.path.append(str(path.parent))  # so that it can import the files beside it
        try:
            spec.loader.exec_module(module)
        except Exception as error:
            raise _failure(path, error) from error
        _LOADED[path] = module


def add_plugin_config(cfg: CfgNode) -> None:
    for path, module in _LOADED.items():
        if hasattr(module, "add_config"):
            try:
                module.add_config(cfg)
            except Exception as error:
                raise _failure(path, error) from error


def _failure(path: Path, error: Exception) -> InputError:
    frames = traceback.extract_tb(error.__traceback__)
    lines = [f" at line {frame.lineno}" for frame in frames if frame.filename == str(path)]
    return InputError(
        f"The plug-in {path} failed{''.join(lines[-1:])} with {type(error).__name__}: {error}. "
        "Mend it there; --traceback shows more."
    )


class SamePlugins:
    """Unpickling this loads the plug-ins of the process that pickled it."""

    def __reduce__(self) -> tuple[Any, ...]:
        return load_plugins, (list(_LOADED),)


def registered(cfg: CfgNode, key: str, registry: Registry) -> Any:
    """The part that a config key names."""
    if (name := attrgetter(key)(cfg)) not in registry:
        raise InputError(
            f"{key} is {name!r}, which is not registered. If it comes from a plug-in, pass that "
            f"file with --plugin. Choose from: {some(dict(registry), 20)}."
        )
    return registry.get(name)
