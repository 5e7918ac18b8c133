"""Who owns which file in an output directory, for runs on files and for live runs."""

import json
import resource
import shutil
from contextlib import closing, contextmanager
from types import SimpleNamespace

import av
import numpy as np
import pytest

from scarf_runtime import InputError, Result
from scarf_runtime.files import replace_files
from scarf_runtime.output_directory import LEDGER_NAME, OutputDirectory
from scarf_runtime.sources import Frame
from scarf_runtime.writers import FileOutput, LiveOutput, OutputOptions

from .rigs import RELEASED, Server, frames_in, pair, predict, speed_up_commands, write_video

FAST = ["--backend", "onnxruntime"]
NOISE = np.random.default_rng(0).integers(0, 256, (7, 48, 64, 3), "u1")
LIVE_OPTIONS = OutputOptions(["person"], lambda x: NOISE[int(x.frame.key) % 7], fps=10)


@pytest.fixture(autouse=True)
def _speed_up_commands(monkeypatch):
    speed_up_commands(monkeypatch)


def read_files(directory):
    paths = (x for x in directory.rglob("*") if x.is_file() and x.name != LEDGER_NAME)
    return {str(path.relative_to(directory)): path.read_bytes() for path in paths}


def count_video_frames(path):
    with av.open(path) as container:
        return sum(1 for _ in container.decode(video=0))


@contextmanager
def limit_file_size(byte_count):
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (byte_count, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)


def run_live_output(path, frame_count, max_bytes=None, on_frame=lambda index: None):
    with (
        OutputDirectory(path).lock() as directory,
        closing(LiveOutput(directory, LIVE_OPTIONS, max_bytes)) as output,
    ):
        for index in range(frame_count):
            on_frame(index)
            result = Result(Frame(str(index), index / 10, {}, {}), ["person"], {})
            output.write(result, result.to_json())


@pytest.fixture(scope="module")
def video(tmp_path_factory):
    images = [np.roll(pair()["visible"][..., ::-1], shift, 1) for shift in range(6)]
    return write_video(tmp_path_factory.mktemp("video") / "a.mp4", images)


@pytest.mark.parametrize("has_ledger", [True, False], ids=["current", "release 0.6"])
def test_force_replaces_only_earlier_results(has_ledger, video, tmp_path, cli):
    def run_predict(*flags, visible=video):
        cli(*predict(tmp_path, *FAST, "--force", *flags, visible=visible))
        if not has_ledger:
            (tmp_path / LEDGER_NAME).unlink()
        return read_files(tmp_path)

    assert set(run_predict()) == {"detections.json", "video.mp4"}
    assert set(run_predict(visible=RELEASED / "visible/0.png")) == {
        "detections.json",
        "images/0.jpg",
    }
    assert set(run_predict("--no-pictures")) == {"detections.json"}
    users_video = shutil.copy(video, tmp_path / "video.mp4").read_bytes()
    files = run_predict()
    assert set(files) == {"detections.json", "video.mp4", "video_2.mp4"}
    assert files["video.mp4"] == users_video


def test_force_keeps_result_that_user_replaced_or_edited(video, tmp_path, cli):
    cli(*predict(tmp_path, *FAST, visible=video))
    shutil.copy(video, tmp_path / "video.mp4")
    path = tmp_path / "detections.json"
    path.write_text(path.read_text().replace("000003", "edited"))
    expected = read_files(tmp_path)
    cli(*predict(tmp_path, *FAST, "--force", visible=video))
    assert expected.items() < read_files(tmp_path).items()


def test_ledger_cannot_remove_file_outside_its_directory(tmp_path):
    (victim := tmp_path / "a.txt").write_text("")
    with OutputDirectory(tmp_path / "out").lock() as directory:
        directory.register_file("../a.txt", "prediction")
        directory.remove_files(["../a.txt"])
    assert victim.exists()


