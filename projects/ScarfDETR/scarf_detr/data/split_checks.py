"""Checks a split's pairs, sizes and classes against what its manifest says."""

from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import suppress
from difflib import get_close_matches
from typing import Any

from scarf_runtime.errors import InputError, some
from scarf_runtime.images import describe, image_size

from .findings import Findings
from .manifest import Manifest
from .pairing import Pairing

_SIZES_CHECKED = 8  # records, whose images' headers are read
_TYPO_SIMILARITY = 0.8  # difflib's ratio


def check_pairs(
    manifest: Manifest,
    pairing: Pairing,
    files: Mapping[str, Mapping[str, str]],
    findings: Findings,
) -> None:
    images, has_pairs = pairing.images, any(len(x) == 2 for x in pairing.files.values())
    pairs = [tuple(paths.values()) for paths in files.values() if len(paths) == 2]
    if len(images) == 2 and files and not has_pairs:
        first, second = (f"{x.origin} has [{some(sorted(x.paths), 2)}]" for x in images.values())
        findings.errors.append(
            f"{manifest.path}: no image has a partner. As keys, {first}, and {second}. Put the "
            "part of the names that pairs them in braces, as in 'rgb/frame-{*}-*.jpg', or list the "
            "pairs in a file that `pairs` names."
        )
        return
    for camera in manifest.modalities:
        alone = [next(iter(paths.values())) for paths in files.values() if camera not in paths]
        if manifest.incomplete:
            findings.changes.add_all(f"records with no {camera} image", alone)
        elif alone:
            place = images[camera].origin if camera in images else manifest.path
            findings.errors.append(
                f"{place} has no {camera} partner for {len(alone)} of {len(files)} images: "
                f"{some(alone, 3)}. Fix the path or the names, or say `incomplete: true` in "
                f"{manifest.path} if that is expected."
            )
    if twice := next((first for first, second in pairs if first == second), None):
        findings.errors.append(
            f"{manifest.path} gives {twice} as both images of a pair. Give each camera its own "
            "folder or pattern."
        )


def check_sizes(manifest: Manifest, records: Sequence[dict[str, Any]], findings: Findings) -> None:
    """Check, in a sample, that the size which the labels state is a camera's own."""
    rig = manifest.rig
    cameras = {camera for split in manifest.splits.values() for camera in split.images}
    owners = [rig.frame] if rig.frame else cameras
    for record in records[:: 1 + len(records) // _SIZES_CHECKED]:
        sizes, files, stated = {}, record["files"], (record["height"], record["width"])
        with suppress(InputError):  # which reading it will report
            sizes = {camera: image_size(path) for camera, path in files.items()}
        cropped = {camera: rig[camera].get_cropped_size(size) for camera, size in sizes.items()}
        if sizes.keys() >= set(owners) and all(cropped[camera] != stated for camera in owners):
            camera = min(owners)
            findings.errors.append(wrong_size(files[camera], cropped[camera], stated))
            return
        for camera, size in sizes.items():
            if (given := rig[camera].size) and not rig[camera].matches_size(size):
                findings.errors.append(
                    f"{files[camera]} is {describe(size)}, but {manifest.path} gives {camera} a "
                    f"size of {describe(given)}. Fix that, as [width, height]."
                )
                return


def wrong_size(path: str, size: tuple[int, ...], stated: tuple[int, ...]) -> str:
    return (
        f"{path} is {describe(size)} once upright as its EXIF says, but its labels were made for "
        f"{describe(stated)}. Fix the labels, the image, or the manifest's boxes_in."
    )


def _loosely(name: str) -> str:
    return "".join(name.casefold().replace("_", " ").split()).removesuffix("s")


def check_class_rules(
    manifest: Manifest,
    names: Collection[str],
    names_elsewhere: Callable[[], set[str]],
    findings: Findings,
) -> None:
    """Report each rule for a class that no label has. A built-in set's copy may be a subset.

    Such a rule is an error if it may be a misspelling that leaves a class as it was.
    """
    rules = {"drop": manifest.drop, "ignore": manifest.ignore, "rename": manifest.rename}
    known, ruled = set(names), {name for rule in rules.values() for name in rule}
    if manifest.is_builtin or ruled <= known:
        return
    with suppress(InputError):  # which that split will report
        known |= names_elsewhere()
    known |= set(manifest.yolo_classes.names.values() if manifest.yolo_classes else ())
    unruled_names = {_loosely(name): name for name in known - ruled}
    for key, rule in rules.items():
        # Exports omit unused classes. If `classes` is given, no label can escape these rules
        # unnoticed, since a class that is not listed is an error of its own.
        may_be_unused = not known.isdisjoint(rule) or (manifest.classes and key != "rename")
        for name in (name for name in rule if name not in known):
            message = f"{manifest.path}: `{key}` names {name!r}, which no label has."
            if similar := get_close_matches(_loosely(name), unruled_names, 1, _TYPO_SIMILARITY):
                is_error = _loosely(name) in unruled_names or known.isdisjoint(rule)
                hint = f"Did you mean {unruled_names[similar[0]]}?"
            else:
                is_error, hint = not may_be_unused, f"They have {some(sorted(known), 20)}."
            (findings.errors if is_error else findings.remarks).append(f"{message} {hint}")
