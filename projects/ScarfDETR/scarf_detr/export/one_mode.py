"""One mode as a fixed graph, within what TensorRT 10 documents: no branch, and no free axis."""

from collections.abc import Mapping

import numpy as np
import onnx
import torch
from onnx import numpy_helper
from torch import Tensor

from scarf_runtime.errors import InputError
from scarf_runtime.onnx_file import COVERAGE, MAP_PREFIX, OUTPUTS, WARP

from .graph import as_model, fold_constants
from .parts import Parts, trace

_TOP_K_LIMIT = 3840


def fixed_graph(
    parts: Parts, images: Mapping[str, Tensor], defaults: Mapping[str, np.ndarray]
) -> onnx.ModelProto:
    """
    Args:
        images: a batch of one, from each camera that the mode has.
        defaults: of the inputs that a caller may leave out. Those of no use here are dropped.
    """
    cameras = parts.cfg.INPUT.MODALITIES
    slot = None if len(images) == 2 else cameras.index(*images)
    is_used = {WARP: set(images) != {parts.rig.frame}, COVERAGE: slot is None}
    defaults = {name: x for name, x in defaults.items() if is_used[name]}
    inputs = {**images, **{name: torch.from_numpy(x) for name, x in defaults.items()}}

    def run(*tensors: Tensor) -> list[Tensor]:
        given = dict(zip(inputs, tensors, strict=True))
        maps = parts.encode_cameras({name: given[name] for name in images}, given.get(WARP))
        trust = parts.trust(given[COVERAGE]) if COVERAGE in given else None
        return [*parts.detect(*parts.fuse(slot, *maps, trust=trust)), *maps]

    # The maps are outputs only to be given their names, by which the runtime finds the backbone.
    maps = [f"{MAP_PREFIX}{level}" for level in range(len(parts.model.backbone.output_shape()))]
    graph = trace(parts.model, run, inputs, [*OUTPUTS, *maps], is_fixed=True)
    del graph.output[len(OUTPUTS) :]
    graph.initializer.extend(numpy_helper.from_array(x, name) for name, x in defaults.items())
    model = fold_constants(as_model(graph))
    _check_top_k(model.graph, parts.cfg.MODEL.DETECTOR.NAME)
    return model


def _check_top_k(graph: onnx.GraphProto, detector: str) -> None:
    constants = {tensor.name: tensor for tensor in graph.initializer}
    for node in graph.node:
        if node.op_type == "TopK":
            count = numpy_helper.to_array(constants[node.input[1]]).item()
            if count >= _TOP_K_LIMIT:
                raise InputError(
                    f"This {detector} ranks {count} boxes, and TensorRT fewer than {_TOP_K_LIMIT}. "
                    "Give a smaller --size or fewer queries, or export with no --mode."
                )
