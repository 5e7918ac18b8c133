"""One rig's state behind `create_processor`, and tracks at low frame rates."""

import json
import re
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from urllib.error import HTTPError
from urllib.request import ProxyHandler, Request, build_opener

import numpy as np
import pytest

from scarf_runtime import InputError, Predictor, Result, Rig
from scarf_runtime.result import View
from scarf_runtime.sources import Frame
from scarf_runtime.tracking import Tracker

from .rigs import MODEL, RELEASED, pair


@pytest.fixture(scope="module")
def predictor():
    return Predictor(MODEL, ["TEST.NMS_IOU", 0.5], backend="onnxruntime")


def encode_pair(number):
    return {camera: (RELEASED / f"{camera}/{number}.png").read_bytes() for camera in pair()}


def test_rigs_share_one_model_from_several_threads(predictor):
    def run_rig(number):
        processor = predictor.create_processor(track=True)
        return [processor.process(**pair(number), timestamp=12.5 + n / 9) for n in range(4)]

    with ThreadPoolExecutor(4) as pool:
        results_by_rig = list(pool.map(run_rig, range(4)))
    for number, results in enumerate(results_by_rig):
        expected = predictor(**pair(number))
        for result in results:
            np.testing.assert_allclose(result.boxes, expected.boxes, atol=1e-2)
            assert result.ids.tolist() == list(range(1, len(expected.boxes) + 1))
        assert results[0].frame.time == 12.5


def test_encoded_bytes_equal_arrays_and_have_no_file(predictor):
    expected = predictor(**pair())
    assert json.loads(expected.to_json())["files"] == {}
    for convert in (bytes, bytearray, memoryview):
        result = predictor(**{camera: convert(x) for camera, x in encode_pair(0).items()})
        assert result.to_dict() == expected.to_dict()
    result = predictor.create_processor().process(**encode_pair(0) | {"infrared": b"junk"})
    assert (result.modalities, result.faults) == (["visible"], {"infrared": "unreadable"})
    assert result.to_dict()["wall_time"] == pytest.approx(time.time(), abs=60)


def test_list_with_dead_pair_gives_result_for_each(predictor):
    visible = pair()["visible"]
    results = predictor(visible=[visible, 0 * visible, "gone.png", None, visible])
    assert [result.view is not None for result in results] == [True, False, False, False, True]
    assert [x.faults.get("visible") for x in results[1:4]] == ["black", "unreadable", None]


def test_old_image_beside_new_one_is_silent(predictor):
    processor = predictor.create_processor()
    faults = [
        processor.process(
            **pair(), timestamp={"visible": n / 10, "infrared": min(n, 5) / 10}
        ).faults
        for n in range(10)
    ]
    assert faults == [{}] * 8 + [{"infrared": "silent"}] * 2


def test_offset_delays_earlier_camera_in_processor_and_stream(predictor):
    processor = predictor.create_processor(offset=0.2)
    pairs = [pair(n) for n in range(4)]
    processed = [processor.process(**x, timestamp=n / 10) for n, x in enumerate(pairs)]
    for results in (processed, list(predictor.stream(pairs, fps=10, offset=0.2))):
        assert [x.modalities for x in results[:2]] == [["infrared"]] * 2
        assert np.array_equal(results[3].frame.images["visible"][..., ::-1], pairs[1]["visible"])
    with pytest.raises(InputError, match="images that have timestamps"):
        predictor.stream(pairs, offset=0.2)


def test_stream_takes_callers_rate_or_timestamps(predictor):
    pairs = [pair()] * 3
    assert [x.frame.time for x in predictor.stream(pairs, fps=8)] == [0, 0.125, 0.25]
    results = list(predictor.stream(pairs, timestamps=[7, 9, 1], track=True))  # a clock is reset
    assert [x.frame.time for x in results] == [7, 9, 1]
    assert results[2].ids.tolist() == results[1].ids.tolist()
    for options in ({"timestamps": [1]}, {"timestamps": [np.nan] * 3}, {"fps": 0}):
        with pytest.raises(InputError, match=r"timestamp|fps"):
            list(predictor.stream(pairs, **options))


@pytest.mark.parametrize(("fps", "speed"), [(30, 6), (9, 6), (5, 4), (2, 1.4), (2, 3)])
def test_two_people_who_pass_keep_their_ids(fps, speed):
    """`speed` is in m/s, for people of 0.5 x 1.7 m at 30 pixels a meter."""
    tracker = Tracker({"infrared": np.array([0.3])})
    rng, ids = np.random.default_rng(0), set()
    for index in range(int(18 / speed * fps)):
        frame, distance = Frame("", index / fps, {}, {}), 30 * speed * index / fps
        result = Result(frame, ["person"], {}, View({"infrared": None}, (480, 640), Rig(), frame))
        corners = np.array([[20 + distance, 100], [600 - distance, 160]])
        result.boxes = np.hstack([corners, np.add(corners, [15, 51])]) + rng.normal(0, 0.5, (2, 4))
        result.scores, result.classes = np.array([0.9, 0.8]), np.array([0, 0])
        ids.add(tuple(tracker.update(result).ids))
    assert ids == {(1, 2)}


def test_http_example_of_manual(predictor, monkeypatch):
    page = (Path(__file__).parents[2] / "docs/service.md").read_text()
    (example,) = re.findall(r"```python\n(# serve\.py.*?)```", page, re.S)
    monkeypatch.setattr("scarf_runtime.Predictor", lambda _: predictor)
    exec(example, namespace := {})
    opener = build_opener(ProxyHandler({}))

    def post_images(images):
        parts = [
            f'--cut\r\nContent-Disposition: form-data; name="{name}"; filename="a"\r\n\r\n'.encode()
            + content
            + b"\r\n"
            for name, content in images.items()
        ]
        headers = {"Content-Type": "multipart/form-data; boundary=cut"}
        url = f"http://127.0.0.1:{server.server_port}"
        with opener.open(Request(url, b"".join(parts) + b"--cut--\r\n", headers)) as response:
            return json.load(response)

    with namespace["ThreadingHTTPServer"](("127.0.0.1", 0), namespace["Handler"]) as server:
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        try:
            assert post_images(encode_pair(1)) == predictor(**pair(1)).to_dict()
            # A form field is never taken for a path.
            for images in ({"visible": str(RELEASED / "visible/0.png").encode()}, {"other": b"1"}):
                with pytest.raises(HTTPError, match="400") as error:
                    post_images(images)
                error.value.close()
        finally:
            server.shutdown()
