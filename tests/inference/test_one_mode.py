"""``export --mode``, against the limits that onnx-tensorrt 10.0 lists in docs/operators.md."""

import numpy as np
import onnx
import pytest
from onnx import TensorProto

from helpers import assert_same_detections, tiny_config, tiny_model
from modeling.hosts import HOSTS, save_host, scarf
from scarf_detr import InputError, Predictor
from scarf_detr.checkpoint import Checkpoint
from scarf_detr.export import export_onnx
from scarf_runtime.engines import BACKENDS

FLOAT, BOOL = {TensorProto.FLOAT}, {TensorProto.BOOL}
NUMBER = FLOAT | {TensorProto.INT32, TensorProto.INT64}
# The types that each operator may take as its first input.
TAKES = {
    name: types
    for types, names in [
        (FLOAT, """AveragePool BatchNormalization Clip Conv ConvTranspose Cos CumSum Erf Exp Floor
            Gemm GlobalAveragePool GridSample HardSigmoid HardSwish InstanceNormalization IsNaN
            LayerNormalization Log MatMul MaxPool NonMaxSuppression Pow Reciprocal Resize Sigmoid
            Sin Softmax Sqrt Tanh"""),
        (NUMBER, """Abs Add ArgMax Div Equal Greater GreaterOrEqual Less LessOrEqual Max Min Mod Mul
            Neg Pad Range ReduceMax ReduceMean ReduceSum Relu ScatterElements ScatterND Sub
            TopK"""),
        (NUMBER | BOOL, """Concat ConstantOfShape Expand Flatten Gather GatherElements Identity
            Reshape Shape Slice Split Squeeze Tile Transpose Unsqueeze Where"""),
        (BOOL, "And Not Or Xor"),
        (NUMBER | BOOL | {TensorProto.UINT8}, "Cast"),
    ]
    for name in names.split()
}  # fmt: skip
CONSTANT_INPUTS = {"TopK": 1, "Slice": 3, "Squeeze": 1, "Unsqueeze": 1, "ReduceSum": 1, "CumSum": 1}
ATTRIBUTES = {
    ("Resize", "mode"): [b"nearest", b"linear"],
    ("ScatterND", "reduction"): [b"none"],
    ("TopK", "sorted"): [1],
    ("MaxPool", "dilations"): [[1, 1]],
}


def assert_suits_tensorrt(path):
    model = onnx.shape_inference.infer_shapes(onnx.load(path))
    graph = model.graph
    assert [(x.domain, 9 <= x.version <= 20) for x in model.opset_import] == [("", True)]
    values = {x.name: x.type.tensor_type for x in [*graph.input, *graph.value_info, *graph.output]}
    constants = {x.name: x for x in graph.initializer}
    types = {name: x.elem_type for name, x in values.items()}
    types |= {name: x.data_type for name, x in constants.items()}
    assert TensorProto.DOUBLE not in types.values()
    assert all(
        x.dim_value for end in [*graph.input, *graph.output] for x in values[end.name].shape.dim
    )
    for node in graph.node:
        kind = node.op_type
        assert types[node.input[0]] in TAKES[kind], node
        if kind in CONSTANT_INPUTS:
            assert set(node.input[CONSTANT_INPUTS[kind] :][:1]) <= constants.keys(), node
        for attribute in node.attribute:
            value = onnx.helper.get_attribute_value(attribute)
            assert value in ATTRIBUTES.get((kind, attribute.name), [value]), node
        if kind == "GridSample":
            assert len(values[node.output[0]].shape.dim) == 4
        if kind == "TopK":
            assert onnx.numpy_helper.to_array(constants[node.input[1]]).item() < 3840


# Align-DETR and Co-DINO have DINO's graph, and the dense detector is tested below.
@pytest.mark.parametrize("detector", ["DINO", "DDQ", "RealTimeDETR"])
def test_each_detector_suits_tensorrt(detector, tmp_path):
    model, cfg = tiny_model(detector), tiny_config("MODEL.DETECTOR.NAME", detector)
    export_onnx(model, cfg, "abc", (70, 90), tmp_path / "a.onnx", mode="both")
    assert_suits_tensorrt(tmp_path / "a.onnx")


@pytest.mark.slow
@pytest.mark.parametrize("host", HOSTS)
def test_each_host_suits_tensorrt(host, tmp_path):
    export_onnx(
        *scarf(save_host(host, tmp_path)), "abcd", (96, 96), tmp_path / "a.onnx", mode="both"
    )
    assert_suits_tensorrt(tmp_path / "a.onnx")


@pytest.mark.parametrize("mode", ["visible", "infrared"])
def test_a_lone_camera_has_one_input_and_predicts_as_the_checkpoint(mode, tmp_path, cli, refusal):
    cfg = tiny_config("MODEL.DETECTOR.NAME", "DenseDetector", "INPUT.MIN_SIZE_TEST", 64)
    shift = [[1, 0, 6], [0, 1, -4], [0, 0, 1]]
    cfg.INPUT.RIG.update(FRAME="visible", SIZES=[[64, 80], [64, 80]], HOMOGRAPHY=shift)
    weights, file = tmp_path / "a.pth", tmp_path / "a.onnx"
    Checkpoint(tiny_model("DenseDetector").state_dict(), cfg.dump(), list("abc")).write(weights)
    command = ["export", "--weights", weights, "--output", file, "--mode"]
    assert "Choose from: both, visible, infrared" in refusal(*command, "thermal")
    assert "Next: trtexec" in cli(*command, mode)
    assert_suits_tensorrt(file)
    inputs = [x.name for x in onnx.load(file).graph.input]
    assert inputs == {"visible": ["visible"], "infrared": ["infrared", "warp"]}[mode]

    image = np.random.default_rng(0).integers(0, 255, (64, 80, 1), "u1").repeat(3, axis=2)
    expected = Predictor(weights, threshold=0)(**{mode: image})[:3]
    for backend in BACKENDS:
        predictor = Predictor(file, backend=backend, threshold=0)
        assert_same_detections(predictor(image, image)[:3], expected, 1e-3)
    with pytest.raises(InputError, match=f"exported for the mode {mode} alone"):
        predictor(**{"infrared" if mode == "visible" else "visible": image})


def test_a_ranking_that_is_too_long_for_tensorrt_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr("scarf_detr.export.one_mode._TOP_K_LIMIT", 10)
    model, cfg = tiny_model("DenseDetector"), tiny_config("MODEL.DETECTOR.NAME", "DenseDetector")
    with pytest.raises(InputError, match="ranks 10 boxes"):
        export_onnx(model, cfg, "abc", (64, 64), tmp_path / "a.onnx", mode="visible")
    assert not list(tmp_path.iterdir())
