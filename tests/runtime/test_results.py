"""No result is lost, and no file of the user's."""

import json
import resource
import shutil
import signal
import subprocess
import sys
from contextlib import contextmanager

import av
import cv2
import numpy as np
import pytest

from scarf_runtime.files import claim

from .rigs import MODEL, RELEASED, Server, clock, frames_in, pair, predict, write_video

# As on a rig's computer.
WITHOUT_TORCH = "import sys; sys.modules.update(torch=None, detectron2=None, scarf_detr=None)"
SCARF_DETR = [sys.executable, "-c", f"{WITHOUT_TORCH}; import scarf_detr_command as c; c.main()"]


@contextmanager
def running(command, **options):
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen([*SCARF_DETR, *command], **pipes, **options) as process:
        try:
            yield process
        finally:
            process.kill()


def times_in(video):
    with av.open(video) as container:
        assert container.streams.video[0].codec_context.name == "h264"
        return [frame.time for frame in container.decode(video=0)]


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGKILL])
def test_a_live_run_ends_whole_on_any_signal(number, tmp_path):
    with Server(pair()["visible"]) as camera:
        address = f"http://admin:SECRET@{camera.host}/user=admin&password=SECRET"
        with running(predict(tmp_path, "--jsonl", visible=address)) as process:
            lines = [process.stdout.readline() for _ in range(20)]
            assert frames_in(tmp_path)[:20] == list(map(json.loads, lines))  # while it runs
            process.send_signal(number)
            said = process.communicate(timeout=30)[1]
    frames, times = frames_in(tmp_path), times_in(tmp_path / "video.mp4")
    assert "SECRET" not in said + json.dumps(frames)
    assert len(frames) >= 20
    if number == signal.SIGKILL:
        assert len(times) >= len(frames) - 7
    else:
        assert (process.returncode, len(times)) == (0, len(frames))
        assert said.splitlines()[-1].startswith("Stopped. Found ")
    assert times == pytest.approx(
        [x["time"] - frames[0]["time"] for x in frames[: len(times)]], abs=0.02
    )


@pytest.fixture(scope="module")
def long_video(tmp_path_factory):
    noise = np.random.default_rng(0).integers(0, 128, (2, 120, 160, 3), "u1")
    noise[:, :60, :80] += 127  # pure noise would be a fault
    return write_video(tmp_path_factory.mktemp("video") / "a.mp4", [*noise] * 500, codec="mpeg4")


def test_a_video_that_is_stopped_says_so_by_its_status(long_video, tmp_path):
    with running(predict(tmp_path, "--jsonl", visible=long_video)) as process:
        process.stdout.readline()
        process.terminate()
        process.communicate(timeout=30)
    assert process.returncode == 128 + signal.SIGTERM
    assert 0 < len(frames_in(tmp_path)) == len(times_in(tmp_path / "video.mp4")) < 1000


def test_a_reader_that_leaves_ends_the_run_quietly(long_video):
    with running(["predict", "--weights", MODEL, "--visible", long_video, "--jsonl"]) as process:
        assert json.loads(process.stdout.readline())["key"] == "000000"
        process.stdout.close()
        assert "Error" not in process.stderr.read()
        assert process.wait(30) == 0


@pytest.mark.parametrize(
    ("flags", "name"), [(["--no-pictures"], "detections.json"), (["--overlay"], "video.mp4")]
)
def test_a_full_disk_keeps_what_was_found_and_names_the_file(flags, name, long_video, tmp_path):
    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (30_000, 30_000))

    with running(predict(tmp_path, *flags, visible=long_video), preexec_fn=limit) as process:
        printed, said = process.communicate(timeout=60)
    assert process.returncode == 1
    assert f"{name} could not be written (File too large)" in said
    assert "Wrote" not in printed
    assert "Traceback" not in said
    assert 2 < len(frames_in(tmp_path)) < 1000


