import json
import shutil
import subprocess
import sys
import time
import weakref

import cv2
import numpy as np
import pytest
import torch
from detectron2.utils.visualizer import Visualizer
from PIL import Image
from torchvision.io import decode_image

from helpers import assert_same_detections, tiny_config
from manifests.builders import data_set, write, write_image
from runtime.rigs import frames_in, pair, predict
from scarf_detr import InputError, Predictor
from scarf_detr.cli import main
from scarf_detr.data import MAPPER_REGISTRY, PairedDatasetMapper
from scarf_detr.engine import Trainer
from scarf_detr.inference.sampling_picture import samples_at
from scarf_runtime.sources import Frame, Streams


@pytest.fixture(scope="module")
def predictor(trained):
    return Predictor(trained / "model_final.pth")


def assert_reproduces(frames, results):
    ours = [[*found["box"], found["score"]] for frame in frames for found in frame["detections"]]
    theirs = [
        [x, y, x + w, y + h, r["score"]]
        for r in json.loads(results.read_text())
        for x, y, w, h in [r["bbox"]]
    ]
    assert np.abs(np.array(ours) - theirs).max() < 0.011


@pytest.mark.parametrize("mode", ["both", "visible", "infrared"])
def test_folders_reproduce_evaluates_boxes(mode, trained, scenes, tmp_path, cli):
    cameras = {
        c: scenes.parent / "test" / c for c in ("visible", "infrared") if mode in ("both", c)
    }
    cli(*predict(tmp_path, "--threshold", 0, weights=trained / "model_final.pth", **cameras))
    frames = frames_in(tmp_path)
    assert_reproduces(frames, trained / f"results_{mode}.json")
    assert [frame["modalities"] for frame in frames] == [list(cameras)] * 5
    assert frames[0]["detections"][0]["class"] in ("person", "car")
    assert Image.open(tmp_path / "images/test0004.jpg").width >= 384 * len(cameras)


def test_arrays_are_as_paths_and_a_black_camera_is_a_missing_one(predictor, scenes):
    visible, infrared = (
        scenes.parent / f"test/{camera}/test0000.png" for camera in predictor.cameras
    )
    bgr, grey = cv2.imread(str(visible)), cv2.imread(str(infrared), cv2.IMREAD_GRAYSCALE)
    found = predictor(visible=visible, infrared=str(infrared))
    assert_same_detections(found, predictor(visible=bgr, infrared=grey))
    assert_same_detections(
        predictor(visible=bgr * 0, infrared=grey), predictor(visible=None, infrared=grey)
    )
    assert predictor(infrared=cv2.resize(grey, (256, 192))).image_size == (192, 256)
    drawn = (
        Visualizer(bgr[..., ::-1], predictor.metadata).draw_instance_predictions(found).get_image()
    )
    assert drawn.shape == bgr.shape
    for images, message in [
        (
            {"visible": bgr * 0, "infrared": grey * 0 + 255},
            "visible image is black and the infrared image is saturated",
        ),
        ({"thermal": grey}, "one or both"),
        ({"visible": bgr, "infrared": grey[:50]}, "aspect ratio"),
    ]:
        with pytest.raises(InputError, match=message):
            predictor(**images)


def test_tensors_are_as_torchvision_has_them(predictor, scenes):
    paths = {c: scenes.parent / f"test/{c}/test0000.png" for c in predictor.cameras}
    expected, tensors = predictor(**paths), {c: decode_image(x) for c, x in paths.items()}
    for change in (lambda x: x, lambda x: x / 255, lambda x: x.expand(3, -1, -1).float()):
        assert_same_detections(predictor(**{c: change(x) for c, x in tensors.items()}), expected)
    batch = predictor(**{c: torch.stack([x, x.flip(2)]) for c, x in tensors.items()})
    assert len(batch) == 2
    assert_same_detections(batch[0], expected)
    (streamed,) = predictor.stream([tuple(tensors.values())], threshold=expected.scores[3].item())
    assert_same_detections(streamed.instances, expected[:4])
    with pytest.raises(InputError, match=r"shape \(96, 128, 3\). Give \(1 or 3, H, W\)"):
        predictor(visible=tensors["visible"].permute(1, 2, 0))
    with pytest.raises(InputError, match="before it is normalised"):
        predictor(visible=tensors["visible"] / 64 - 2)


