"""Finds and reads each image's own label file."""

import os
import re
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from pathlib import Path

from scarf_runtime.errors import InputError, some
from scarf_runtime.keys import IMAGE_SUFFIXES, Files, split_suffix

from ..findings import Findings
from ..pairing import Pairing, original_name
from .class_lists import YoloClasses
from .native import check_for_json
from .rows import read_rows
from .types import Labels
from .voc import read_voc

LABEL_SUFFIXES = frozenset([".txt", ".xml"])
# What exports leave among the labels.
_OTHER_FILES = re.compile(
    r"(.*/)?(classes|labelmap|train(val)?|val(id(ation)?)?|test|default|README.*"
    r"|fold\d\d(test)?|annotation(512|1024))",  # these two are VEDAI's
    re.IGNORECASE,
)


def read_folder(
    files: Files,
    pairing: Pairing,
    camera: str | None,
    keys: Sequence[str],
    classes: Callable[[], YoloClasses],
    findings: Findings,
    find_other_splits_files: Callable[[], Collection[str]],
) -> dict[str, Labels]:
    """Read the labels of those of ``keys`` that have a file.

    Args:
        find_other_splits_files: returns the label files of other splits' images, which may be in
            the same directory.
    """
    paths, strays = match_label_files(files, pairing, camera, findings)
    labels, errors = {}, len(findings.errors)
    for key in keys:
        try:
            if path := paths.get(key):
                labels[key] = read_voc(path) if _is_xml(path) else read_rows(path, classes)
        except InputError as error:
            findings.errors.append(str(error))
    if keys and not labels and len(findings.errors) == errors:
        _explain_nothing(files, strays)
        findings.errors.append(
            f"{files.origin} has labels for none of the images. Its keys are "
            f"[{some(files.paths, 2)}], and theirs [{some(keys, 2)}]. Fix the path, or give a "
            "pattern such as labels/*_suffix.xml."
        )
    elif error_message := _describe_misnamed_files(strays, keys, paths):
        findings.errors.append(error_message)
    elif strays:
        other_files = find_other_splits_files()
        orphans = (
            path
            for name, path in strays.items()
            if os.path.normpath(path) not in other_files
            and not any(images.key_of(name) for images in pairing.images.values())
        )
        findings.doubts.add_all("label files match no image", orphans)
    return labels


def _is_xml(path: str) -> bool:
    return path[-4:].lower() == ".xml"


def match_label_files(
    files: Files, pairing: Pairing, camera: str | None, findings: Findings
) -> tuple[dict[str, str], dict[str, str]]:
    """The paths by their images' keys, and those of no image by their own."""
    paths, rest = {}, {}
    for name, path in files.paths.items():
        if name in pairing.files and not (pairing.is_listed and camera):
            paths[name] = path
        elif not _OTHER_FILES.fullmatch(name):
            rest[name] = path
    if not rest:
        return paths, {}
    # Nested images may have flat labels, as KAIST's set06_V000_I00019.txt.
    flat, strays = {key.replace("/", "_"): key for key in pairing.files if "/" in key}, {}
    exact = set(paths)
    for name, path in rest.items():
        key = flat.get(name) or _key_by_another_name(name, pairing, camera)
        if key is None:
            strays[name] = path
        elif paths.setdefault(key, path) != path and key not in exact:
            findings.errors.append(
                f"{paths[key]} and {path} both label {key}. Remove one, or give each camera its "
                "own labels. If they are augmented copies, export the set with no augmentation."
            )
    return paths, strays


def _key_by_another_name(name: str, pairing: Pairing, camera: str | None) -> str | None:
    """Find a renamed image's key, but not by its last part alone, which others may share."""
    if pairing.is_listed or ("/" not in name and split_suffix(name)[1] not in IMAGE_SUFFIXES):
        return pairing.key_of(name, camera)
    return original_name(name) if original_name(name) in pairing.files else None


def _explain_nothing(files: Files, strays: Mapping[str, str]) -> None:
    """Raises if the folder holds some tool's own format."""
    if xml := next(filter(_is_xml, strays.values()), None):
        read_voc(xml)
    if files.root:
        check_for_json(Path(files.root))


def _words(name: str) -> tuple[str | int, ...]:
    words = re.findall(r"\d+|[^\W\d_]+", name.casefold())
    return tuple(int(word) if word.isdecimal() else word for word in words)


def _runs(words: tuple[str | int, ...]) -> Iterator[tuple[str | int, ...]]:
    return (words[a:b] for a in range(len(words)) for b in range(a + 1, len(words) + 1))


def _describe_misnamed_files(
    unmatched_files: Mapping[str, str], keys: Sequence[str], labelled_keys: Collection[str]
) -> str | None:
    """Return an error message if files that match no image were meant for unlabelled images."""
    unlabelled_keys = [key for key in keys if key not in labelled_keys]
    if not unmatched_files or not unlabelled_keys:
        return None
    keys_by_tokens = {_words(key): key for key in unlabelled_keys}
    intended_keys = {
        path: keys_by_tokens[tokens]
        for name, path in unmatched_files.items()
        for tokens in _runs(_words(name))
        if tokens in keys_by_tokens
    }
    if not (intended_keys or len(unmatched_files) == len(unlabelled_keys) > len(keys) / 4):
        return None
    examples = [f"{path} for {key}" for path, key in intended_keys.items()]
    examples = examples or list(unmatched_files.values())
    return (
        f"{len(examples)} label files match no image, while images have none, and would be "
        f"trained as empty: {some(examples, 3)}. Name each as its image is named, less the "
        "extension."
    )
