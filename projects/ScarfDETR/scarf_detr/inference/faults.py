"""The benchmark under failing cameras, with and without noticing that they fail."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import partial
from typing import Any

import cv2
import numpy as np
import torch
from detectron2.config import CfgNode
from detectron2.structures import Instances

from scarf_runtime.errors import InputError
from scarf_runtime.health import HealthMonitor

from ..data import build_mapper
from ..data.index import Record
from ..data.reading import read_raw
from ..evaluation import ModalityEvaluator
from ..evaluation.matching import Found
from ..evaluation.table import FaultScores
from ..modeling import ScarfDETR

Images = Mapping[str, np.ndarray]
Sample = dict[str, Any]


def _noisy(image: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Gaussian, at a tenth of the 8-bit range or of a deeper image's own."""
    span = 255 if image.dtype == np.uint8 else np.ptp(np.nanpercentile(image, [1, 99]))
    noisy = image + rng.standard_normal(image.shape, dtype=np.float32) * (span / 10)
    if image.dtype.kind != "f":
        noisy = noisy.round().clip(np.iinfo(image.dtype).min, np.iinfo(image.dtype).max)
    return noisy.astype(image.dtype)


def _blurred(image: np.ndarray, _: np.random.Generator) -> np.ndarray:
    """Gaussian, at a deviation of 1/160 of the width: 4 pixels in 640."""
    return cv2.GaussianBlur(image, (0, 0), image.shape[1] / 160).reshape(image.shape)


def _shifted(image: np.ndarray, rng: np.random.Generator, pixels: int) -> np.ndarray:
    """Shift the image in a random direction. Its edge is drawn out to fill the gap."""
    angle = rng.uniform(0, 2 * np.pi)
    rows, columns = (
        (np.arange(side) - round(pixels * part)).clip(0, side - 1)
        for side, part in zip(image.shape, (np.sin(angle), np.cos(angle)), strict=False)
    )
    return image[rows][:, columns]


_DAMAGE: dict[str, Callable[[np.ndarray, np.random.Generator], np.ndarray]] = {
    "black": lambda image, _: np.zeros_like(image),
    "saturated": lambda x, _: np.full_like(x, 1 if x.dtype.kind == "f" else np.iinfo(x.dtype).max),
    "noisy": _noisy,
    "blurred": _blurred,
    **{f"shifted {pixels} px": partial(_shifted, pixels=pixels) for pixels in (2, 4, 8, 16)},
}


def _failures(
    now: Images, before: Images, camera: str, seed: list[int]
) -> Iterator[tuple[str, list[Images]]]:
    """Each fault as the frames that the cameras send, 0.1 s apart. The last one is scored."""
    for number, (fault, damage) in enumerate(_DAMAGE.items()):
        yield fault, [{**now, camera: damage(now[camera], np.random.default_rng([*seed, number]))}]
    # A stale camera repeats the previous record's image, while the other moves on to this one's.
    old = {
        c: cv2.resize(x, now[c].shape[1::-1]).reshape(*now[c].shape[:2], -1)
        for c, x in before.items()
    }
    yield "stale", [{**(now if step % 2 else old), camera: old[camera].copy()} for step in range(8)]


def _detector(model: Any, intact: Sample, working: str) -> Callable[[Sample], Instances]:
    """A detector for pairs that share ``intact``'s ``working`` image, which is encoded once."""
    if not isinstance(model, ScarfDETR):
        return lambda sample: model([sample | {"all_modes": False}])[0]["instances"]
    kept, padding = model.encode([intact["images"][working]])

    def detect(sample: Sample) -> Instances:
        first, second = (
            kept if camera == working else model.encode([sample["images"][camera]])[0]
            for camera in model.modalities
        )
        fused = model.fuse(first, second, model.trust([sample], padding))
        return model.detect(fused, padding, [(sample["height"], sample["width"])])[0]

    return detect


@torch.no_grad()
def score_faults(
    cfg: CfgNode,
    model: Any,
    evaluator: ModalityEvaluator,
    track: Callable[[list[Record]], Iterable[Record]] = iter,
) -> FaultScores:
    """Score the complete pairs, with one camera failing in all. ``evaluator`` must have run."""
    benchmark, mapper, cameras = evaluator.benchmark, build_mapper(cfg, False), cfg.INPUT.MODALITIES
    pairs = [record for record in benchmark.records if len(record.get("files", ())) == 2]
    if len(pairs) < 2 or cfg.INPUT.SINGLE_MODALITY:
        raise InputError("--faults needs a model of both cameras, and two or more complete pairs.")
    found: dict[tuple[str, str, str], dict[Any, Found]] = defaultdict(dict)
    noticed: dict[tuple[str, str], int] = defaultdict(int)

    before = read_raw(pairs[-1], cameras)
    for index, record in enumerate(track(pairs)):
        now, image_id = read_raw(record, cameras), record["image_id"]
        for slot, (camera, other) in enumerate([cameras, cameras[::-1]]):
            alone = found[camera, "missing", "unguarded"][image_id] = evaluator.found[other][
                image_id
            ]
            found[camera, "missing", "guarded"][image_id] = alone
            detect = _detector(model, mapper(record | {"arrays": now}), other)
            for fault, frames in _failures(now, before, camera, [benchmark.seed, index, slot]):
                monitor = HealthMonitor()
                flagged = [monitor.faults(images, step / 10) for step, images in enumerate(frames)][
                    -1
                ]
                rows = evaluator.rows(detect(mapper(record | {"arrays": frames[-1]})))
                found[camera, fault, "unguarded"][image_id] = rows
                found[camera, fault, "guarded"][image_id] = alone if camera in flagged else rows
                noticed[camera, fault] += camera in flagged
        before = now

    scores: FaultScores = {camera: {} for camera in cameras}
    for (camera, fault, guard), images in found.items():
        share = 1 if fault == "missing" else noticed[camera, fault] / len(pairs)
        row = scores[camera].setdefault(fault, {"noticed": 100 * share})
        row |= {f"{guard} {metric}": x for metric, x in benchmark.score_images(images).items()}
    return scores
