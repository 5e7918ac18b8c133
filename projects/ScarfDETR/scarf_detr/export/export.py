"""Traces a model, joins the pieces, and checks the result against PyTorch before it is saved."""

from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import onnx
import torch
from detectron2.config import CfgNode

from scarf_runtime.engines.onnxruntime import open_session
from scarf_runtime.errors import InputError, check_choice
from scarf_runtime.files import replace_files
from scarf_runtime.images import Size
from scarf_runtime.onnx_checksum import CHECKSUM_KEY, CHECKSUM_PLACEHOLDER, insert_checksum
from scarf_runtime.onnx_file import COVERAGE, MAP_PREFIX, OUTPUTS, WARP, About
from scarf_runtime.rig import Rig

from ..config import stored_config
from ..data.augmentation import resize
from ..data.demo_scenes import draw_scene
from ..data.index import Record
from ..data.reading import read_record
from ..modeling import Detector, ScarfDETR
from .graph import fold_constants, join
from .int8 import quantise
from .one_mode import fixed_graph
from .parts import TRUST, Parts, rig_coverage, trace, warp_matrix

# Rounding can swap nearly tied proposals, which changes a few detections and no more.
_COMPARED, _AGREEING, _TOLERANCE = 20, 0.8, 2e-3
_SLOTS = (None, 0, 1)  # a pair, and each camera alone
_INT8_PAIRS = 48


def _scenes(size: Size, count: int, seed: int) -> list[torch.Tensor]:
    """Synthetic scenes, as (count, H, W, 3) bytes for each camera."""
    pairs = [draw_scene(np.random.default_rng([seed, index]))[:2] for index in range(count)]
    return [_batch(camera, size) for camera in zip(*pairs, strict=True)]


def _batch(images: Sequence[np.ndarray], size: Size) -> torch.Tensor:
    resized = np.stack([resize(np.atleast_3d(image), *size) for image in images])
    return torch.from_numpy(resized).expand(-1, -1, -1, 3).contiguous()


@torch.no_grad()
def export_onnx(
    model: ScarfDETR,
    cfg: CfgNode,
    classes: Sequence[str],
    size: Size,
    path: Path,
    rig: Rig | None = None,
    int8_records: Sequence[Record] = (),
    fp32_path: Path | None = None,
    mode: str = "",
    letterbox: bool = False,
) -> dict[str, float]:
    """Write the file, and return each mode's median difference from PyTorch.

    Args:
        rig: in place of the config's.
        int8_records: if any are given, convolutions become int8, with the ranges that these show.
            The differences are those from before that.
        fp32_path: where to write the file as it was before that, too.
        mode: if given, the file is a fixed graph for "both" or for that camera alone.
        letterbox: have the runtime pad a frame of another aspect ratio, instead of stretching it.
    """
    if type(model.detector).finish is not Detector.finish:
        raise InputError(
            f"{cfg.MODEL.DETECTOR.NAME} has a finish() of its own, which cannot be exported. Move "
            "that work into candidates(), or set last_step."
        )
    if letterbox and cfg.INPUT.FIXED_SIZE:
        raise InputError(
            f"INPUT.FIXED_SIZE is {cfg.INPUT.FIXED_SIZE}, so this model expects stretched frames. "
            "Remove --letterbox."
        )
    rig = rig or Rig.from_config(cfg.INPUT)
    parts, cameras = Parts(model.cpu().eval(), cfg, rig, size), list(cfg.INPUT.MODALITIES)
    slots = {"both": None, cameras[0]: 0, cameras[1]: 1}
    if mode:
        check_choice("The mode", mode, slots)
        if int8_records:
            raise InputError("TensorRT quantises for itself. Give --mode or --int8, and not both.")
    is_batched = model.detector.exports_batches and not mode
    images = dict(zip(cameras, _scenes(size, 2 if is_batched else 1, seed=0), strict=True))
    defaults = {} if (warp := warp_matrix(rig)) is None else {WARP: warp}
    if cfg.INPUT.PARTIAL_VIEWS:
        defaults[COVERAGE] = rig_coverage(rig, cameras)

    if mode:
        own = {camera: x for camera, x in images.items() if mode in ("both", camera)}
        graph, slots = fixed_graph(parts, own, defaults), {mode: slots[mode]}
    else:
        steps = _trace_steps(parts, images, defaults)
        graph = fold_constants(join(*steps, defaults))
    errors = _check(graph.SerializeToString(), parts, defaults, slots, 3 if is_batched else 1)
    files = {fp32_path: graph} if fp32_path else {}
    if int8_records:
        pairs, fused = _examples(parts, int8_records, has_warp=warp is not None)
        first = steps.first | {"encoder": quantise(steps.first["encoder"], pairs)}
        graph = fold_constants(join(first, steps.necks, quantise(steps.detector, fused), defaults))
    stored = cfg.clone()
    rig.to_config(stored.INPUT)
    about = About(
        classes=list(classes),
        modalities=cameras,
        batched=is_batched,
        config=stored_config(stored),
        rig=rig,
        finish=model.detector.last_step,
        nms_iou=cfg.TEST.NMS_IOU,
        single_camera={"": cfg.INPUT.SINGLE_MODALITY, "both": ""}.get(mode, mode),
        grey_cameras=cfg.INPUT.GREY_MODALITIES,
        thresholds=cfg.TEST.THRESHOLDS,
        stretches=bool(cfg.INPUT.FIXED_SIZE),
        mode=mode,
        letterbox=letterbox,
    )
    metadata = about.to_metadata() | {CHECKSUM_KEY: CHECKSUM_PLACEHOLDER}
    for target, content in (files | {path: graph}).items():
        onnx.helper.set_model_props(content, metadata)
        replace_files({target: insert_checksum(content.SerializeToString())})
    return errors


