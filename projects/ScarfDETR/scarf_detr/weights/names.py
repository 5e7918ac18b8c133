"""Renames weights, and checks that their names and shapes fit a module."""

import re
from collections.abc import Iterable, Mapping
from typing import Any

from torch import Tensor

from scarf_runtime.errors import InputError, some


def rename(name: str, rules: Iterable[tuple[str, Any]]) -> str:
    """Apply each (regular expression, replacement) in turn."""
    for pattern, replacement in rules:
        name = re.sub(pattern, replacement, name)
    return name


def check_fit(
    weights: Mapping[str, Any], expected: Mapping[str, Tensor], source: object, cure: str
) -> None:
    """Raise unless ``weights`` has exactly the names and shapes of ``expected``."""
    shapes = {name: tuple(getattr(weight, "shape", ())) for name, weight in weights.items()}
    faults = {
        "missing": [name for name in expected if name not in weights],
        "unknown": [name for name in weights if name not in expected],
        "wrong shape": [
            f"{name} is {shapes[name]}, not {tuple(tensor.shape)}"
            for name, tensor in expected.items()
            if name in weights and shapes[name] != tensor.shape
        ],
    }
    if found := [f"{kind}: {some(names, 3)}" for kind, names in faults.items() if names]:
        raise InputError(f"The weights in {source} do not fit ({'; '.join(found)}). {cure}")
