import errno
import json
import re
import shutil
import subprocess
import sys
from functools import partial
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest
import torch

from helpers import DETECTORS, assert_same_detections, sample, tiny_config, tiny_model
from modeling.hosts import HOSTS, save_host, scarf
from runtime.rigs import RELEASED
from scarf_detr import InputError, Predictor
from scarf_detr.checkpoint import Checkpoint
from scarf_detr.export import export_onnx
from scarf_detr.export.parts import Parts
from scarf_detr.inference.onnx_model import load_onnx
from scarf_runtime.engines import BACKENDS
from scarf_runtime.onnx_checksum import verify_checksum

SWIN = ["MODEL.BACKBONE.NAME", "build_scarf_swin_backbone", "MODEL.SCARF_SWIN.VARIANT", "tiny"]
SWIN += [
    "MODEL.SCARF_SWIN.OUT_FEATURES",
    ["stage1", "stage2"],
    "MODEL.DETECTOR.LEARNED_QUERIES",
    True,
]


def constants_in(graph):
    yield from (tensor.name for tensor in graph.initializer)
    for branch in (x.g for node in graph.node for x in node.attribute if x.HasField("g")):
        yield from constants_in(branch)


def assert_exports(model, cfg, path, size=(70, 90)):
    export_onnx(model, cfg, ["a", "b", "c"], size, path)
    onnx.checker.check_model(path)
    names = list(constants_in(onnx.load(path).graph))
    assert len(names) == len(set(names))
    assert [(x.domain, x.version) for x in onnx.load(path).opset_import] == [("", 17)]
    batch = [sample(seed, size, height=7, width=9, all_modes=True) for seed in range(2)]
    batch.append(sample(2, size, ["infrared"], height=7, width=9, all_modes=True))
    with torch.no_grad():
        expected = model(batch)
        # Each mode takes OpenVINO a while to compile, and test_engines.py tries them all.
        pair = load_onnx(path, [], "openvino")[0]([batch[0] | {"all_modes": False}])[0]
        assert_same_detections(pair["instances"][:3], expected[0]["instances"][:3], 1e-3)
        exported = load_onnx(path, [], "onnxruntime")[0](batch)
        for ours, theirs in zip(exported, expected, strict=True):
            assert ours["modes"].keys() == theirs["modes"].keys()
            for mode, found in ours["modes"].items():
                assert_same_detections(found[:3], theirs["modes"][mode][:3], 1e-3)


@pytest.mark.parametrize(
    ("detector", "settings"), [*((name, []) for name in DETECTORS), ("DINO", SWIN)]
)
def test_each_detector(detector, settings, tmp_path):
    settings = [*settings, "MODEL.SCARF_NECK.DOUBLE_SAMPLING", detector != "AlignDETR"]
    cfg = tiny_config("MODEL.DETECTOR.NAME", detector, *settings)
    assert_exports(tiny_model(detector, *settings), cfg, tmp_path / "a.onnx")


# These are built of the same layers as another host.
ALIKE = ("two_stage", "rt_detr", "d_fine")


@pytest.mark.parametrize(
    "host", [pytest.param(x, marks=[pytest.mark.slow] * (x in ALIKE)) for x in HOSTS]
)
def test_each_host(host, tmp_path):
    model, cfg = scarf(save_host(host, tmp_path))
    size = (90, 90) if host == "rf_detr" else (70, 90)
    assert_exports(model, cfg, tmp_path / "a.onnx", size)


def test_export_has_checksum_and_names_file_that_cannot_be_written(tmp_path, monkeypatch):
    cfg, path = tiny_config("MODEL.DETECTOR.NUM_CLASSES", 3), tmp_path / "a.onnx"
    export = partial(export_onnx, tiny_model(), cfg, list("abc"), (64, 64), path, mode="visible")
    export()
    content = path.read_bytes()

    def fail_to_sync(_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr("os.fsync", fail_to_sync)
    with pytest.raises(InputError, match=r"a\.onnx could not be written \(No space"):
        export()
    assert path.read_bytes() == content
    verify_checksum(path)
    path.write_bytes(content[:5000] + bytes(4096) + content[9096:])
    with pytest.raises(InputError, match="differs from its checksum"):
        verify_checksum(path)


def test_an_export_that_disagrees_is_not_written(tmp_path, monkeypatch):
    detect = Parts.detect
    monkeypatch.setattr(
        Parts, "detect", lambda *args: [x + int(torch.jit.is_tracing()) for x in detect(*args)]
    )
    with pytest.raises(InputError, match="disagrees with PyTorch"):
        export_onnx(tiny_model(), tiny_config(), ["a", "b", "c"], (64, 64), tmp_path / "a.onnx")
    assert not list(tmp_path.iterdir())


def test_predict_evaluate_and_the_manuals_script_take_the_file(
    trained, scenes, tmp_path, cli, refusal
):
    command = [
        "export",
        "--weights",
        trained / "model_final.pth",
        "--output",
        tmp_path / "model.onnx",
    ]
    assert "128x96" in cli(*command)
    assert "--force" in refusal(*command)
    cli("evaluate", "--weights", tmp_path / "model.onnx", "--data", scenes, "--output", tmp_path)
    for mode in ("both", "visible", "infrared"):
        ours, theirs = (
            json.loads((x / f"results_{mode}.json").read_text()) for x in (tmp_path, trained)
        )
        assert [x["score"] for x in ours] == pytest.approx([x["score"] for x in theirs], abs=1e-4)

    pair = {
        camera: scenes.parent / f"test/{camera}/test0000.png" for camera in ("visible", "infrared")
    }
    best = Predictor(tmp_path / "model.onnx")(**pair)[:1]
    manual = (Path(__file__).parents[2] / "docs/deployment.md").read_text()
    (script,) = [x for x in re.findall(r"```python\n(.*?)```", manual, re.S) if "onnxruntime" in x]
    for camera, path in pair.items():
        script = script.replace(f"{camera}.png", str(path))
    script = "import sys; sys.modules.update(torch=None, detectron2=None)\n" + script
    _, *numbers = (
        subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path, text=True)
        .split("\n")[0]
        .split()
    )
    assert list(map(float, numbers)) == pytest.approx(
        [best.scores.item(), *best.pred_boxes.tensor[0].tolist()], abs=0.06
    )


