"""Checks that an output would neither replace an input nor be read as one later."""

import os
from collections.abc import Callable, Iterable
from functools import cache
from itertools import product
from pathlib import Path

from ..errors import InputError
from ..keys import fixed_part


def reject_outputs_over_inputs(outputs: Iterable[Path], input_files: Iterable[str]) -> None:
    """Raise if an input file is one of ``outputs``, or lies below one."""
    prefixes = {os.path.realpath(path) + os.sep: path for path in outputs if path.exists()}
    resolve_directory = cache(os.path.realpath)
    for source in input_files if prefixes else ():
        for real_path, prefix in product(_resolve_paths(source, resolve_directory), prefixes):
            if (real_path + os.sep).startswith(prefix):
                raise _make_overlap_error(prefixes[prefix], source)


def reject_output_among_sources(output: Path, sources: Iterable[str]) -> None:
    """Raise if a directory or pattern in ``sources`` would find the images in ``output``."""
    for source in sources:
        prefix = fixed_part(source)
        is_recursive = "*" not in source or "/" in source[len(prefix) :]
        if is_recursive and output.resolve().is_relative_to(Path(prefix).expanduser().resolve()):
            raise _make_overlap_error(output, source)


def _resolve_paths(source: str, resolve_directory: Callable[[str], str]) -> list[str]:
    """Return the real path of the name, and of its target if it is a link. Path is 10x slower."""
    directory, name = os.path.split(os.path.expanduser(source))  # noqa: PTH111
    path = resolve_directory(directory) + os.sep + name
    return [path, os.path.realpath(path)] if os.path.islink(path) else [path]  # noqa: PTH114


def _make_overlap_error(output: Path, source: str) -> InputError:
    return InputError(f"{output} would be written over or among {source}. Choose another --output.")
