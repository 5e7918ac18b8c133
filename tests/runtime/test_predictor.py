"""The runtime from Python: what it takes, what it gives, tracks and pictures."""

import json
from itertools import combinations

import cv2
import numpy as np
import onnxruntime
import pytest
import torch
from PIL import Image
from torchvision.ops import batched_nms

from scarf_runtime import InputError, Predictor, Result, Rig, drawing, lettering
from scarf_runtime.boxes import Boxes, nms
from scarf_runtime.drawing import BLACK, WHITE, Mark, colour_of, panel
from scarf_runtime.result import View
from scarf_runtime.sources import Frame
from scarf_runtime.tracking import Tracker

from .rigs import MODEL, RELEASED, pair


@pytest.fixture(scope="module")
def predictor():
    return Predictor(MODEL, ["TEST.NMS_IOU", 0.5])


def paths(number):
    return {camera: RELEASED / f"{camera}/{number}.png" for camera in ("visible", "infrared")}


def assert_same(results, expected):
    assert len(results) == len(expected)
    for ours, theirs in zip(results, expected, strict=True):
        assert ours.names == theirs.names != []
        np.testing.assert_allclose(ours.boxes, theirs.boxes, atol=1e-2)


def test_every_kind_of_input_gives_the_same(predictor):
    expected = [predictor(**paths(n)) for n in range(4)]
    arrays = [pair(n) for n in range(4)]
    pictures = [{camera: Image.open(x) for camera, x in paths(n).items()} for n in range(4)]
    for pairs in (arrays, pictures, [{c: str(x) for c, x in paths(n).items()} for n in range(4)]):
        columns = {camera: [x[camera] for x in pairs] for camera in predictor.cameras}
        assert_same([predictor(*pairs[0].values())], expected[:1])
        assert_same(predictor(**columns), expected)
        assert_same(list(predictor.stream(**columns)), expected)
        assert_same(list(predictor.stream(iter(pairs))), expected)
        assert_same(list(predictor.stream(tuple(x.values()) for x in pairs)), expected)
    assert_same(list(predictor.stream(**{c: RELEASED / c for c in predictor.cameras})), expected)
    mixed = predictor(visible=[None, arrays[1]["visible"]], infrared=[arrays[0]["infrared"], None])
    assert [result.modalities for result in mixed] == [["infrared"], ["visible"]]


def test_a_grabbers_one_buffer_is_not_taken_for_a_frozen_camera(predictor):
    def grab(buffer):
        for number in range(40):
            buffer[:] = pair(number % 4)["infrared"]
            yield pair(number % 4)["visible"], buffer

    results = list(predictor.stream(grab(pair()["infrared"]), batch_size=4))
    assert not any(result.faults for result in results)
    assert_same(results[:4], [predictor(**pair(n)) for n in range(4)])


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda p, x: p(), "one or both"),
        (lambda p, x: p(thermal=x), "one or both"),
        (lambda p, x: p(x, x, x), "A pair is"),
        (lambda p, x: p(visible=b"bytes"), "visible image is cut short, damaged or no image"),
        (lambda p, x: p(visible=torch.zeros(3, 8, 8)), "of type Tensor"),
        (lambda p, x: p(visible=x.transpose(2, 0, 1)), r"shape \(3, 120, 160\)"),
        (lambda p, x: p(visible=x > 0), "type bool"),
        (lambda p, x: p(visible=[x, x], infrared=[x]), "one length"),
        (lambda p, x: p(visible="gone.png"), "gone.png: No such file"),
        (lambda p, x: p(visible=x * 0), "visible image is black"),
        (lambda p, x: p(visible=x, threshold="high"), "from 0 to 1"),
        (lambda p, x: p.stream("a.mp4"), "by name"),
        (lambda p, x: p.stream(visible=x), "iterable of images"),
        (lambda p, x: p.stream([(x, None)], batch_size=0), "batch size"),
        (lambda p, x: next(p.stream([x])), "A pair is of type ndarray"),
        (lambda p, x: Predictor("model.pth"), "scarf-detr export"),
        (lambda p, x: Predictor(MODEL, ["INPUT.MIN_SIZE_TEST", 64]), "to `scarf-detr export`"),
    ],
)
def test_anything_else_gets_a_message(call, message, predictor):
    with pytest.raises(InputError, match=message):
        call(predictor, pair()["visible"])


def test_the_device_is_the_one_that_is_asked_for(monkeypatch):
    asked, session = [], onnxruntime.InferenceSession

    def note(model, options, providers):
        asked.append(providers[0])
        return session(model, options, providers[-1:])

    with pytest.raises(InputError, match="onnxruntime-gpu"):
        Predictor(MODEL, ["MODEL.DEVICE", "tpu"])
    monkeypatch.setattr(onnxruntime, "InferenceSession", note)
    monkeypatch.setattr(onnxruntime, "get_available_providers", lambda: ["CUDAExecutionProvider"])
    for device in ("cpu", "cuda:1"):
        Predictor(MODEL, ["MODEL.DEVICE", device], backend="onnxruntime")
    assert asked == ["CPUExecutionProvider", ("CUDAExecutionProvider", {"device_id": "1"})]


