"""Reads a config file and its bases."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import yaml

from scarf_runtime.errors import InputError, did_you_mean
from scarf_runtime.text import read_yaml

CONFIG_DIR = Path(__file__).parents[1] / "configs"


def settings_of(tree: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Every (dotted key, value) of a config."""
    for name, value in tree.items():
        if isinstance(value, Mapping):
            yield from settings_of(value, f"{prefix}{name}.")
        else:
            yield f"{prefix}{name}", value


def find_config(name: str | Path, start: Path, subject: str = "") -> Path:
    """A path from ``start``, or else a name under configs/."""
    for folder in (start, CONFIG_DIR):
        if (path := folder / Path(name).expanduser()).is_file():
            return path
    names = (str(file.relative_to(CONFIG_DIR)) for file in CONFIG_DIR.rglob("*.yaml"))
    raise InputError(
        f"{subject}{name}: no such config, as a path or under {CONFIG_DIR}."
        f"{did_you_mean(name, names)}"
    )


def read_settings(path: Path, heirs: tuple[Path, ...] = ()) -> dict[str, tuple[Any, Path]]:
    """By dotted key, each value that a file or its bases set, and the file that does."""
    if path.resolve() in heirs:
        raise InputError(
            f"{path} is its own _BASE_. Name another file; or if ours is meant, rename yours."
        )
    tree = read_yaml(path, yaml.SafeLoader)
    if not isinstance(tree, dict):
        raise InputError(f"{path} must be plain YAML of config keys.")
    bases, own = tree.pop("_BASE_", []), {}
    settings: dict[str, tuple[Any, Path]] = {}
    for base in bases if isinstance(bases, list) else [bases]:
        found = find_config(str(base), path.parent, f"{path}: its _BASE_ is missing. ")
        settings |= read_settings(found, (*heirs, path.resolve()))
    for key, value in settings_of(tree):
        if key in own:
            raise InputError(f"{path} sets {key} twice. Keep one.")
        own[key] = value, path
    return settings | own
