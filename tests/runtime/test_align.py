"""Rigs whose true homography and offset are known, since they are cut out of one drawn world."""

import re
import shutil

import cv2
import numpy as np
import pytest

from scarf_runtime.align.drift import find_drift
from scarf_runtime.align.views import find_alignment
from scarf_runtime.rig import choose_rig
from scarf_runtime.sources import Timing, open_streams
from scarf_runtime.warping import warp

from .rigs import Server, clock, frames_in, predict, write_video
from .worlds import CAMERAS, WORLD, corner_error, folders, placed, through, world


@pytest.mark.parametrize(
    ("narrower", "size", "scale", "degrees", "dtype"),
    [("infrared", (128, 160), 0.35, 9, "u2"), ("visible", (360, 640), 0.8, -6, "u1")],
)
def test_either_camera_may_be_the_narrower(narrower, size, scale, degrees, dtype, tmp_path, cli):
    truth, pairs = placed(size, scale, degrees), [list(world(seed)) for seed in range(4)]
    for pair in pairs:
        slot = narrower == "infrared"
        pair[slot] = through(pair[slot], truth, size)
        pair[1] = pair[1].astype(dtype) * (1 if dtype == "u1" else 3) + (dtype == "u2") * np.array(
            7000
        ).astype(dtype)
    printed = cli("align", *folders(tmp_path, pairs), "--output", tmp_path / "rig.yaml")
    assert corner_error(tmp_path / "rig.yaml", narrower, truth, size) < 0.005
    rig = choose_rig(CAMERAS, tmp_path / "rig.yaml")
    assert (rig[narrower].size, rig[rig.frame].size) == (size, WORLD)
    assert "warning" not in printed
    assert printed.splitlines()[-1].startswith("Next: scarf-detr predict")
    assert cv2.imread(tmp_path / "rig.png").shape[1] > 1000


def test_what_cannot_be_aligned_is_refused_and_nothing_is_replaced(tmp_path, refusal):
    noise = np.random.default_rng(0).integers(100, 140, (2, *WORLD), "u1")
    output = ["--output", tmp_path / "rig.yaml"]
    for pairs, message in [
        ([(world(0)[0], world(1)[1])], "No way was found"),
        ([noise], "No pair has a picture"),
        ([(world(0)[0], 0 * noise[0])], "No pair has a picture"),
        ([world(0), world(1)[:, :99]], r"1\.png is 320x99, but other visible images are 320x240"),
    ]:
        assert re.search(message, refusal("align", *folders(tmp_path, pairs), *output))
    assert sorted(x.name for x in tmp_path.iterdir()) == ["infrared", "visible"]
    cameras = folders(tmp_path, [world(0)])
    inside = ["--output", tmp_path / "visible/0.yaml", "--force"]
    assert "0.png exists, and is an input" in refusal("align", *cameras, *inside)
    assert "only for two videos" in refusal("align", *cameras, *output, "--offset", 1)
    (tmp_path / "rig.png").write_text("mine")
    assert "rig.png exists" in refusal("align", *cameras, *output)


def test_two_videos_give_their_offset_too(tmp_path, cli):
    size, moments = (96, 128), [world(0, moment) for moment in range(52)]
    truth, colour = placed(size, 0.7, 4), cv2.COLOR_GRAY2RGB
    first = write_video(tmp_path / "a.mp4", (cv2.cvtColor(x[0], colour) for x in moments[7:]), 10)
    narrow = (cv2.cvtColor(through(x[1], truth, size), colour) for x in moments)
    second = write_video(tmp_path / "b.mp4", narrow, 10)
    printed = cli(
        "align",
        "--visible",
        first,
        "--infrared",
        second,
        "--output",
        tmp_path / "r.yaml",
        "--pairs",
        6,
    )
    assert "shows things 0.7 s later" in printed
    rig, sources = choose_rig(CAMERAS, tmp_path / "r.yaml"), {"visible": first, "infrared": second}
    assert open_streams(sources, Timing(rig=rig)).offset == 0.7
    assert open_streams(sources, Timing(offset=0, rig=rig)).offset == 0
    assert open_streams(sources | {"infrared": first}, Timing(rig=rig)).offset == 0
    moved = shutil.move(second, tmp_path / "moved.mp4")
    flags = ["--calibration", tmp_path / "r.yaml", "--no-pictures", "--max-frames", 8]
    cli(*predict(tmp_path / "out", *flags, visible=first, infrared=moved))
    assert [len(frame["modalities"]) for frame in frames_in(tmp_path / "out")] == [1] * 7 + [2]
    assert corner_error(tmp_path / "r.yaml", "infrared", truth, size) < 0.005