def test_a_users_mapper_gets_the_raw_pixels(trained):
    seen = []

    @MAPPER_REGISTRY.register()
    class NotingMapper(PairedDatasetMapper):
        def __call__(self, record):
            seen.append(record["arrays"]["infrared"].dtype)
            return super().__call__(record)

    heat = pair()["infrared"]
    found = Predictor(trained / "model_final.pth", ["INPUT.MAPPER", "NotingMapper"])(infrared=heat)
    assert seen == [np.uint16]
    assert_same_detections(found, Predictor(trained / "model_final.pth")(infrared=heat))


def test_bad_files_are_named_and_the_rest_is_done(trained, scenes, tmp_path, capsys):
    data = shutil.copytree(scenes.parent / "test", tmp_path / "data")
    (data / "infrared/test0000.png").write_bytes(b"junk")
    (data / "visible/test0001.png").unlink()
    for camera in ("visible", "infrared"):
        write_image(data / camera / "test0002.png", pixels=np.zeros((96, 128), "u1"))
    command = predict(
        tmp_path / "out",
        weights=trained / "model_final.pth",
        visible=data / "visible",
        infrared=data / "infrared",
    )
    with pytest.raises(SystemExit) as stop:
        main(command)
    printed, frames = capsys.readouterr(), frames_in(tmp_path / "out")
    assert stop.value.code == 1
    assert "infrared/test0000.png is cut short" in printed.err
    assert "test0003: visible is working again" in printed.out
    assert [len(frame["modalities"]) for frame in frames] == [1, 1, 0, 2, 2]
    assert (frames[2]["detections"], frames[2]["faults"]) == (
        None,
        {"visible": "black", "infrared": "black"},
    )


def test_nothing_is_overwritten_unless_asked_and_inputs_never(
    trained, scenes, tmp_path, cli, refusal
):
    weights, images = (
        trained / "model_final.pth",
        shutil.copytree(scenes.parent / "test/visible", tmp_path / "a/images"),
    )
    cli(*predict(tmp_path / "b", weights=weights, visible=images))
    assert "--force" in refusal(*predict(tmp_path / "b", weights=weights, visible=images))
    cli(*predict(images / "out", weights=weights, visible=images / "test*.png"))
    cli(*predict(tmp_path / "b", "--force", weights=weights, visible=images))
    for output, source in [
        (images.parent, images),
        (images.parent, images / "test0000.png"),
        (images, images),
        (images.parent, images / "t*.png"),
    ]:
        assert "over or among" in refusal(
            *predict(output, "--force", weights=weights, visible=source)
        )


def test_a_long_input_is_batched_read_ahead_and_let_go(predictor):
    alive, most, sizes = weakref.WeakValueDictionary(), 0, []

    def frames():
        for n in range(60):
            alive[n] = image = np.random.default_rng(n).integers(0, 255, (32, 32, 1), "u1")
            yield Frame(str(n), n / 30, {"infrared": image}, {"infrared": "memory"})

    def note(_, inputs):
        for _ in range(1000):  # the first batch waits for the reader, however the threads are run
            if sizes or len(alive) > 8:
                break
            time.sleep(0.01)
        sizes.append(len(inputs[0]))

    hook = predictor.model.register_forward_pre_hook(note)
    for n, prediction in enumerate(predictor.stream(Streams(frames()))):
        assert prediction.frame.key == str(n)
        most = max(most, len(alive))
    hook.remove()
    assert sizes == [4] * 15
    assert 8 < most < 20


