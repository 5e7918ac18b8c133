import cv2
import numpy as np
import pytest

from scarf_runtime.blank_frames import blank_fault
from scarf_runtime.health import HealthMonitor
from scarf_runtime.sources import open_streams

from .rigs import write_video

RNG = np.random.default_rng(0)
SIZE = (240, 320, 1)


def noisy(image, deviation=1.5, dtype="u1"):
    return (
        (image + RNG.normal(0, deviation, SIZE)).round().clip(0, np.iinfo(dtype).max).astype(dtype)
    )


def scene(x=0, level=100, contrast=80):
    image = np.full(SIZE, float(level))
    image[80:160, 20 + x : 50 + x] += contrast
    return image


def with_spot(level, contrast, size, deviation=1):
    image = np.full(SIZE, float(level))
    image[101 : 101 + size[0], 57 : 57 + size[1]] += contrast
    return noisy(image, deviation)


@pytest.mark.parametrize(
    ("image", "fault"),
    [
        (np.zeros((240, 320, 3), "u1"), "black"),
        (noisy(np.full(SIZE, 16)), "black"),
        (noisy(np.full(SIZE, 254)), "saturated"),
        (np.full(SIZE, 128, "u1"), "blank"),
        (np.full((1, 1, 3), 128, "u1"), "blank"),
        (np.full((1081, 7, 3), 255, "u1")[:, ::-1], "saturated"),
        (np.zeros(SIZE, "u2"), "black"),
        (np.full(SIZE, 16383, "u2"), "saturated"),
        (np.full(SIZE, np.nan, "f4"), "black"),
        (noisy(scene(level=2, contrast=6)), None),  # a dark night
        (noisy(scene(level=126, contrast=2), 0.5), None),  # a faint thermal image
        (noisy(scene(level=7000, contrast=4), 1, "u2"), None),
        (noisy(scene(level=255, contrast=-40)), None),  # snow
        (with_spot(15, 28, (4, 8)), None),  # a drone against the night sky
        (with_spot(15, 20, (3, 3), deviation=3), None),
        (with_spot(245, -28, (4, 8)), None),  # and against the day's
        (with_spot(15, 200, (1, 1)), "black"),  # a hot pixel
        (with_spot(15, 0, (1, 1), deviation=3), "black"),  # a lens cap, at a high gain
    ],
)
def test_blank_images_are_told_from_dark_and_faint_ones(image, fault):
    assert blank_fault(image) == fault


def faults_over(visible, infrared, frames=60, compressed=()):
    """The cameras are functions from a frame's number, at 30 Hz, to its image."""
    monitor = HealthMonitor()
    return [
        monitor.faults({"visible": visible(n), "infrared": infrared(n)}, n / 30, compressed)
        for n in range(frames)
    ]


def walker(n):
    return noisy(scene(3 * n))


def held(source, number_of):
    """A stream that shows picture ``number_of(n)`` of ``source`` at frame n."""
    pictures = [source(n) for n in range(60)]
    return lambda n: pictures[number_of(n)].copy()


@pytest.mark.parametrize("source", [walker, lambda n: noisy(scene(3 * n, 7000), dtype="u2")])
def test_a_freeze_is_noticed_within_half_a_second_and_ends_with_it(source):
    faults = faults_over(walker, held(source, lambda n: 10 if 10 <= n < 45 else n))
    assert not any(faults[:20])
    assert faults[25:45] == [{"infrared": "frozen"}] * 20
    assert not any(faults[45:])


def through_a_codec(source, path, codec):
    pictures = (source(n).repeat(3, axis=2) for n in range(60))
    frames = open_streams({"a": write_video(path, pictures, codec=codec)}).frames
    return [frame.images["a"] for frame in frames].__getitem__