class _Steps(NamedTuple):
    """The arguments of :func:`join`."""

    first: dict[str, onnx.GraphProto]
    necks: dict[int | None, onnx.GraphProto]
    detector: onnx.GraphProto


def _trace_steps(
    parts: Parts, images: dict[str, torch.Tensor], defaults: dict[str, np.ndarray]
) -> _Steps:
    model, given = parts.model, {name: torch.from_numpy(x) for name, x in defaults.items()}
    coverage = given.pop(COVERAGE, None)
    inputs = images | given
    maps = {f"{MAP_PREFIX}{level}": x for level, x in enumerate(parts.encode(*inputs.values()))}
    fused = {f"fused_{level}": x for level, x in enumerate(parts.fuse(None, *maps.values()))}
    first = {"encoder": trace(model, parts.encode, inputs, list(maps))}
    fusions: dict[int | None, Any] = {slot: (partial(parts.fuse, slot), maps) for slot in _SLOTS}
    if coverage is not None:
        first["views"] = trace(model, parts.trust, {COVERAGE: coverage}, [TRUST])
        fusions[None] = parts.fuse_with_gaps, {TRUST: parts.trust(coverage)} | maps
    necks = {slot: trace(model, fuse, x, list(fused)) for slot, (fuse, x) in fusions.items()}
    return _Steps(first, necks, trace(model, parts.detect, fused, OUTPUTS))


def _examples(
    parts: Parts, records: Sequence[Record], has_warp: bool
) -> tuple[list[list[torch.Tensor]], list[list[torch.Tensor]]]:
    """Inputs of the backbone and of the detector, from records spread over a set, in every mode."""
    cameras, images, fused = parts.cfg.INPUT.MODALITIES, [], []
    nothing = torch.empty(0, *parts.size, 3, dtype=torch.uint8)
    for record in records[:: -(-len(records) // _INT8_PAIRS)]:
        read = read_record(record, record["files"], parts.rig)
        pair = [_batch([read[name]], parts.size) if name in read else nothing for name in cameras]
        images.append([*pair, *[torch.eye(3)] * has_warp])  # they are aligned already
        maps = parts.encode(*pair)
        slots = [slot for slot, name in enumerate(cameras) if name in read]
        fused += [parts.fuse(None, *maps)] if len(slots) == 2 else []
        fused += [parts.fuse(slot, *(x[[row]] for x in maps)) for row, slot in enumerate(slots)]
    return images, fused


def _check(
    content: bytes,
    parts: Parts,
    defaults: dict[str, np.ndarray],
    slots: Mapping[str, int | None],
    batch: int,
) -> dict[str, float]:
    """Compare the graph with PyTorch in each mode, on other images and in another batch size."""
    session, cameras = open_session(content, "cpu"), parts.cfg.INPUT.MODALITIES
    scenes, medians = _scenes(parts.size, batch, seed=1), {}
    scale = np.array([*parts.size[::-1] * 2, 1, 1])
    given = {name: torch.from_numpy(x) for name, x in defaults.items()}
    warp, trust = given.get(WARP), parts.trust(given[COVERAGE]) if COVERAGE in given else None
    for mode, slot in slots.items():
        images = [x if slot in (None, own) else x[:0] for own, x in enumerate(scenes)]
        maps = parts.encode(images[0], images[1], warp)
        expected = parts.detect(*parts.fuse(slot, *maps, trust=trust))
        feed = {x.name: images[cameras.index(x.name)].numpy() for x in session.get_inputs()}
        actual = session.run(OUTPUTS, feed)
        theirs, ours = (np.dstack(list(found)) / scale for found in (expected, actual))
        errors = np.abs(theirs[:, :_COMPARED, None] - ours[:, None]).max(-1).min(-1)
        medians[mode] = float(np.median(errors))
        if ours.shape != theirs.shape or not (errors <= _TOLERANCE).mean(1).min() >= _AGREEING:
            raise InputError(
                f"The exported model disagrees with PyTorch on {mode}, by up to "
                f"{errors.max():.2g}, so it was not written. Please report this, with the config."
            )
    return medians
