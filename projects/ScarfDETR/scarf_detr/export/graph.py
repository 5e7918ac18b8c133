"""Joins the traced steps: one backbone, a choice of three necks, and one detector."""

import tempfile
from collections.abc import Mapping, Sequence
from copy import deepcopy
from hashlib import sha1

import numpy as np
import onnx
from onnx import GraphProto, NodeProto, TensorProto, helper, numpy_helper

from scarf_runtime.engines.onnxruntime import import_onnxruntime
from scarf_runtime.errors import InputError

from .parts import OPSET


class _Weights:
    """Keeps one copy of each weight, in the outermost graph, for every branch to read."""

    def __init__(self) -> None:
        self.tensors: dict[tuple[object, ...], TensorProto] = {}

    def absorb(self, graph: GraphProto, prefix: str, shared: Sequence[str]) -> GraphProto:
        """A copy of the graph, with a prefix on every name but the ``shared`` ones."""
        graph, names = deepcopy(graph), {name: name for name in ["", *shared]}
        for tensor in graph.initializer:
            key = (tensor.data_type, *tensor.dims, sha1(numpy_helper.to_array(tensor)).digest())
            name, tensor.name = tensor.name, prefix + tensor.name
            names[name] = self.tensors.setdefault(key, tensor).name

        def rename(inner: GraphProto) -> None:
            for value in [*inner.input, *inner.output, *inner.value_info]:
                value.name = names.get(value.name, prefix + value.name)
            for node in inner.node:
                node.name = prefix + node.name
                for edges in (node.input, node.output):
                    edges[:] = [names.get(name, prefix + name) for name in edges]
                for attribute in node.attribute:
                    if attribute.HasField("g"):
                        rename(attribute.g)

        rename(graph)
        return graph


def join(
    first_steps: Mapping[str, GraphProto],
    necks: dict[int | None, GraphProto],
    detector: GraphProto,
    defaults: Mapping[str, np.ndarray],
) -> onnx.ModelProto:
    """A camera is missing if its batch is empty.

    Args:
        first_steps: by name, those that read the inputs. The first is the encoder.
        defaults: of the inputs that a caller may leave out.
    """
    inputs = [value for step in first_steps.values() for value in step.input]
    made = [value for step in first_steps.values() for value in step.output]
    weights, cameras = _Weights(), [value.name for value in inputs[:2]]

    def names(*groups: Sequence[onnx.ValueInfoProto]) -> list[str]:
        return [value.name for group in groups for value in group]

    def neck(slot: int | None) -> GraphProto:
        graph = weights.absorb(necks[slot], f"neck_{slot}", names(made))
        return helper.make_graph(graph.node, f"neck_{slot}", [], graph.output)

    def unless_missing(slot: int, otherwise: GraphProto, outputs: list[str]) -> list[NodeProto]:
        count, present = f"{cameras[slot]}_size", f"has_{cameras[slot]}"
        return [
            helper.make_node("Size", [cameras[slot]], [count]),
            helper.make_node("Cast", [count], [present], to=TensorProto.BOOL),
            helper.make_node(
                "If", [present], outputs, then_branch=otherwise, else_branch=neck(1 - slot)
            ),
        ]

    fused = names(detector.input)
    inner = [f"with_first_{name}" for name in fused]
    types = [
        helper.make_value_info(name, x.type) for name, x in zip(inner, detector.input, strict=True)
    ]
    with_first = helper.make_graph(unless_missing(1, neck(None), inner), "with_first", [], types)
    steps = [weights.absorb(step, name, names(inputs, made)) for name, step in first_steps.items()]
    nodes = [
        *(node for step in steps for node in step.node),
        *unless_missing(0, with_first, fused),
        *weights.absorb(detector, "detector", names(detector.input, detector.output)).node,
    ]
    tensors = [numpy_helper.from_array(array, name) for name, array in defaults.items()]
    tensors += weights.tensors.values()
    return as_model(helper.make_graph(nodes, "scarf_detr", inputs, detector.output, tensors))


def as_model(graph: GraphProto) -> onnx.ModelProto:
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", OPSET)], ir_version=8)


def _name_constants_apart(graph: GraphProto, renamed: dict[str, str]) -> None:
    """Folding reuses names within branches, and OpenVINO would read the outer constant instead."""
    for node in graph.node:
        node.input[:] = [renamed.get(name, name) for name in node.input]
        for attribute in node.attribute:
            if attribute.HasField("g"):
                branch, own = attribute.g, {}
                for tensor in branch.initializer:
                    own[tensor.name] = f"{node.output[0]}/{attribute.name}/{tensor.name}"
                    tensor.name = own[tensor.name]
                _name_constants_apart(branch, renamed | own)


def fold_constants(model: onnx.ModelProto) -> onnx.ModelProto:
    """Do once what a runtime would do at every start. At this level, operators stay standard."""
    onnxruntime = import_onnxruntime()
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_BASIC
    options.log_severity_level = 3
    with tempfile.TemporaryDirectory() as folder:
        options.optimized_model_filepath = path = f"{folder}/folded.onnx"
        content = model.SerializeToString()
        try:
            onnxruntime.InferenceSession(content, options, ["CPUExecutionProvider"])
        except Exception as error:  # its errors share no base class
            if "serialization failed" not in str(error):
                raise
            raise InputError(
                f"{path} could not be written. Make room there, or set TMPDIR to another disk."
            ) from error
        graph = onnx.load(path).graph
    _name_constants_apart(graph, {})
    return as_model(graph)