@pytest.mark.parametrize("compressed", [(), ["infrared"]])
@pytest.mark.parametrize("codec", ["mpeg4", "h264"])
def test_a_codec_hides_no_freeze_and_makes_none_of_a_still_scene(codec, compressed, tmp_path):
    frozen = through_a_codec(held(walker, lambda n: min(n, 10)), tmp_path / "a.mp4", codec)
    assert faults_over(walker, frozen, 60, compressed)[35:] == [{"infrared": "frozen"}] * 25
    still = through_a_codec(lambda n: noisy(scene(), 0.7), tmp_path / "b.mp4", codec)
    assert not any(faults_over(walker, still, 60, compressed))


def test_a_no_data_border_does_not_make_a_still_scene_look_frozen():
    def bordered(_):
        image = noisy(scene(level=7000, contrast=200), 1, "u2").astype("f4")
        image[:30] = -9999
        return image

    assert not any(faults_over(walker, bordered))


HEALTHY = {
    "a still scene": (lambda n: noisy(scene()), lambda n: noisy(scene())),
    "a still scene, without noise": (held(walker, lambda n: 0), held(walker, lambda n: 0)),
    "9 Hz beside 30 Hz": (walker, held(walker, lambda n: int(n * 0.3) * 10 // 3)),
    "9 Hz and still, beside moving light": (
        walker,
        held(lambda n: noisy(scene()), lambda n: int(n * 0.3)),
    ),
    "a night in which only heat moves": (lambda n: noisy(scene(level=3, contrast=8)), walker),
    "movement starts, and 9 Hz follows": (
        held(walker, lambda n: max(n, 30)),
        held(walker, lambda n: max(n // 4 * 4, 30)),
    ),
}


@pytest.mark.parametrize("name", HEALTHY)
def test_healthy_streams_raise_no_alarm(name):
    assert not any(faults_over(*HEALTHY[name]))


def draw_text(text, background, scale, origin, thickness=1):
    image = np.full((240, 320, 3), background, "u1")
    return cv2.putText(image, text, origin, 0, scale, (240, 240, 240), thickness, cv2.LINE_AA)


def draw_capped_lens(level, deviation, dtype):
    """Noise, column stripes and vignetting."""
    y, x = np.mgrid[-1:1:240j, -1:1:320j]
    pattern = RNG.normal(0, 0.4, 320) + 2 * (x * x + y * y)
    return noisy(level + deviation * pattern[..., None], deviation, dtype)


def draw_row_of_people():
    image = np.zeros(SIZE, "u1")
    for left in range(40, 260, 35):
        image[100:130, left : left + 10] = 220
    return image


CLOCK = draw_text("2031-05-04 23:59:07", 16, 0.4, (4, 14))
SKY = np.linspace(80, 120, 240)[:, None, None]
NO_SCENE_CASES = {
    "card": (draw_text("NO SIGNAL", (0, 0, 200), 1.2, (60, 130), 3), "text-only"),
    "clock": (CLOCK, "text-only"),
    "static": (RNG.integers(0, 256, (240, 320, 3), "u1"), "noise-only"),
    "capped lens": (draw_capped_lens(100, 20, "u1"), "noise-only"),
    "capped lens, in counts": (draw_capped_lens(8000, 4, "u2"), "noise-only"),
    "capped lens, denoised": (noisy(np.full(SIZE, 110), 0.2), "blank"),
    "clock and drone": (np.maximum(CLOCK, with_spot(15, 28, (4, 8), 0)), None),
    "clock over scene": (np.maximum(CLOCK, noisy(scene(level=3, contrast=20))), None),
    "row of people": (draw_row_of_people(), None),
    "empty sky": (noisy(SKY), None),
    "drone at mid-gray": (with_spot(110, 25, (4, 4), 2), None),
    "horizon": (noisy(100 + 6 * (SKY > 100)), None),
}


@pytest.mark.parametrize("name", NO_SCENE_CASES)
def test_text_and_noise_are_told_from_sparse_scenes(name):
    image, expected = NO_SCENE_CASES[name]
    assert blank_fault(image) == expected
