"""Turns the convolutions of a traced step into int8, with ranges taken from a user's pairs."""

import io
import logging
from collections.abc import Sequence
from contextlib import redirect_stdout

import onnx
from torch import Tensor

from scarf_runtime.engines.onnxruntime import import_onnxruntime
from scarf_runtime.engines.openvino import import_privately

from .graph import as_model


def quantise(graph: onnx.GraphProto, examples: Sequence[Sequence[Tensor]]) -> onnx.GraphProto:
    """Linear layers place boxes and samples, so they stay as they are.

    Args:
        examples: each has a value for every input of the graph, in their order.
    """
    convolutions = [index for index, node in enumerate(graph.node) if node.op_type == "Conv"]
    if not convolutions:
        return graph
    # What lies between two convolutions goes along, so that nothing is converted there and back.
    between = graph.node[convolutions[0] : convolutions[-1] + 1]
    chosen = {node.name for node in between if node.op_type in ("Add", "Conv", "Relu")}
    feeds = [
        {value.name: x.numpy() for value, x in zip(graph.input, example, strict=True)}
        for example in examples
    ]
    import_onnxruntime()  # before NNCF imports it
    nncf = import_privately("nncf")
    nncf.set_log_level(logging.ERROR)
    others = nncf.Scope([x.name for x in graph.node if x.name not in chosen], validate=False)
    with redirect_stdout(io.StringIO()):  # its progress bars
        return nncf.quantize(
            as_model(graph),
            nncf.Dataset(feeds),
            preset=nncf.QuantizationPreset.MIXED,
            subset_size=len(feeds),
            ignored_scope=others,
        ).graph
