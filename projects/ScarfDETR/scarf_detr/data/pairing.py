"""Gives the images of a split the keys that pair them."""

import csv
import re
from collections.abc import Iterator, Mapping
from functools import cached_property
from pathlib import Path
from urllib.parse import unquote

from scarf_runtime.errors import InputError, some
from scarf_runtime.keys import IMAGE_SUFFIXES, Files, clean, split_suffix
from scarf_runtime.text import MAX_LIST_BYTES, read_json, read_lines

from .findings import Findings

# Of a.png, Roboflow makes a_png.rf.<hash>.jpg, and Label Studio <hash>-a.png or <hash>__a.png.
_ROBOFLOW = re.compile(r"(_(jpe?g|png|bmp|tiff?|webp))?\.rf\.[0-9a-z]{16,}(?=(\.\w{3,4})?$)", re.I)
_DATE = r"(19|20)\d\d[01]\d[0-3]\d"  # has the form of such a hash, but tells images apart
_LABEL_STUDIO = re.compile(rf"(?<![^/\\])((?!{_DATE})[0-9a-f]{{8}}(__|-))+(?=[^/\\]+$)")


def original_name(name: str) -> str:
    """A name or a key, without what a labelling tool has added to it."""
    return _LABEL_STUDIO.sub("", _ROBOFLOW.sub("", name))


def _loosely(name: str) -> str:
    """The name without its extension, a tool's additions, and punctuation, which tools replace."""
    stem, suffix = split_suffix(name)
    plain = original_name(stem if suffix in IMAGE_SUFFIXES else name)
    return " ".join(re.findall(r"[^\W_]+|/", plain))


