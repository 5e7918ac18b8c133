"""A manifest: the YAML file that describes a data set where it lies. See docs/data.md."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Literal

from scarf_runtime.entries import Entry, class_name
from scarf_runtime.errors import InputError
from scarf_runtime.keys import IMAGE_SUFFIXES, Files, find_files
from scarf_runtime.rig import MANIFEST_KEYS, Rig

from .labels import LABEL_SUFFIXES
from .labels.class_lists import YoloClasses, parse_class_names
from .labels.native import check_is_no_file
from .paths import parse_path

Finder = Callable[[], Files]  # looks at the disk when it is called, and afresh each time
Selection = Path | list[str]  # a list file, or patterns and ranges of keys

_SPLIT_KEYS = ("labels", "pairs", "only", "expected")


@dataclass(frozen=True)
class Split:
    images: dict[str, Finder]  # by modality
    labels: dict[str | None, Path | Finder]  # by modality, or None for both; a Path is COCO's JSON
    only: Selection | None = None
    expected: int | None = None  # its published number of pairs
    pairs: Path | None = None  # a file that says which images go together
    # Of a set with no splits: which part this is, and what makes up val if that is given.
    part: Literal["train", "val"] | None = None
    held: Selection | None = None


@dataclass(frozen=True)
class Manifest:
    path: Path
    base: Path  # that its paths start from
    modalities: Sequence[str]
    splits: dict[str, Split]
    classes: list[str] | None = None
    yolo_classes: YoloClasses | None = None
    rename: dict[str, str] = field(default_factory=dict)
    drop: Collection[str] = ()
    ignore: Collection[str] = ()
    incomplete: bool = False
    rig: Rig = field(default_factory=Rig)
    subsets: dict[str, Selection] = field(default_factory=dict)
    miss_rate: bool = False
    pair_labels: str | None = None  # the camera whose labels a pair gets; None merges both
    is_builtin: bool = False


def parse_manifest(top: Entry, modalities: Sequence[str], base: Path) -> Manifest:
    """Check every key. No file but the manifest is read."""
    has_splits = not isinstance(top.value, dict) or "splits" in top.value
    own_keys = () if has_splits else (*modalities, "labels", "pairs", "only", "val")
    if not top.items([*MANIFEST_KEYS, *own_keys]) or not (
        top["splits"].items() or any(top[camera] for camera in modalities)
    ):
        raise InputError(f"{top.file} names no images. Give {', '.join(modalities)} and labels.")
    if top["root"]:
        base = _path(top["root"], base, _first_on_disk(_validate_paths(top["root"]), base))
    if has_splits:
        for _, entry in top["splits"].items():
            if not entry.items([*modalities, *_SPLIT_KEYS]):
                raise entry.error(f"Give {', '.join(modalities)} and labels.")
        splits = {name: _split(entry, modalities, base) for name, entry in top["splits"].items()}
    else:
        whole = _split(top, modalities, base)
        whole = replace(whole, held=_selection(top["val"], base) if top["val"] else None)
        splits = {"train": replace(whole, part="train"), "val": replace(whole, part="val")}
        splits = splits if whole.labels else {"all": whole}
    if top["yolo_classes"] and not any(
        callable(x) for s in splits.values() for x in s.labels.values()
    ):
        raise top["yolo_classes"].error("Remove it, as no split has YOLO's labels.")
    return with_options(top, modalities, base, splits)


def with_options(
    top: Entry, modalities: Sequence[str], base: Path, splits: dict[str, Split]
) -> Manifest:
    """A manifest of these splits, and of all that the file says of classes and cameras."""
    yolo_names = parse_class_names(top["yolo_classes"])
    return Manifest(
        path=top.file,
        base=base,
        modalities=modalities,
        splits=splits,
        classes=top["classes"].classes() or None,
        yolo_classes=YoloClasses(yolo_names) if yolo_names else None,
        rename={
            class_name(old): class_name(new.text("a name")) for old, new in top["rename"].items()
        },
        drop=top["drop"].classes(),
        ignore=top["ignore"].classes(),
        incomplete=top["incomplete"].flag(),
        rig=Rig.parse(top, modalities),
        subsets={name: _selection(entry, base) for name, entry in top["subsets"].items()},
        miss_rate=top["miss_rate"].flag(),
        pair_labels=_parse_pair_labels(top["pair_labels"], modalities, splits.values()),
    )


def _parse_pair_labels(
    entry: Entry, modalities: Sequence[str], splits: Collection[Split]
) -> str | None:
    if not entry:
        return None
    if entry.value not in ("merged", *modalities):
        raise entry.error(f"Choose from: merged, {', '.join(modalities)}.")
    if not any(len(split.labels) == 2 for split in splits):
        raise entry.error("Remove it, as no split has labels for each camera.")
    return None if entry.value == "merged" else entry.value


def _path(entry: Entry, base: Path, text: str | None = None) -> Path:
    """Return ``text``, by default the entry's, as a path from ``base``."""
    return base / parse_path(entry.text() if text is None else text, f"{entry.file}: {entry.place}")


def _validate_paths(entry: Entry, description: str = "a path") -> str:
    """Return the text of a path, a pattern or alternatives ``a | b``, which are resolved later."""
    text = entry.text(description)
    for alternative in text.split(" | "):
        _path(entry, Path(), alternative)
    return text


def _first_on_disk(text: str, base: Path) -> str:
    """Choose the path of ``a | b`` that exists, for a set that is published in several layouts."""
    choices = text.split(" | ")
    return next((choice for choice in choices if (base / choice).exists()), choices[0])


def _find_labels(base: Path, text: str) -> Files:
    text = _first_on_disk(text, base)
    check_is_no_file(base / parse_path(text, base))
    return find_files(base, text, LABEL_SUFFIXES)


def _selection(entry: Entry, base: Path) -> Selection:
    return entry.texts() if isinstance(entry.value, list) else _path(entry, base)


def _split(entry: Entry, modalities: Sequence[str], base: Path) -> Split:
    given = [modality for modality in modalities if entry[modality]] or modalities
    images: dict[str, Finder] = {
        modality: partial(
            find_files, base, _validate_paths(entry[modality], "a folder"), IMAGE_SUFFIXES
        )
        for modality in given
    }

    def labels(source: Entry) -> Path | Finder:
        text = _validate_paths(source, "a COCO .json file, or a folder of .xml or .txt files")
        is_coco = text.lower().endswith(".json") and "*" not in text
        return _path(source, base) if is_coco else partial(_find_labels, base, text)

    sources: Sequence[tuple[str | None, Entry]] = [(None, entry["labels"])] * bool(entry["labels"])
    if isinstance(entry["labels"].value, dict) and entry["labels"].value:
        sources = entry["labels"].items(given)
    expected = entry["expected"]
    return Split(
        images=images,
        labels={camera: labels(source) for camera, source in sources},
        only=_selection(entry["only"], base) if entry["only"] else None,
        expected=int(expected.array((), "Give a number of pairs.")) if expected else None,
        pairs=_path(entry["pairs"], base) if entry["pairs"] else None,
    )