def test_a_result_turns_into_json_supervision_and_a_picture(predictor):
    found = predictor(**pair())
    assert sorted(found.names) == ["car", "person"]
    assert len(Predictor(MODEL, threshold=0)(**pair()).scores) == 6
    assert predictor(**pair(), threshold=1).to_supervision().is_empty()
    assert [x["class"] for x in json.loads(found.to_json())["detections"]] == found.names
    detections = found.to_supervision()
    assert np.array_equal(detections.xyxy, found.boxes)
    assert detections["class_name"].tolist() == found.names

    picture, (_, _, x1, y1) = found.draw(), found.boxes[0].round().astype(int)
    assert tuple(picture[y1, x1 - 3, ::-1]) == colour_of(found.names[0])
    assert np.array_equal(picture[-5:], pair()["visible"][-5:])


@pytest.mark.parametrize("seed", range(10))
def test_nms_is_torchvisions(seed):
    rng = np.random.default_rng(seed)
    corners = rng.uniform(0, 0.3, (80, 2))
    boxes = np.hstack([corners, corners + rng.uniform(0.2, 0.5, (80, 2))])
    found = Boxes(boxes, np.sort(rng.random(80))[::-1].copy(), rng.integers(0, 3, 80))
    kept = batched_nms(*map(torch.from_numpy, found), 0.4 + seed / 30).numpy()
    assert np.array_equal(nms(found, 0.4 + seed / 30).boxes, boxes[kept])


def test_ids_outlast_the_failure_of_either_camera_and_of_both(predictor):
    def frames():
        for lost in [[], ["visible"], [], ["infrared"], ["visible", "infrared"], []]:
            yield from [{c: x * (c not in lost) for c, x in pair().items()}] * 10

    results = list(predictor.stream(frames(), track=True))
    assert [len(x.modalities) for x in results[::10]] == [2, 1, 2, 1, 0, 2]
    assert len({pair for x in results for pair in zip(x.names, x.ids, strict=True)}) == 2
    assert {x["id"] for x in results[0].to_dict()["detections"]} == {1, 2}


@pytest.mark.parametrize(
    ("meanwhile", "ids"), [(["visible"], [1]), ([], [1]), (["visible", "infrared"], [2])]
)
def test_what_only_a_failed_camera_saw_is_remembered_until_that_is_back(meanwhile, ids):
    tracker, rng = (
        Tracker(dict.fromkeys(["both", "visible", "infrared"], np.array([0.3]))),
        np.random.default_rng(0),
    )
    for number in range(361):
        is_seen, frame = number < 60 or number == 360, Frame("", number / 30, {}, {})
        images = dict.fromkeys(["visible", "infrared"] if is_seen else meanwhile)
        result = Result(frame, ["person"], {}, View(images, (480, 640), Rig(), frame))
        if is_seen:
            result.boxes = np.array([[100, 100, 120, 150]]) + rng.normal(0, 1, (1, 4))
            result.scores, result.classes = np.array([0.9]), np.array([0])
        tracked = tracker.update(result)
    assert tracked.ids.tolist() == ids


def test_a_colour_follows_from_the_name():
    names = ["person", "car", "bike", "bus", "truck", "deer", "drone", "boar", "行人"]
    assert len(set(map(colour_of, names))) == len(names)
    assert colour_of("Person") == colour_of("person")


def test_labels_never_overprint(monkeypatch):
    monkeypatch.setattr(drawing, "lettering", lambda *x: np.full((16, 30, 3), x[3], "u1"))
    boxes = [(100 + n, 100, 150 + n, 200) for n in range(5)]
    marks = [Mark(box, ["a"], (n + 1, 0, 0)) for n, box in enumerate(boxes)]
    red = panel(None, (300, 384), marks)[..., 0]
    solid = [cv2.erode((red == n + 1).astype("u1"), np.ones((16, 30), "u1")) for n in range(5)]
    assert all(x.any() for x in solid)  # each is there, and whole


@pytest.mark.parametrize("has_fonts", [True, False])
def test_any_script_is_legible(has_fonts, monkeypatch):
    if not has_fonts:
        monkeypatch.setattr(
            lettering, "_font", lambda x, size, font=lettering._font: None if x else font(x, size)
        )
    lettering.lettering.cache_clear()
    # Of equal lengths, so that rows of a font's missing-letter box would be equal.
    words = ["行人", "汽车", "사람", "트럭", "жд", "ищ", "شخ", "سي", "कर", "बस"]
    pictures = [lettering.lettering(word, 13, BLACK, WHITE) for word in words]
    assert not any(np.array_equal(a, b) for a, b in combinations(pictures, 2))
