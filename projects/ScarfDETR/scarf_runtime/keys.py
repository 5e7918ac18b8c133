"""Finds a split's files, and gives each the key by which it is paired and labelled."""

import os
import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from fnmatch import fnmatchcase
from functools import cached_property, lru_cache
from glob import escape, iglob
from pathlib import Path
from typing import TypeVar
from unicodedata import normalize

from .errors import InputError

T = TypeVar("T")

# These often lie beside a plain image of the same name, as a cache or as its raw form.
_SECOND_CHOICES = (".jp2", ".npy", ".pfm", ".pnm", ".rjpg")
IMAGE_SUFFIXES = frozenset(
    [".bmp", ".jpeg", ".jpg", ".pgm", ".png", ".ppm", ".tif", ".tiff", ".webp", *_SECOND_CHOICES]
)


def split_suffix(name: str) -> tuple[str, str]:
    """The name up to its last dot, and the rest in lower case."""
    stem, dot, suffix = name.rpartition(".")
    return (stem, f".{suffix.lower()}") if dot and "/" not in suffix else (name, "")


def clean(name: str) -> str:
    """One spelling for Windows' separators and macOS's accents."""
    return normalize("NFC", name.replace("\\", "/"))


@lru_cache(maxsize=256)
def natural_order(key: str) -> tuple[str | int, ...]:
    """Sorts frame_2 before frame_10."""
    parts = re.split(r"(\d+)", key)
    return tuple(int(part) if index % 2 else part for index, part in enumerate(parts))


class Files:
    """Paths by key. ``origin`` names where they came from, for messages."""

    def __init__(self, origin: object, found: Iterable[tuple[str, str]], root: str = ""):
        self.origin, self.root = origin, root
        self.paths: dict[str, str] = {}
        for key, path in found:
            if (other := self.paths.setdefault(clean(key), path)) == path:
                continue
            preferred = [x for x in (other, path) if not x.lower().endswith(_SECOND_CHOICES)]
            if len(preferred) != 1:
                raise InputError(
                    f"{min(other, path)} and {max(other, path)} both have the key {key}. Remove "
                    "one, or pick among them with a pattern such as folder/*.jpg."
                )
            self.paths[clean(key)] = preferred[0]

    def key_of(self, name: str) -> str | None:
        """The key that a label file or a list means by a key, a file's name or its path."""
        name = clean(name)
        stem, suffix = split_suffix(name)
        for spelling in (stem, name) if suffix in IMAGE_SUFFIXES else (name,):
            if spelling in self.paths:
                return spelling
        parts = (stem if suffix in IMAGE_SUFFIXES else name).split("/")
        # The folders before ours may be another machine's.
        tails = ("/".join(parts[start:]) for start in range(len(parts)))
        return next((self._aliases[tail] for tail in tails if tail in self._aliases), None) or (
            self._unique_names.get(parts[0]) if len(parts) == 1 else None
        )

    @cached_property
    def _aliases(self) -> dict[str, str]:
        names = (clean(path.removeprefix(self.root)).lstrip("/") for path in self.paths.values())
        return {split_suffix(name)[0]: key for name, key in zip(names, self.paths, strict=True)}

    @cached_property
    def _unique_names(self) -> dict[str, str | None]:
        names: dict[str, str | None] = {}
        for alias, key in self._aliases.items():
            name = alias.rpartition("/")[2]
            names[name] = None if name in names else key
        return names


def fixed_part(entry: str) -> str:
    """A path as it is, or for a pattern the folder in which its stars begin."""
    return re.sub(r"[^/]*\*.*", "", entry)


def find_files(base: Path, entry: str, suffixes: Collection[str]) -> Files:
    """The files in a folder and below it, or those that match a pattern with ``*``.

    A folder's keys are its files' paths, less the extension. A pattern's are what its stars match,
    joined by slashes; or if some are in braces, as ``{*}``, what those match. Hidden files are
    passed over, and an extension's case does not matter.
    """
    entry = entry.replace("\\", "/")
    fixed = fixed_part(entry)
    folder = base / Path(fixed).expanduser()
    if not folder.is_dir():
        raise InputError(f"{folder}: no such folder. Paths are relative to {base}.")
    found = (
        _match(folder, entry[len(fixed) :], suffixes) if "*" in entry else _walk(folder, suffixes)
    )
    return Files(base / entry, found, str(folder))


def _walk(folder: Path, suffixes: Collection[str]) -> Iterator[tuple[str, str]]:
    seen, start = set(), len(str(folder)) + 1
    for parent, folders, names in os.walk(folder, followlinks=True):
        if (real := os.path.realpath(parent)) in seen:  # a link that leads back up
            folders.clear()
            continue
        seen.add(real)
        folders[:] = sorted(name for name in folders if not name.startswith((".", "__MACOSX")))
        for name in names:
            stem, suffix = split_suffix(path := f"{parent}{os.sep}{name}")
            if suffix in suffixes and not name.startswith("."):
                yield stem[start:], path


def _match(folder: Path, pattern: str, suffixes: Collection[str]) -> Iterator[tuple[str, str]]:
    stem, wanted = split_suffix(pattern)
    if wanted in suffixes:
        suffixes = [wanted]
    elif wanted != ".*":
        stem = pattern
    parts, has_braces = re.split(r"(\{\*\}|\*)", stem), "{*}" in stem
    stars = {"{*}": "([^/]*)", "*": "[^/]*" if has_braces else "([^/]*)"}
    rule = re.compile("".join(stars.get(part) or re.escape(part) for part in parts))
    for name in iglob("*".join(map(escape, parts[::2])) + ".*", root_dir=folder):  # noqa: PTH207
        found, suffix = split_suffix(name.replace(os.sep, "/"))
        if suffix in suffixes and (match := rule.fullmatch(found)):
            yield "/".join(match.groups()), f"{folder}{os.sep}{name}"


def matches(key: str, rules: Sequence[str]) -> bool:
    """Whether a key fits one of some shell patterns, or ranges such as ``frame_9..frame_15``."""

    def fits(rule: str) -> bool:
        first, dots, last = rule.partition("..")
        if not dots:
            return fnmatchcase(key, rule)
        order = natural_order(key)
        return natural_order(first) <= order and (not last or order <= natural_order(last))

    return any(map(fits, rules))


def evenly(items: Sequence[T], count: int) -> list[T]:
    """At most ``count`` of them, from the first to the last."""
    count = min(count, len(items))
    return [items[round(place * (len(items) - 1) / max(1, count - 1))] for place in range(count)]
