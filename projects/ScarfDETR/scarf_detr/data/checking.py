"""Reads every file of a data set, to find what would break or spoil a run before it starts."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from hashlib import sha1
from itertools import combinations

import numpy as np

from scarf_runtime.align.drift import Drift
from scarf_runtime.camera_settings import OtherViewError
from scarf_runtime.errors import InputError
from scarf_runtime.images import describe

from .doubts import crowded_images, leak
from .findings import Findings
from .index import Index, Record
from .manifest import Manifest
from .misalignment import estimate_drift
from .reading import place_record, read_raw

_MOST_OBJECTS = 100  # that the small presets find in an image, and that COCO's AP counts


@dataclass
class SplitReport:
    name: str
    findings: Findings
    records: list[Record] = field(default_factory=list)  # those that can be read
    formats: Counter[str] = field(default_factory=Counter)  # images by camera, size and type
    files: dict[bytes, str] = field(default_factory=dict)  # by a hash of their pixels
    drift: Drift | None = None


def _inspect(record: Record) -> list[tuple[str, bytes, str]] | InputError:
    """Each image's format, hash and path, read just as training would."""
    try:
        raw = read_raw(record, record["files"])
        place_record(record, raw)
    except InputError as error:
        return error
    return [
        (
            f"{camera} {describe(x.shape)} {'grey' if x.shape[2] == 1 else 'colour'} {x.dtype}",
            sha1(np.ascontiguousarray(x).data).digest(),
            record["files"][camera],
        )
        for camera, x in raw.items()
    ]


def check_split(
    manifest: Manifest,
    name: str,
    classes: Sequence[str],
    track: Callable[[Iterable, int], Iterable] = lambda items, _: items,
) -> SplitReport:
    """``track`` wraps the (results, their number) as they come, to show progress."""
    report = SplitReport(name, findings := Findings())
    try:
        records = Index(manifest, name, findings).records(classes)
    except InputError as error:
        findings.errors.append(str(error))
        return report
    other_views: list[str] = []
    with ThreadPoolExecutor() as pool:
        for found, record in zip(
            track(pool.map(_inspect, records), len(records)), records, strict=True
        ):
            if isinstance(found, InputError):
                (other_views if isinstance(found, OtherViewError) else findings.errors).append(
                    str(found)
                )
                continue
            report.records.append(record)
            for kind, digest, path in found:
                report.formats[kind] += 1
                report.files[digest] = path
    if other_views:
        more = len(other_views) - 1
        findings.errors.append(other_views[0] + f" The same holds for {more} more." * bool(more))
    findings.remarks += crowded_images(records, _MOST_OBJECTS)
    for camera in manifest.rig.cameras:
        kinds = [kind for kind in report.formats if kind.startswith(f"{camera.name} ")]
        if camera.range and kinds and all(kind.endswith(" uint8") for kind in kinds):
            findings.remarks.append(
                f"{manifest.path} gives {camera.name} a range, but its images have 8 bits, and are "
                "used as they are."
            )
    report.drift = estimate_drift(report.records)
    if report.drift and report.drift.is_large:
        findings.remarks.append(report.drift.advice())
    return report


def shared_pixels(reports: Sequence[SplitReport]) -> Iterator[str]:
    """Finds the same pixels in two splits, under any name and in any format."""
    for first, second in combinations(reports, 2):
        if shared := [first.files[key] for key in first.files.keys() & second.files.keys()]:
            yield leak(first.name, second.name, shared)


def boxes_per_class(records: Sequence[Record]) -> dict[int, Counter[str]]:
    counts: dict[int, Counter[str]] = defaultdict(Counter)
    for record in records:
        for item in record["annotations"]:
            counts[item["category_id"]]["ignored" if item["iscrowd"] else "boxes"] += 1
    return counts
