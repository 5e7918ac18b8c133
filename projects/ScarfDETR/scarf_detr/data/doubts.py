"""What spoils a run's scores though every file is sound. Training and check-data both say it."""

import filecmp
import os
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import combinations
from pathlib import Path

from scarf_runtime.errors import some

from .index import Record


def _paths_by_size(records: Sequence[Record]) -> dict[int, list[str]]:
    sizes = defaultdict(list)
    for record in records:
        for path in record.get("files", {}).values():
            with suppress(OSError):
                sizes[os.stat(path).st_size].append(path)  # noqa: PTH116 - a Path costs more
    return sizes


def _middle(path: str, size: int) -> bytes:
    with Path(path).open("rb", buffering=0) as file:
        file.seek(size // 2)
        return file.read(256)


def leak(first: str, second: str, paths: Sequence[str]) -> str:
    return (
        f"{first} and {second} share {len(paths)} images: {some(sorted(paths), 3)}. Scores on what "
        "was trained on are too high, so remove them from one."
    )


def shared_images(splits: Mapping[str, Sequence[Record]]) -> Iterator[str]:
    """Finds a file or its copy, under any name, in two splits. It reads little of any other."""
    sizes = {name: _paths_by_size(records) for name, records in splits.items()}
    for first, second in combinations(splits, 2):
        shared = []
        for size in sizes[first].keys() & sizes[second].keys():
            candidates = defaultdict(list)
            for path in sizes[first][size]:
                candidates[_middle(path, size)].append(path)
            for path in sizes[second][size]:
                alike = candidates.get(_middle(path, size), [])
                if path in alike or any(filecmp.cmp(path, x, shallow=False) for x in alike[:8]):
                    shared.append(path)
        if shared:
            yield leak(first, second, shared)


def crowded_images(records: Sequence[Record], limit: int) -> Iterator[str]:
    full = (record for record in records if len(record.get("annotations", ())) > limit)
    counts = {x["file_name"]: sum(not a.get("iscrowd") for a in x["annotations"]) for x in full}
    if crowded := [name for name, count in counts.items() if count > limit]:
        yield (
            f"{len(crowded)} images have over {limit} objects, and up to {max(counts.values())}: "
            f"{some(crowded, 3)}. A model finds no more than its MODEL.DETECTOR.NUM_QUERIES and "
            "TEST.DETECTIONS_PER_IMAGE, so set both above that."
        )