def test_the_checkpoints_calibration_and_range_are_applied_said_and_replaced(tmp_path, cli):
    matrix = [[1.5, 0, 3], [0, 0.7, -2], [0, 0, 1]]
    split = {"visible": "visible", "infrared": "infrared", "labels": "labels.json"}
    top = {
        "boxes_in": "visible",
        "homography": {"infrared_to_visible": matrix},
        "range": {"infrared": [0, 9000]},
    }
    manifest = data_set(
        tmp_path,
        objects={"a": [("car", 4, 4, 20, 20)]},
        splits={"train": split, "test": dict(split)},
        **top,
    )
    heat = write_image(
        tmp_path / "infrared/a.png",
        pixels=np.random.default_rng(0).integers(6000, 8000, (50, 40), "u2"),
    )
    Trainer(tiny_config(data=manifest, output=tmp_path / "run")).train()
    weights = tmp_path / "run/model_final.pth"

    assert "warped by [[1.5" in cli(
        *predict(tmp_path / "out", "--threshold", 0, weights=weights, infrared=heat)
    )
    assert_reproduces(frames_in(tmp_path / "out"), tmp_path / "run/results_infrared.json")
    assert Predictor(weights, calibration="none")(infrared=heat).image_size == (50, 40)
    other = write(
        tmp_path / "rig.yaml",
        "boxes_in: visible\nhomography: {infrared_to_visible: [[1,0,0],[0,1,0],[0,0,1]]}\n"
        "size: {visible: [80, 60]}",
    )
    assert Predictor(weights, calibration=other)(infrared=heat).image_size == (60, 80)
    with pytest.raises(InputError, match="calibration is for"):
        Predictor(weights)(infrared=pair()["visible"])


def test_the_pictures(trained, scenes, tmp_path, cli, predictor):
    weights, cameras = (
        trained / "model_final.pth",
        [x for c in predictor.cameras for x in (f"--{c}", scenes.parent / "test" / c)],
    )
    cli(
        "draw",
        "--weights",
        weights,
        weights,
        *cameras,
        "--pairs",
        3,
        "--output",
        tmp_path / "modes.png",
    )
    assert Image.open(tmp_path / "modes.png").size == (3 * 388 - 4, 28 + 6 * 292 - 4)
    cli(
        "draw",
        "--weights",
        weights,
        *cameras,
        "--pixel",
        60,
        40,
        "--output",
        tmp_path / "samples.png",
    )
    assert Image.open(tmp_path / "samples.png").size == (2 * 388 - 4, 28 + 2 * 388 - 4)

    # Before training, each set's first sample is at the centre of the pixel's own cell.
    model = Trainer(tiny_config(data=scenes)).model.eval()
    images = dict.fromkeys(predictor.cameras, torch.zeros(3, 96, 128))
    (places, shares), _ = samples_at(model, {"images": images, "height": 192, "width": 256}, 70, 35)
    assert places[..., 0, :].flatten(0, 2).unique(dim=0).tolist() == [[72, 40]]
    assert shares.unique().tolist() == [1 / 8]


def test_the_command_as_a_process_finds_the_same(trained, scenes, cli, tmp_path):
    image = next(scenes.parent.rglob("*.png"))
    command = ["predict", "--weights", trained / "model_final.pth", "--visible", image]
    command += ["--threshold", 0, "--output"]
    cli(*command, tmp_path / "a")
    own = [sys.executable, "-m", "scarf_detr.cli", *map(str, command), tmp_path / "b"]
    subprocess.run(own, check=True)
    first, second = (json.loads((tmp_path / x / "detections.json").read_text()) for x in "ab")
    scores = [[x["score"] for x in run["frames"][0]["detections"]] for run in (first, second)]
    assert len(scores[0]) == 10
    assert scores[1] == pytest.approx(scores[0], abs=1e-4)


@pytest.mark.parametrize("is_fast", [False, True])
def test_the_backbone_alone_runs_in_bf16_if_that_is_fast(is_fast, trained, predictor, monkeypatch):
    monkeypatch.setattr(torch.cpu, "_is_avx512_bf16_supported", lambda: is_fast)
    mixed, seen = Predictor(trained / "model_final.pth", precision="auto", warm_up=False), {}
    for name in ("backbone.stem", "neck"):
        mixed.model.get_submodule(name).register_forward_hook(
            lambda _, __, output, name=name: seen.update({name: output[0].dtype})
        )
    scores = [x(pair()["visible"], pair(1)["visible"]).scores for x in (mixed, predictor)]
    stem = torch.bfloat16 if is_fast else torch.float32
    assert seen == {"backbone.stem": stem, "neck": torch.float32}
    torch.testing.assert_close(*scores, rtol=0, atol=0.02 * is_fast)
    with pytest.raises(InputError, match="runs on torch"):
        Predictor(trained / "model_final.pth", backend="openvino")
