"""Video files and live cameras."""

import socket
import time
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest

from scarf_detr_command import main
from scarf_runtime import InputError
from scarf_runtime.addresses import public_name
from scarf_runtime.sources import cameras, decoding, open_streams

from .rigs import Server, clock, pair, predict, write_video


def frames_of(**sources):
    return list(open_streams(sources).frames)


def test_videos_are_matched_by_time_and_one_goes_on_alone(tmp_path):
    frames = frames_of(
        visible=write_video(tmp_path / "v.mp4", clock(30, 1)),
        infrared=write_video(tmp_path / "i.avi", clock(9, 2), 9, "mjpeg", "yuvj420p"),
    )
    assert [len(frame.images) for frame in frames] == [2] * 30 + [1] * 9
    assert frames[0].compressed == {"visible"}
    for frame in frames:
        shown = frame.images["infrared"][0, 0, 0]
        assert shown == pytest.approx(100 * frame.time, abs=3 + 100 / 9 / 2)  # the nearest frame
        assert not frame.errors


@pytest.mark.parametrize(
    ("name", "codec", "layout"),
    [
        ("a.mkv", "ffv1", "gray16le"),
        ("a.nut", "rawvideo", "gray16be"),
        ("a.mov", "png", "gray16be"),
    ],
)
def test_a_16_bit_video_gives_its_counts(name, codec, layout, tmp_path):
    counts = [pair(number)["infrared"] for number in range(4)]
    frames = frames_of(infrared=write_video(tmp_path / name, counts, 30, codec, layout))
    assert np.array_equal([frame.images["infrared"][..., 0] for frame in frames], counts)


@pytest.mark.parametrize(
    ("name", "options", "count"),
    [
        ("trimmed.mp4", {"first": -20}, 40),  # as `ffmpeg -ss ... -c copy` leaves it
        ("longer sound.mkv", {"sound": 5}, 60),
        ("longer sound.mp4", {"sound": 5}, 60),
        ("late.mkv", {"first": 300}, 60),
        ("late.ts", {"first": 300}, 60),
        ("12:00:00.flv", {}, 60),
        ("bare.h264", {}, 60),
    ],
)
def test_whole_videos_are_not_called_damaged(name, options, count, tmp_path):
    frames = frames_of(visible=write_video(tmp_path / name, clock(30, 2), **options))
    assert [frame.errors for frame in frames] == [{}] * count
    assert frames[0].time == 0


@pytest.mark.parametrize(("name", "codec"), [("a.avi", "mpeg4"), ("a.mkv", "h264")])
def test_a_video_that_is_cut_short_is_named_once(name, codec, tmp_path):
    noise = np.random.default_rng(0).integers(0, 255, (60, 48, 64, 3), "u1")
    whole = Path(write_video(tmp_path / name, noise, codec=codec)).read_bytes()
    (tmp_path / name).write_bytes(whole[: len(whole) * 3 // 4])
    frames = frames_of(visible=write_video(tmp_path / "v.mp4", noise), infrared=tmp_path / name)
    assert len(frames) == 60
    assert sum(f"{name} is cut short" in frame.errors.get("infrared", "") for frame in frames) == 1


def test_a_video_at_an_address_gives_all_of_its_frames(tmp_path):
    noise = np.random.default_rng(0).integers(0, 255, (90, 120, 160, 3), "u1")
    path = write_video(tmp_path / "a.mp4", noise)
    with Server(content=Path(path).read_bytes()) as server:
        frames = frames_of(visible=server.url, infrared=path)
    assert len(frames) == 90
    assert all(np.array_equal(*frame.images.values()) and not frame.errors for frame in frames)


def wait_for(frames, *present):
    deadline = time.monotonic() + 20
    while sorted(next(frames).images) != sorted(present):
        assert time.monotonic() < deadline


def test_a_camera_that_is_down_stalls_and_closes_comes_back_each_time(monkeypatch, caplog):
    monkeypatch.setattr(decoding, "TIMEOUT", 1.5)
    with Server(pair()["visible"]) as visible, Server(pair()["visible"]) as infrared:
        infrared.state = "closed"
        streams = open_streams({"visible": visible.url, "infrared": infrared.url})
        assert streams.live
        with closing(streams.frames) as frames:
            for count, state in enumerate(["closed", "stalled", "closed"], start=1):
                infrared.state = state
                wait_for(frames, "visible")
                deadline = time.monotonic() + 20
                while caplog.text.count(infrared.host) < count:  # a stall lasts past the time-out
                    assert time.monotonic() < deadline
                    wait_for(frames, "visible")
                infrared.state = "working"
                wait_for(frames, "visible", "infrared")
            visible.state = infrared.state = "closed"
            wait_for(frames)
            visible.state = "working"
            wait_for(frames, "visible")
    assert "Trying again" in caplog.text


@pytest.mark.parametrize(
    "address",
    [
        "rtsp://admin:SECRET%21x@{}/",
        "rtsp://admin:SE/CRET?#SECRET@@{}/a",
        "http://{}/user=admin&password=SECRET",
        "http://{}/a/user=admin_password=SECRET_channel=1",
        "http://{}/video.cgi?user=admin&pwd=x@SECRET",
        "rtsp://{}/SECRETabcdefghijk",
        "rtsp:/admin:SECRET@{}/a",
        "rtsp://{}/cam/admin/SECRET/live",
        "rtsp:/{}/cam/SECRET",
        "{}/cam/SECRET",
    ],
)
def test_a_password_is_in_no_message(address, tmp_path, capfd, monkeypatch):
    monkeypatch.setattr(cameras, "_FIRST_IMAGE_TIMEOUT", 0.3)
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        address = address.format(f"127.0.0.1:{closed.getsockname()[1]}")
        # An address with a slash in its password names another host, and so is never opened.
        as_source = [] if "SE/CRET" in address else [["--visible", address]]
        for words in [*as_source, ["--visible", "a.png", address], [f"--visibel={address}"]]:
            with pytest.raises(SystemExit):
                main(predict(tmp_path / "out", *words))
    printed = "".join(capfd.readouterr())
    assert "error: " in printed
    assert "CRET" not in printed + public_name(address)


def test_url_is_reduced_to_scheme_host_and_port():
    assert public_name("rtsp://me:secret@rig:554/ch1/main?key=secret") == "rtsp://rig:554"
    assert public_name("http://[::1]:80;secret") == "http://[::1]:80"
    assert public_name("rtsp://admin:secret/live") == "rtsp://..."


def test_a_camera_and_a_file_are_no_pair(tmp_path):
    with pytest.raises(InputError, match="live camera, but its partner is a file"):
        open_streams({"visible": 7, "infrared": write_video(tmp_path / "a.mp4", clock(30, 0.1))})
