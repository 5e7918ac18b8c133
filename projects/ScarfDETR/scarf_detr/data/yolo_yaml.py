"""Reads the data set files of CFT, ICAFusion and YOLOv11-RGBT as manifests.

Those pair images by their places in two sorted lists. Here they are paired by name.
"""

import os
import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from scarf_runtime.cameras import CAMERAS
from scarf_runtime.entries import Entry
from scarf_runtime.errors import InputError
from scarf_runtime.keys import IMAGE_SUFFIXES, Files, clean, find_files, split_suffix
from scarf_runtime.rig import MANIFEST_KEYS
from scarf_runtime.text import MAX_LIST_BYTES, read_lines

from .labels.class_lists import parse_ultralytics_classes
from .manifest import Finder, Manifest, Split, with_options
from .pairing import original_name
from .paths import parse_path
from .splits import roles_of

_SPLITS = ("train", "training", "val", "valid", "validation", "dev", "test", "testing")
# Keys for those trainers' own use, which say nothing of where images are or what they show.
_OF_OTHERS = (
    "download",
    "roboflow",
    "flip_idx",
    "kpt_names",
    "channels",
    "ch",
    "colors",
    "minival",
)


def is_yolo_yaml(top: Entry) -> bool:
    keys = top.value if isinstance(top.value, dict) else {}
    return ("names" in keys or "nc" in keys) and "splits" not in keys


def _lowercase_split_keys(root: Entry, split_keys: Collection[str]) -> Entry:
    """CVAT spells a split as the user named its subset, such as ``Train``."""
    content = {}
    for key, value in root.value.items():
        normalized_key = key.lower() if key.lower() in split_keys else key
        if normalized_key in content:
            raise InputError(f"{root.file} has {normalized_key} in two spellings. Keep one.")
        content[normalized_key] = value
    return Entry(content, root.file)


def parse_yolo_yaml(top: Entry, modalities: Sequence[str], base: Path) -> Manifest:
    sides = [f"{name}{end}" for name in _SPLITS for end in ("", "_rgb", "_ir")]
    manifest_keys = [key for key in MANIFEST_KEYS if key not in ("splits", "root", "yolo_classes")]
    known_keys = [
        "path",
        "names",
        "nc",
        "kpt_shape",
        "pairs_rgb_ir",
        *sides,
        *manifest_keys,
        *_OF_OTHERS,
    ]
    top = _lowercase_split_keys(top, sides)
    # CVAT writes `Night: Night.txt` for a subset of any other name.
    other_splits = [k for k, x in top.value.items() if x == f"{k}.txt" and k not in known_keys]
    top.items([*known_keys, *other_splits])
    if top["path"]:
        base = _locate(parse_path(top["path"].text(), top.file), base)
    camera_tokens = top["pairs_rgb_ir"].texts() or list(CAMERAS)
    for text in (*camera_tokens, *(x for key in (*sides, *other_splits) for x in top[key].texts())):
        parse_path(text, top.file)

    splits = {}
    for name in (*_SPLITS, *other_splits):
        if top[f"{name}_rgb"] or top[f"{name}_ir"]:
            for side in (top[f"{name}_rgb"], top[f"{name}_ir"]):
                if not side:
                    raise side.error("Give that camera's images.")
            visible = partial(_listed, top[f"{name}_rgb"].texts(), base)
            infrared = partial(_listed, top[f"{name}_ir"].texts(), base)
        elif entries := top[name].texts():
            if (
                top["roboflow"]
                and name != "train"
                and not _locate(parse_path(entries[0], top.file), base).exists()
            ):
                continue  # Roboflow names all three splits, whichever there are
            visible = partial(_listed, entries, base)
            infrared = partial(_partners, visible, camera_tokens[0], camera_tokens[-1])
        else:
            continue
        images: dict[str, Finder] = dict(zip(modalities, [visible, infrared], strict=True))
        splits[name] = Split(images, {None: partial(_labels, visible, infrared)})
    if not splits:
        raise InputError(f"{top.file} names no images. Give train and val, or train_rgb and so on.")
    roles = roles_of(splits)
    if (val := roles.get("val")) and "test" not in roles:
        splits["test"] = splits.pop(val)  # it is what they report, so never choose on it
    manifest = with_options(top, modalities, base, splits)
    # With rules, `classes` are the names after those rules, and so do not name the class ids.
    has_rules = manifest.rename or manifest.drop or manifest.ignore
    numbered = parse_ultralytics_classes(top, [] if has_rules else manifest.classes or [])
    kept = (x for x in numbered.names.values() if x not in (*manifest.drop, *manifest.ignore))
    classes = list(dict.fromkeys(manifest.rename.get(name, name) for name in kept))
    return replace(manifest, classes=manifest.classes or classes, yolo_classes=numbered)


