"""Timestamps, pairing, offsets and staleness, for every type of source."""

from contextlib import closing
from datetime import UTC, datetime

import cv2
import numpy as np
import pytest

from scarf_runtime import InputError, Rig
from scarf_runtime.clock import SteadyClock
from scarf_runtime.sources import FrameSelection, Timing, open_streams
from scarf_runtime.sources.file_timestamps import parse_wall_time
from scarf_runtime.sources.synchronizer import Synchronizer

from .rigs import Server, clock, write_video

CAMERAS = ["visible", "infrared"]


def read_shown_time(frame, camera):
    """Return the time that an image of `clock` shows."""
    return frame.images[camera][60, 20, 0] / 100


@pytest.mark.parametrize("seed", range(20))
def test_recordings_are_paired_by_nearest_time_and_no_gap_is_bridged(seed):
    rng = np.random.default_rng(seed)
    rates = dict(zip(CAMERAS, rng.choice([9, 15, 25, 30], 2).tolist(), strict=True))
    offset, gap_start, gap_camera = rng.uniform(-1, 1), rng.uniform(2, 3), CAMERAS[seed % 2]
    times = {camera: np.arange(0, 8, 1 / rate) for camera, rate in rates.items()}
    times[gap_camera] = times[gap_camera][np.abs(times[gap_camera] - gap_start - 1) > 1]
    synchronizer = Synchronizer(CAMERAS, offset, {camera: 1 / x for camera, x in rates.items()})
    # Each image is its own timestamp.
    recordings = {camera: zip(x, x, strict=True) for camera, x in times.items()}
    frames = list(synchronizer.iter_recorded_frames(recordings))

    delays = {"visible": max(0, offset), "infrared": max(0, -offset)}
    for frame, images in frames:
        for camera in CAMERAS:
            distances = np.abs(times[camera] + delays[camera] - frame.time)
            if camera in images:
                assert abs(images[camera] + delays[camera] - frame.time) <= distances.min() + 1e-9
                assert distances.min() < 0.21
            else:
                assert distances.min() > 0.5 / rates[camera]
    frame_times = np.array([frame.time for frame, _ in frames])
    assert (np.diff(frame_times) > 0).all()
    for camera in CAMERAS:  # every image has a result near it, also in the other camera's gap
        distances = np.abs((times[camera] + delays[camera])[:, None] - frame_times).min(1)
        assert distances.max() <= 0.75 / max(rates.values()) + 1e-9
    assert any(frame.stale == {gap_camera} for frame, _ in frames)


def test_live_bursts_do_not_make_camera_stale():
    synchronizer = Synchronizer(CAMERAS)
    for burst_time in np.arange(0, 4, 0.4):
        for index in range(4):
            synchronizer.push("visible", burst_time + 0.01 * index, "image")
    assert synchronizer.select_images(burst_time + 0.4) == {"visible": "image"}
    assert synchronizer.select_images(burst_time + 0.7) == {}


@pytest.mark.parametrize("infrared_fps", [30, 9])
def test_gap_in_video_is_silent_and_other_camera_continues(infrared_fps, tmp_path):
    images = [None if 15 <= index < 45 else x for index, x in enumerate(clock(30, 2))]
    visible = write_video(tmp_path / "v.mp4", images)
    infrared = write_video(tmp_path / "i.mp4", clock(infrared_fps, 2), infrared_fps)
    frames = list(open_streams({"visible": visible, "infrared": infrared}).frames)
    in_gap = [frame for frame in frames if 0.69 < frame.time < 1.31]
    assert len(in_gap) == {30: 19, 9: 5}[infrared_fps]
    assert all((list(x.images), x.stale) == (["infrared"], {"visible"}) for x in in_gap)
    assert not any(frame.errors for frame in frames)


def test_bare_stream_plays_at_rate_in_its_header(tmp_path):
    bare = write_video(tmp_path / "v.h264", clock(15, 1), 15)
    frames = list(open_streams({"visible": bare}, Timing(fps=50)).frames)
    assert [frame.time for frame in frames] == pytest.approx(np.arange(15) / 15)


