"""OpenVINO gives what ONNX Runtime gives. These need no torch."""

import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from scarf_runtime import InputError, Predictor, engines

from .rigs import MODEL, RELEASED, frames_in, pair, predict


@pytest.fixture(scope="module")
def openvino():
    return Predictor(MODEL)


def assert_alike(ours, theirs, tolerance=1e-4):
    assert len(theirs.scores)
    np.testing.assert_allclose(ours.scores, theirs.scores, atol=tolerance)
    np.testing.assert_allclose(ours.boxes, theirs.boxes, atol=200 * tolerance)


def test_every_mode_is_ready_at_once_and_agrees_in_any_thread(openvino, monkeypatch):
    assert openvino.backend.engine.name == "openvino"
    monkeypatch.setattr(openvino.backend.engine, "_core", None)  # so that nothing more compiles
    reference = Predictor(MODEL, backend="onnxruntime")
    calls = [
        {camera: pair(number)[camera] for camera in cameras}
        for number in (0, 1)
        for cameras in (["visible", "infrared"], ["visible"], ["infrared"])
    ]
    with ThreadPoolExecutor(3) as pool:
        found = list(pool.map(lambda call: openvino(**call, threshold=0.2), calls))
    for ours, call in zip(found, calls, strict=True):
        assert_alike(ours, reference(**call, threshold=0.2))
    both = openvino(
        **{camera: [pair(0)[camera], pair(1)[camera]] for camera in pair()}, threshold=0.2
    )
    assert_alike(both[1], found[3])


def test_only_the_backbone_may_leave_fp32(openvino):
    mixed = Predictor(MODEL, precision="auto", warm_up=False)
    assert_alike(mixed(**pair()), openvino(**pair()), 0.03)
    backbone, rest = (x.get_compiled_model() for x in mixed.backend.engine._stages((1, 1)))
    assert rest.get_property("INFERENCE_PRECISION_HINT").get_type_name() == "f32"

    def layers(model):
        return " ".join(op.get_friendly_name() for op in model.get_runtime_model().get_ops())

    assert "backbone" not in layers(rest)
    assert "GridSample" in layers(rest)
    assert "GridSample" not in layers(backbone)
    assert "detector" not in layers(backbone)


def test_the_default_is_what_is_installed_or_has_a_gpu(monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(engines, "find_spec", lambda _: None)
        assert Predictor(MODEL).backend.engine.name == "onnxruntime"
    monkeypatch.setattr(engines, "has_cuda", lambda: True)
    assert Predictor(MODEL).backend.engine.name == "onnxruntime"


def test_the_flag_chooses_and_mistakes_are_named(tmp_path, cli, refusal):
    cameras = {camera: RELEASED / camera for camera in pair()}
    for name in engines.BACKENDS:
        cli(*predict(tmp_path / name, "--backend", name, **cameras))
        assert frames_in(tmp_path / name)
    (tmp_path / "cut.onnx").write_bytes(MODEL.read_bytes()[:5000])
    for words, weights, message in [
        (["--backend", "tensorrt"], MODEL, "Choose from: onnxruntime, openvino"),
        (["--backend", "onnxruntime", "--precision", "auto"], MODEL, "needs --backend openvino"),
        (["--backend", "openvino", "MODEL.DEVICE", "cuda"], MODEL, "use --backend onnxruntime"),
        (["--backend", "openvino"], tmp_path / "cut.onnx", "cut.onnx is missing, damaged"),
    ]:
        assert message in refusal(*predict(tmp_path / "x", *words, weights=weights, **cameras))
    with pytest.raises(InputError, match="Choose from: fp32, auto"):
        Predictor(MODEL, precision="int4")


def test_openvino_is_loaded_without_its_telemetry():
    script = f"""
import sys, scarf_runtime
scarf_runtime.Predictor({str(MODEL)!r}, backend="openvino", warm_up=False)
assert "openvino" in sys.modules
assert not [name for name in sys.modules if name.startswith("openvino_telemetry")]
"""
    subprocess.run([sys.executable, "-c", script], check=True)


def test_a_signal_is_handled_after_two_models_were_freed_out_of_turn():
    script = f"""
import gc, signal, scarf_runtime
first, second = (scarf_runtime.Predictor({str(MODEL)!r}, warm_up=False) for _ in range(2))
for engine in (first.backend.engine, second.backend.engine):
    engine._core.get_property("CPU", "FULL_DEVICE_NAME")  # loads the plug-in, as compiling would
del engine, first
gc.collect()
del second
gc.collect()
signal.signal(signal.SIGINT, lambda *_: print("handled"))
signal.raise_signal(signal.SIGINT)
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "handled\n"
