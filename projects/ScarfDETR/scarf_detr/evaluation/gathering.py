"""Finds the runs in folders, and sorts them into data sets, methods and seeds."""

import os
import re
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import NamedTuple

from scarf_runtime.addresses import printable
from scarf_runtime.errors import InputError
from scarf_runtime.progress import show_progress

from .comparison import Detections, Summary, summarise
from .comparison_tables import Comparison
from .run_directories import find_score_directories
from .scored import SCORED_FILE, Scored

Seeds = dict[Path, Scored]  # by folder


class _Method(NamedTuple):
    """The key that the seeds of one method share."""

    name: str = ""  # the user's, or that of the directory which holds the runs
    recipe: str = ""  # the hash that training runs share if they differ only in their seed
    directory: Path | None = None  # of a run that has no other seeds


def compare_folders(words: Sequence[str], resamples: int = 500) -> Comparison:
    """Each word is DIR or NAME=DIR. Runs on the same labels are compared with their first."""
    sets: dict[str, dict[_Method, Seeds]] = {}  # by labels and method
    for argument in words:
        name, _, path = ("", "", argument) if Path(argument).is_dir() else argument.rpartition("=")
        parent = Path(path).expanduser()
        for directory in find_score_directories(parent):
            run = Scored.read(directory / SCORED_FILE)
            methods = sets.setdefault(run.labels_hash(), {})
            if directory != parent:
                method = _Method(name or printable(parent.resolve().name), run.about.recipe)
            elif name:
                method = next((x for x in methods if x.name == name), _Method(name))
            else:
                method = _identify_method(run, directory, methods)
            methods.setdefault(method, {})[directory] = run

    summaries: dict[str, Summary] = {}
    cameras = set()
    for methods in sets.values():
        first = next(run for seeds in methods.values() for run in seeds.values())
        runs: dict[str, dict[str, Detections]] = {}
        for method, seeds in methods.items():
            name = _unused(_name_method(method, methods), runs)
            runs[name] = {str(folder): run.found for folder, run in seeds.items()}
            cameras |= {tuple(run.settings)[1:3] for run in seeds.values()}
        summaries[_unused(first.about.data, summaries)] = summarise(
            first.truth,
            first.settings,
            runs,
            resamples,
            first.most,
            track=lambda names: show_progress(names, len(names), "Resampling"),
        )
    if len(cameras) > 1:
        raise InputError(
            f"These runs have different cameras, {sorted(cameras)}. Compare them apart."
        )
    return Comparison(summaries, cameras.pop())


def _identify_method(run: Scored, directory: Path, methods: dict[_Method, Seeds]) -> _Method:
    """Group a run that has no name with those that differ from it only in their seed."""
    method = _Method(recipe=run.about.recipe)
    is_repeat = any(x.about.seed == run.about.seed for x in methods.get(method, {}).values())
    return method if run.about.recipe and not is_repeat else _Method(directory=directory)


def _name_method(method: _Method, methods: dict[_Method, Seeds]) -> str:
    directories = list(methods[method])
    if not method.name:
        return _common_name(directories)
    if sum(other.name == method.name for other in methods) == 1:
        return method.name
    return f"{method.name}/{_common_name([Path(directory.name) for directory in directories])}"


def _common_name(folders: list[Path]) -> str:
    """The path of one folder; and of several, what they begin with, such as "a" for a/seed0."""
    paths = [
        os.path.relpath(x) if x.resolve().is_relative_to(Path.cwd()) else x.name for x in folders
    ]
    start = min(paths, key=len)
    while not all(path.startswith(start) for path in paths):
        start = start[:-1]
    shared = re.sub(r"[\W_]*(seed|(?<=[\W_])s)?[\W_]*\d*$", "", start)
    return printable(shared if len(paths) > 1 and shared else ", ".join(paths))


def _unused(name: str, taken: Collection[str]) -> str:
    names = (f"{name} ({number})" if number > 1 else name for number in range(1, len(taken) + 2))
    return next(own for own in names if own not in taken)