class Pairing:
    """
    Attributes:
        files: by key, each camera's path.
        is_listed: a file says which images are pairs, so the second camera's names may be any.
    """

    def __init__(self, images: Mapping[str, Files], pairs: Path | None, findings: Findings):
        self.images, self._findings, self.is_listed = images, findings, pairs is not None
        # By camera, from each of its own keys to the pair's.
        self._keys = {camera: {key: key for key in x.paths} for camera, x in images.items()}
        if pairs:
            self._follow(pairs)
        elif len(images) == 2 and not set.intersection(*(set(x.paths) for x in images.values())):
            self._undo_renaming()
        self.files: dict[str, dict[str, str]] = {}
        for camera, keys in self._keys.items():
            for own, key in keys.items():
                self.files.setdefault(key, {})[camera] = images[camera].paths[own]

    def key_of(self, name: str, camera: str | None = None) -> str | None:
        """The key of the image that a label file or a list names, by any of its names."""
        cameras = sorted(self.images, key=lambda other: other != camera)
        for find in (self._own_key, self._renamed_key):
            for other in cameras:
                if (own := find(name, other)) is not None:
                    return self._keys[other].get(own)
        return name if name in self.files else None

    def _own_key(self, name: str, camera: str) -> str | None:
        return self.images[camera].key_of(name)

    def _renamed_key(self, name: str, camera: str) -> str | None:
        """Find the key of an image that a labelling tool's export has renamed."""
        if original_name(name) == unquote(name) == name:
            return None
        parts = clean(unquote(name)).split("/")
        tails = (_loosely("/".join(parts[start:])) for start in range(len(parts)))
        return next(filter(None, map(self._loose_keys[camera].get, tails)), None)

    @cached_property
    def _loose_keys(self) -> dict[str, dict[str, str | None]]:
        """By camera, each of its own keys by its file's loose name; None if that is not unique."""
        keys: dict[str, dict[str, str | None]] = {camera: {} for camera in self.images}
        for camera, files in self.images.items():
            for key, path in files.paths.items():
                name = _loosely(clean(path.removeprefix(files.root)).lstrip("/"))
                keys[camera][name] = None if name in keys[camera] else key
        return keys

    def _undo_renaming(self) -> None:
        """A pair's key is its original name, as a camera whose files were not renamed spells it."""
        own = [key for files in self.images.values() for key in files.paths]
        renamed = [key for key in own if original_name(key) != key]
        names = {
            _loosely(key): original_name(key)
            for key in [*renamed, *sorted(set(own) - set(renamed))]
        }
        keys = {c: {key: names[_loosely(key)] for key in x.paths} for c, x in self.images.items()}
        if not renamed or not set.intersection(*(set(x.values()) for x in keys.values())):
            return
        for camera, new_keys in keys.items():
            paths, seen = self.images[camera].paths, dict[str, str]()
            for old, new in new_keys.items():
                if seen.setdefault(new, old) != old:
                    raise InputError(
                        f"{paths[seen[new]]} and {paths[old]} are both made from {new}, so neither "
                        "can be paired. Export the set again, with no augmentation."
                    )
        self._keys = keys

    def _follow(self, path: Path) -> None:
        """The first camera's keys become the pairs'. Another split's rows are passed over."""
        if len(self.images) < 2:
            raise InputError(f"{path} pairs two cameras, but its split has one. Give the other.")
        rows, (first, second) = list(_read_pairs(path)), self.images

        def resolved(order: int) -> list[tuple[str | None, str | None]]:
            pairs = (row[::order] for row in rows)
            return [(self._any_key(a, first), self._any_key(b, second)) for a, b in pairs]

        order = -1 if rows[:1] == [[second, first]] else 1
        found = max(resolved(order), resolved(-order), key=lambda x: sum(map(all, x)))
        self._keys = {first: {}, second: {}}
        for row, (a, b) in zip(rows, found, strict=True):
            if a and b and (a in self._keys[first] or b in self._keys[second]):
                self._findings.errors.append(f"{path} pairs one of {row} twice. Keep one row.")
            elif a and b:
                self._keys[first][a] = self._keys[second][b] = a
        if halves := [row for row, keys in zip(rows, found, strict=True) if any(keys) != all(keys)]:
            self._findings.errors.append(
                f"{path} has {len(halves)} pairs of which one image is not on disk: "
                f"{some(halves, 3)}. Fix or remove those rows."
            )
        elif not self._keys[first]:
            places = " and ".join(str(files.origin) for files in self.images.values())
            raise InputError(f"{path} names no pair of images in {places}. Fix the paths.")
        for camera, files in self.images.items():
            unlisted = (x for key, x in files.paths.items() if key not in self._keys[camera])
            self._findings.changes.add_all(f"images left out, since {path} lacks them", unlisted)

    def _any_key(self, name: str, camera: str) -> str | None:
        return self._own_key(name, camera) or self._renamed_key(name, camera)


def _read_pairs(path: Path) -> Iterator[list[str]]:
    """Read pairs from a JSON list, FLIR ADAS v2's JSON map, or a table of two columns."""
    if path.suffix.lower() == ".json":
        content = read_json(path)
        rows = list(map(list, content.items())) if isinstance(content, dict) else content
        numbered = list(enumerate(rows if isinstance(rows, list) else [rows], start=1))
    else:
        lines = read_lines(path, MAX_LIST_BYTES)
        comma = next((x for x in "\t;," if lines and x in lines[-1][1]), " ")
        try:
            numbered = [
                (number, [cell.strip() for cell in cells if cell.strip()])
                for number, line in lines
                for cells in csv.reader([line], delimiter=comma, skipinitialspace=True)
            ]
        except csv.Error as error:
            raise InputError(f"{path} is not a valid table: {error}. Fix it.") from error
        # Where names have their extensions, the other cells are titles and notes.
        named = [
            (n, [x for x in row if split_suffix(x)[1] in IMAGE_SUFFIXES]) for n, row in numbered
        ]
        if any(len(row) == 2 for _, row in named):
            numbered = [numbered[0]] * (len(numbered[0][1]) == 2 and not named[0][1]) + named
    for number, row in numbered:
        if isinstance(row, list) and len(row) == 2 and all(isinstance(x, str) for x in row):
            yield row
        elif row:
            raise InputError(f"{path}, row {number}: give two file names, and nothing else.")