def test_the_calibration_is_inside_the_graph_and_is_applied_once(tmp_path, cli):
    cfg, model = (
        tiny_config("MODEL.DETECTOR.NUM_CLASSES", 3, "INPUT.MIN_SIZE_TEST", 64),
        tiny_model(),
    )
    cfg.INPUT.RIG.update(
        FRAME="visible", SIZES=[[64, 80], [64, 80]], HOMOGRAPHY=[[1, 0, 6], [0, 1, -4], [0, 0, 1]]
    )
    cfg.MODEL.DETECTOR.NAME = "DINO"
    Checkpoint(model.state_dict(), cfg.dump(), ["a", "b", "c"]).write(tmp_path / "a.pth")
    assert "warped by" in cli(
        "export", "--weights", tmp_path / "a.pth", "--output", tmp_path / "a.onnx"
    )
    heat = np.random.default_rng(0).integers(0, 255, (64, 80, 1), "u1").repeat(3, axis=2)
    expected = Predictor(tmp_path / "a.pth")(infrared=heat)
    for backend in BACKENDS:
        found = Predictor(tmp_path / "a.onnx", backend=backend)(infrared=heat)
        assert_same_detections(found, expected, 1e-3)
    session = onnxruntime.InferenceSession(tmp_path / "a.onnx")
    (scores,) = session.run(["scores"], {"visible": heat[None][:0], "infrared": heat[None]})
    assert scores[0] == pytest.approx(expected.scores.numpy(), abs=1e-3)
    assert (
        session.run(["scores"], {"visible": heat[None], "infrared": heat[None][:0]})[0].shape
        == scores.shape
    )


def test_top_k_takes_only_the_queries(tmp_path):
    export_onnx(tiny_model(), tiny_config(), ["a", "b", "c"], (128, 160), tmp_path / "a.onnx")
    graph = onnx.load(tmp_path / "a.onnx").graph
    constants = {x.name: onnx.numpy_helper.to_array(x) for x in graph.initializer}
    assert [constants[x.input[1]].item() for x in graph.node if x.op_type == "TopK"] == [12, 10]


def test_int8_is_calibrated_on_the_users_pairs_and_says_what_it_cost(tmp_path, cli, refusal):
    manifest = tmp_path / "data.yaml"
    shutil.copytree(RELEASED, tmp_path, dirs_exist_ok=True)
    command = ["export", "--weights", RELEASED / "run/model_final.pth", "--int8"]
    command += ["--output", tmp_path / "a.onnx"]
    assert "Give both, or neither" in refusal(*command)
    printed = cli(*command, "--data", manifest)
    assert re.search(r"\| int8 +(\| +[\d.]+ ){4}\|\n.*times as fast, and loses up to", printed)
    graph = onnx.load(tmp_path / "a.onnx").graph
    makers = {node.output[0]: node.op_type for node in graph.node}
    kernels = {makers.get(node.input[1]) for node in graph.node if node.op_type == "Conv"}
    assert kernels == {"DequantizeLinear"}
    pair = {camera: RELEASED / camera / "0.png" for camera in ("visible", "infrared")}
    expected = Predictor(RELEASED / "model.onnx")(**pair)[:2]
    for backend in BACKENDS:
        found = Predictor(tmp_path / "a.onnx", backend=backend)(**pair)[:2]
        assert_same_detections(found, expected, 0.06)


def test_a_checkpoint_has_no_back_end_to_choose(trained):
    with pytest.raises(InputError, match="scarf-detr export"):
        Predictor(trained / "model_final.pth", backend="openvino")