@pytest.mark.parametrize("is_video", [True, False])
def test_interrupted_run_resumes(is_video, video, tmp_path, cli, refusal, monkeypatch):
    source = video if is_video else RELEASED / "visible"
    cli(*predict(tmp_path / "whole", *FAST, "--mot", visible=source))
    command, write = predict(tmp_path / "out", *FAST, "--mot", visible=source), FileOutput.write

    def fail_at_third_frame(self, result, line):
        if int(result.frame.key) == 2:
            raise InputError("The disk is full.")
        write(self, result, line)

    with monkeypatch.context() as patch:
        patch.setattr(FileOutput, "write", fail_at_third_frame)
        refusal(*command)
    assert "--force" in refusal(*command, "--threshold", 0.5)
    assert "Resuming the interrupted run after 2 frames" in cli(*command)
    assert "--force" in refusal(*command)

    actual, expected = frames_in(tmp_path / "out"), frames_in(tmp_path / "whole")
    assert [(x["key"], x["time"]) for x in actual] == [(x["key"], x["time"]) for x in expected]
    ids = [
        {x["id"] for frame in part for x in frame["detections"]}
        for part in (actual[:2], actual[2:])
    ]
    assert ids[0] and ids[1] and not ids[0] & ids[1]
    rows = np.loadtxt(tmp_path / "out/tracks.txt", delimiter=",")
    expected_rows = [
        [number, x["id"], left + 1, top + 1, right - left, bottom - top, x["score"], -1, -1, -1]
        for number, frame in enumerate(actual, start=1)
        for x in frame["detections"]
        for left, top, right, bottom in [x["box"]]
    ]
    np.testing.assert_allclose(rows, expected_rows, atol=0.01)
    if is_video:
        assert [count_video_frames(x) for x in sorted(tmp_path.glob("out/*.mp4"))] == [2, 4]
    else:
        assert set(read_files(tmp_path / "out")) == set(read_files(tmp_path / "whole"))


def test_full_disk_replaces_neither_of_two_files(tmp_path):
    paths = [tmp_path / "rig.png", tmp_path / "rig.yaml"]
    replace_files(dict.fromkeys(paths, b"old"))
    with limit_file_size(1000), pytest.raises(InputError, match=r"rig\.yaml could not be written"):
        replace_files({paths[0]: b"new", paths[1]: bytes(2000)})
    assert read_files(tmp_path) == {"rig.png": b"old", "rig.yaml": b"old"}


def test_live_restart_writes_beside_recording_even_with_force(video, tmp_path, cli):
    run_live_output(tmp_path, 3)
    recording = read_files(tmp_path)
    assert set(recording) == {"detections.json", "video.mp4"}
    with Server(pair()["visible"]) as camera:
        cli(*predict(tmp_path, *FAST, "--force", "--max-frames", 2, visible=camera.url))
    frames = json.loads((tmp_path / "detections_2.json").read_text())["frames"]
    assert [frame["files"] for frame in frames] == [{"visible": f"http://{camera.host}"}] * 2
    assert count_video_frames(tmp_path / "video_2.mp4") == 2
    cli(*predict(tmp_path, *FAST, "--force", visible=video))
    assert recording.items() < read_files(tmp_path).items()


def test_video_pauses_on_nearly_full_disk_and_detections_continue(tmp_path, monkeypatch, caplog):
    usage = SimpleNamespace(total=100e9, free=50e9)
    monkeypatch.setattr(shutil, "disk_usage", lambda _: usage)

    def set_free_space(index):
        usage.free = {3: 0.9e9, 6: 0.1e9, 8: 1.5e9, 10: 3e9}.get(index, usage.free)

    run_live_output(tmp_path, 12, on_frame=set_free_space)
    assert [int(frame["key"]) for frame in frames_in(tmp_path)] == [0, 1, 2, 3, 4, 5, 8, 9, 10, 11]
    assert count_video_frames(tmp_path / "video.mp4") == 5
    assert caplog.text.count("writing the video is paused") == 1


def test_failed_video_write_does_not_end_live_run(tmp_path, caplog):
    with limit_file_size(20_000):
        run_live_output(tmp_path, 40)
    assert len(frames_in(tmp_path)) == 40
    assert "The video stops, and detection continues" in caplog.text


def test_max_disk_removes_only_oldest_segments(tmp_path):
    run_live_output(tmp_path, 3)
    (tmp_path / "video_000002.mp4").write_text("the user's")
    protected, max_bytes = read_files(tmp_path), 300_000

    def check_size(_):
        sizes = [x.stat().st_size for x in tmp_path.iterdir() if x.name not in protected]
        assert sum(sizes) <= max_bytes

    for _ in range(2):  # the second run counts the first one's segments
        run_live_output(tmp_path, 150, max_bytes, check_size)
    assert protected.items() < read_files(tmp_path).items()
    paths = sorted(tmp_path.glob("detections_0*.json"))
    segments = [json.loads(path.read_text())["frames"] for path in paths]
    keys = [int(frame["key"]) for frames in segments for frame in frames]
    assert 30 < len(keys) < 150
    assert keys == list(range(150 - len(keys), 150))
    video_path = paths[0].with_name(paths[0].stem.replace("detections", "video") + ".mp4")
    assert count_video_frames(video_path) == len(segments[0])