def _locate(path: Path, *bases: Path) -> Path:
    """Their relative paths start from the file that holds them, or from where training runs.

    Roboflow starts them with ../ for folders that lie beside the file, and CVAT with data/.
    """
    candidates = [base / path for base in (*bases, Path.cwd())]
    if path.parts[:1] in (("..",), ("data",)):
        candidates.insert(len(bases), bases[0].joinpath(*path.parts[1:]))
    return next((found for found in candidates if found.exists()), candidates[0])


def _listed(entries: list[str], base: Path) -> Files:
    """The images in some folders and list files."""

    def paths() -> Iterator[str]:
        for entry in entries:
            if (source := _locate(parse_path(entry, base), base)).is_file():
                for number, line in read_lines(source, MAX_LIST_BYTES):
                    path = parse_path(line, f"{source}, line {number}")
                    if not (image := _locate(path, source.parent, base)).is_file():
                        raise InputError(
                            f"{source}, line {number}: there is no {line}. Fix the path."
                        )
                    yield os.path.normpath(image)
            elif not source.is_dir():
                raise InputError(f"{entry}: no such folder or list. Paths are relative to {base}.")
            else:
                yield from find_files(source, "", IMAGE_SUFFIXES).paths.values()

    found = list(paths())
    root = os.path.commonpath({path.rpartition(os.sep)[0] for path in found}) if found else ""
    keys = [clean(split_suffix(path)[0][len(root) + 1 :]) for path in found]
    # A word that ends every name, such as _RGB or _PreviewData, tells the camera and not the pair.
    endings = {match and match[0] for match in (re.search(r"[_-][A-Za-z]+$", key) for key in keys)}
    if len(endings) == 1 and (ending := endings.pop()):
        keys = [key.removesuffix(ending) for key in keys]
    return Files(", ".join(entries), zip(keys, found, strict=True), root)


def _swap_last(path: str, old: str, new: str) -> str:
    before, found, after = path.rpartition(old)
    return before + new + after if found else path


def _partners(visible: Finder, old: str, new: str) -> Files:
    files = visible()
    partners = {key: _swap_last(path, old, new) for key, path in files.paths.items()}
    if partners == files.paths:
        raise InputError(
            f"{files.origin} has no {old!r} in its path, so this is one camera's data set. Write a "
            "manifest that names each camera's images, and the labels."
        )
    origin = f"{files.origin}, with {new!r} in place of {old!r}"
    found = {key: path for key, path in partners.items() if Path(path).is_file()}
    directories = () if found else {Path(path).parent for path in partners.values()}
    if existing := sorted(str(directory) for directory in directories if directory.is_dir()):
        return _listed(existing, Path())  # a tool has given each camera's files names of their own
    return Files(origin, found.items())


def _labels(*cameras: Finder) -> Files:
    """Beside an image, or where its path has labels in place of images or of the camera."""

    def list_label_paths(image: str) -> Iterator[str]:
        beside = split_suffix(image)[0] + ".txt"
        for directory in ("images", "visible"):
            yield _swap_last(beside, f"{os.sep}{directory}{os.sep}", f"{os.sep}labels{os.sep}")
        # YOLOv5-OBB's directory of DOTA rows
        yield _swap_last(beside, f"{os.sep}images{os.sep}", f"{os.sep}labelTxt{os.sep}")
        yield beside

    found: dict[str, str] = {}
    matched_paths: set[str] = set()
    for camera in cameras:
        earlier = set(map(original_name, found))
        for key, image in camera().paths.items():
            if path := next(filter(os.path.isfile, list_label_paths(image)), None):
                matched_paths.add(path)
                if not earlier or original_name(key) not in earlier:
                    found[key] = path
    # The other files there may be misnamed. No image has a key with two slashes.
    directories = {path.rpartition(os.sep)[0] for path in found.values()}
    others = (path for directory in directories for path in Path(directory).glob("[!.]*.txt"))
    unmatched = {f"//{path.stem}": str(path) for path in others if str(path) not in matched_paths}
    return Files("the .txt files beside the images or under labels/", (found | unmatched).items())