def test_bare_stream_without_rate_asks_for_one(tmp_path):
    path = tmp_path / "v.mjpeg"
    path.write_bytes(b"".join(cv2.imencode(".jpg", x)[1].tobytes() for x in clock(10, 0.5)))
    with pytest.raises(InputError, match=r"v\.mjpeg has neither timestamps nor a frame rate"):
        open_streams({"visible": path})
    frames = list(open_streams({"visible": path}, Timing(fps={"visible": 10})).frames)
    assert [frame.time for frame in frames] == pytest.approx([0, 0.1, 0.2, 0.3, 0.4])


@pytest.mark.parametrize(
    "key",
    [
        "1700000000.250000",
        "rgb_1700000000250",
        "1700000000250000",
        "cam0/1700000000250000000",
        "1700000000_250000000",
        "20231114_221320_250Z",
        "2023-11-14T22-13-20.25Z",
    ],
)
def test_timestamp_in_file_name_is_parsed(key):
    expected = datetime(2023, 11, 14, 22, 13, 20, 250_000, UTC).timestamp()
    assert parse_wall_time(key) == pytest.approx(expected, abs=1e-6)


@pytest.mark.parametrize("key", ["0000000012", "FLIR_08863", "190001", "20239999_999999"])
def test_counter_in_file_name_is_no_timestamp(key):
    assert parse_wall_time(key) is None


@pytest.mark.parametrize("origin", [1_700_000_000, 83])
def test_files_are_paired_by_timestamps_in_their_names(origin, tmp_path):
    for camera, lag in [("visible", 0), ("infrared", 0.004)]:
        (tmp_path / camera).mkdir()
        for index, image in enumerate(clock(10, 0.6)):
            cv2.imwrite(tmp_path / camera / f"{origin + index / 10 + lag:.6f}.png", image)
    sources = {camera: tmp_path / camera for camera in CAMERAS}
    frames = list(open_streams(sources).frames)
    assert [frame.time for frame in frames] == pytest.approx(np.arange(6) / 10, abs=1e-5)
    assert all(np.array_equal(*frame.images.values()) for frame in frames)
    assert frames[0].wall_time == (origin if origin > 1e9 else None)

    shifted = list(open_streams(sources, Timing(offset=0.2)).frames)
    assert len({frame.key for frame in shifted}) == len(shifted) == 8
    lags = [read_shown_time(x, "infrared") - read_shown_time(x, "visible") for x in shifted[2:6]]
    assert lags == pytest.approx([0.2] * 4)
    with pytest.raises(InputError, match="too far apart"):
        open_streams(sources, Timing(offset=60))


def test_selection_skips_frames_and_keeps_their_keys(tmp_path):
    video = write_video(tmp_path / "v.mp4", clock(30, 1))
    frames = open_streams({"visible": video}, selection=FrameSelection(0.2, max_count=4)).frames
    assert [frame.key for frame in frames] == ["000000", "000006", "000012", "000018"]


def test_steady_clock_continues_after_timestamps_jump_back():
    steady_clock = SteadyClock(frame_interval=0.1)
    times = [steady_clock.advance(x) for x in (50, 50.5, 3, 3.25, 3.25, None)]
    assert times == pytest.approx([0, 0.5, 0.6, 0.85, 0.95, 1.05])


def test_stored_offset_delays_earlier_live_camera():
    black, white = np.zeros((48, 64), "u1"), np.full((48, 64), 200, "u1")
    scene = black.copy()  # both servers show it with no lag
    with Server(scene) as visible, Server(scene) as infrared:
        sources = {"visible": visible.url, "infrared": infrared.url}
        with closing(open_streams(sources, Timing(rig=Rig(offset=0.6))).frames) as frames:
            first_frame, change_times = next(frames), {}
            scene[:] = white
            while len(change_times) < 2:
                frame = next(frames)
                assert frame.time < 20
                for camera, image in frame.images.items():
                    if image.mean() > 100:
                        change_times.setdefault(camera, frame.time)
    assert change_times["visible"] - first_frame.time > 0.5
    assert change_times["infrared"] < change_times["visible"]
    assert first_frame.wall_time == pytest.approx(datetime.now().timestamp(), abs=60)