@pytest.mark.parametrize("fps", [66.667, 0.5])
def test_the_video_has_the_inputs_pace_and_colours(fps, tmp_path, cli):
    pictures = [np.dstack([x[..., 0], x[..., 0] // 4, x[..., 0] * 0]) for x in clock(10, 1)]
    video = write_video(tmp_path / "a.mp4", pictures, fps)
    cli(*predict(tmp_path / "out", "--overlay", "--threshold", 1, visible=video))
    assert times_in(tmp_path / "out/video.mp4") == pytest.approx(np.arange(10) / fps, abs=1e-3)
    picture = cv2.VideoCapture(tmp_path / "out/video.mp4").read()[1]
    assert picture.shape == (120, 160, 3)
    assert picture[60, 120].tolist() == pytest.approx([0, 50, 200], abs=8)


def test_a_video_that_begins_with_no_picture_has_the_size_of_the_rest(tmp_path, refusal):
    video = write_video(tmp_path / "a.mp4", [pair()["visible"] * n for n in (0, 1)])
    assert "no usable picture" in refusal(*predict(tmp_path / "out", "--overlay", visible=video))
    assert cv2.VideoCapture(tmp_path / "out/video.mp4").read()[1].shape == (120, 160, 3)


def test_force_leaves_no_earlier_result_and_every_file_of_the_users(tmp_path, cli, refusal):
    def files():
        return sorted(
            str(x.relative_to(out)) for x in out.rglob("*") if x.is_file() and x.name[0] != "."
        )

    out, images = tmp_path / "out", shutil.copytree(RELEASED / "visible", tmp_path / "in/day")
    cli(*predict(out, visible=images.parent))
    (out / "images/mine.jpg").write_text("the user's")
    before = files()
    assert "no such image" in refusal(*predict(out, "--force", visible="gone.png"))
    assert files() == before
    cli(*predict(out, "--force", visible=images / "2.png"))
    assert files() == ["detections.json", "images/2.jpg", "images/mine.jpg"]
    cli(*predict(out, "--force", visible=write_video(tmp_path / "a.mp4", clock(10, 0.2))))
    assert files() == ["detections.json", "images/mine.jpg", "video.mp4"]
    cli(*predict(out, "--force", "--no-pictures", visible=images))
    assert files() == ["detections.json", "images/mine.jpg"]


def test_an_input_is_never_written_through_a_link(tmp_path, cli, refusal):
    out, inputs = tmp_path / "out", tmp_path / "in"
    for folder in (out / "images", inputs):
        folder.mkdir(parents=True)
    cv2.imwrite(picture := out / "images/a.jpg", pair()["visible"])
    before = picture.read_bytes()
    (inputs / "a.jpg").symlink_to(picture)
    assert "over or among" in refusal(*predict(out, "--force", visible=inputs))
    (inputs / "a.jpg").unlink()
    (inputs / "a.jpg").hardlink_to(picture)
    cli(*predict(out, "--force", visible=inputs))
    picture.unlink()
    picture.symlink_to(inputs / "a.jpg")
    cli(*predict(out, "--force", visible=inputs))
    assert (inputs / "a.jpg").read_bytes() == before != (out / "images/a_2.jpg").read_bytes()


def test_a_folder_that_is_being_written_is_refused(tmp_path, refusal):
    with claim(tmp_path):
        said = refusal(*predict(tmp_path, "--force", visible=RELEASED / "visible"))
    assert "Another command is writing" in said


def test_classes_are_filtered_and_the_last_line_counts(tmp_path, cli, refusal):
    pairs = {camera: RELEASED / camera for camera in ("visible", "infrared")}
    printed = cli(*predict(tmp_path, "--classes", "Car", "TEST.NMS_IOU", 0.5, **pairs))
    assert printed.splitlines()[-1].startswith("Found 4 car. Frames: 4 with visible + infrared.")
    assert [[x["class"] for x in f["detections"]] for f in frames_in(tmp_path)] == [["car"]] * 4
    assert "Did you mean person?" in refusal(*predict(tmp_path, "--classes", "persons", **pairs))


def test_without_torch_draw_works_and_the_rest_says_what_to_install(tmp_path):
    cameras = [x for c in ("visible", "infrared") for x in (f"--{c}", RELEASED / c)]
    with running(["draw", "--weights", MODEL, *cameras, "--output", tmp_path / "a.png"]) as process:
        assert process.wait(60) == 0
    for command in (["train", "--config-file", "demo.yaml"], predict(tmp_path, weights="a.pth")):
        with running(command) as process:
            assert "conda install -c conda-forge detectron2" in process.stderr.read()
