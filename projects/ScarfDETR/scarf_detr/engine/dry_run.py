"""Tries a run's steps before it starts, to tell how long it will take and what memory it needs."""

from collections.abc import Iterator
from datetime import timedelta
from itertools import islice
from typing import Any

import torch.nn.functional as F
from detectron2.structures import Instances

from ..data.loaders import Batch
from .machine import peak_gigabytes
from .schedule import seconds_a_step
from .step import Step

_BATCHES_SEEN, _SECONDS_TIMED = 24, 5


def dry_run(step: Step, batches: Iterator[Batch], steps: int, splits_pairs: bool) -> str:
    """What that many steps will cost, in words. It changes the step's model."""
    first = next(batches)
    seen = [*first, *(sample for batch in islice(batches, _BATCHES_SEEN) for sample in batch)]
    size = tuple(map(max, zip(*(x["instances"].image_size for x in seen), strict=True)))
    # The dearest batch: pairs where there are any, with the most objects, all padded to the most.
    seen.sort(key=lambda x: (len(x.get("images", ())), len(x["instances"])), reverse=True)
    largest = [_padded(sample, size, splits_pairs) for sample in seen[: len(first)]]
    seconds = seconds_a_step(lambda: step(next(batches)), _SECONDS_TIMED)
    for _ in range(2):
        step(largest)
    memory = "GPU memory" if step.device.type == "cuda" else "memory"
    return (
        f"A step takes {seconds:.2f} s, so {steps} steps will take "
        f"{timedelta(seconds=round(seconds * steps))}, and scoring comes on top.\n"
        f"At the largest size, {size[1]}x{size[0]}, a process needs "
        f"{peak_gigabytes(step.device):.1f} GB of {memory}.\nNothing was written."
    )


def _padded(sample: dict[str, Any], size: tuple[int, ...], splits_pairs: bool) -> dict[str, Any]:
    height, width = sample["instances"].image_size
    margins = (0, size[1] - width, 0, size[0] - height)
    padded = sample | {"instances": Instances(size, **sample["instances"].get_fields())}
    if "images" not in sample:
        return padded | {"image": F.pad(sample["image"], margins)}
    images = {camera: F.pad(image, margins) for camera, image in sample["images"].items()}
    return padded | {"images": images, "split": splits_pairs and len(images) > 1}