@pytest.mark.parametrize("offset", [0.3, -0.3])
def test_an_offset_pairs_the_right_frames_and_loses_none(offset, tmp_path):
    video = write_video(tmp_path / "a.mp4", clock(10, 1), 10)
    frames = list(open_streams({"visible": video, "infrared": video}, Timing(offset)).frames)
    shown = [{c: round(x[60, 20, 0] / 10) for c, x in frame.images.items()} for frame in frames]
    early, late = ("infrared", "visible")[:: 1 if offset > 0 else -1]
    assert [x.get(early) for x in shown] == [*range(10), None, None, None]
    assert [x.get(late) for x in shown] == [None, None, None, *range(10)]


def test_predict_says_once_that_views_differ_and_not_after_align(tmp_path, cli):
    truth = placed(WORLD, 0.85, 0)
    pairs = [(a, through(b, truth, WORLD)) for a, b in map(world, range(3))]
    _, visible, _, infrared = cameras = folders(tmp_path, pairs)
    command = predict(tmp_path / "out", "--no-pictures", visible=visible, infrared=infrared)
    assert cli(*command, "--calibration", "none").count("scarf-detr align") == 1
    cli("align", *cameras, "--output", tmp_path / "rig.yaml")
    shutil.rmtree(tmp_path / "out")
    assert "scarf-detr align" not in cli(*command, "--calibration", tmp_path / "rig.yaml")


def test_a_warp_that_shrinks_does_not_alias():
    stripes = np.tile(np.array([255, 0, 0, 0], "u1"), (400, 100))[..., None]
    shrunk = warp(stripes, np.diag([0.25, 0.25, 1]), (100, 100))
    assert np.abs(shrunk[5:-5, 5:-5] - 63.75).max() < 1


@pytest.mark.parametrize("size", [(1, 1), (24, 24), (25, 320), (320, 25)])
def test_pictures_with_nothing_to_go_by_are_never_taken_for_aligned_or_not(size):
    stripes = np.broadcast_to(np.arange(size[1]) % 4 * 50, size).astype("f4")
    noise = np.random.default_rng(0).normal(100, 20, size).astype("f4")
    for other in (0 * noise, noise, np.nan * noise):
        assert not find_alignment([[stripes, other]]).is_found
        assert find_drift([[stripes, other]], ["a", "b"], size[1]) is None


def test_live_cameras_are_aligned_too(tmp_path, cli):
    truth, (colour, heat) = placed((120, 160), 0.6, 3), world(0)
    with Server(colour) as first, Server(through(heat, truth, (120, 160))) as second:
        cameras = ["--visible", first.url, "--infrared", second.url]
        cli("align", *cameras, "--pairs", 2, "--output", tmp_path / "rig.yaml")
    assert corner_error(tmp_path / "rig.yaml", "infrared", truth, (120, 160)) < 0.005


def test_edges_on_one_side_alone_are_never_sure():
    truth = placed((128, 160), 0.6, 3)
    pairs = [
        [a.astype("f4"), through(b, truth, (128, 160)).astype("f4")]
        for a, b in map(world, range(6))
    ]
    assert find_alignment(pairs).is_sure
    for seed, pair in enumerate(pairs):
        pair[1][:, 76:] = world(seed + 10)[1][:128, 76:160]
    found = find_alignment(pairs)
    assert found.is_found
    assert not found.is_sure
