"""No frame is misread: fill values, ranges, and the less common files."""

import io
import os

import cv2
import numpy as np
import pytest
from PIL import Image

from helpers import tiny_config
from manifests.builders import data_set, records_of, write, write_image
from scarf_detr.data import augmentation
from scarf_detr.engine.datasets import remember_rig
from scarf_runtime import InputError, Predictor, Rig
from scarf_runtime.camera_settings import Camera
from scarf_runtime.entries import Entry
from scarf_runtime.images import read_image, resize
from scarf_runtime.sources import open_streams

from .rigs import MODEL, RELEASED, frames_in, pair, predict, to_8_bit

RNG = np.random.default_rng(0)
SHARES = np.tile(np.linspace(0, 1, 96), (64, 1))[..., None] + RNG.normal(0, 0.01, (64, 96, 1))
COUNTS = (7000 + 1000 * SHARES).round()
COLOURS = cv2.resize(RNG.integers(0, 255, (12, 16, 3), "u1"), (160, 120))


@pytest.mark.parametrize(
    ("values", "dtype", "fill"),
    [
        (COUNTS, "u2", 0),
        (COUNTS, "u2", 65535),
        (COUNTS, "i2", -32768),
        (COUNTS, "i4", -1),
        (15 + 20 * SHARES, "f4", -9999),
        (15 + 20 * SHARES, "f4", 0),
        (-5 + 20 * SHARES, "f4", 0),
        (15 + 20 * SHARES, "f8", np.finfo("f4").min),
    ],
)
@pytest.mark.parametrize("value_range", [False, True])
def test_a_fill_value_is_as_nan(values, dtype, fill, value_range):
    border = np.ones(values.shape, bool)
    border[3:-9, 5:] = False
    stated = (values.min(), values.max()) if value_range else None
    expected = to_8_bit(np.where(border, np.nan, values.astype(dtype)).astype("f4"), stated)
    assert np.array_equal(to_8_bit(np.where(border, fill, values).astype(dtype), stated), expected)
    assert expected[20, -1] > 240


def test_the_blended_edge_that_a_warp_leaves_sets_no_stretch():
    turn = cv2.getRotationMatrix2D((20, 20), 8, 2.5) + np.array([[0, 0, 50], [0, 0, 50]])
    warped = cv2.warpAffine(COUNTS.astype("u2"), turn, (320, 256))[..., None]
    inside = warped > 6990
    assert np.abs(to_8_bit(warped)[inside] - (warped[inside] - 7000.0) * 0.255).max() < 15


def test_a_black_sky_and_a_fire_are_part_of_the_picture():
    picture = (SHARES * 4000 - 1000).clip(0).astype("u2")
    assert to_8_bit(picture)[30, 60, 0] == pytest.approx(picture[30, 60, 0] / 3000 * 255, abs=5)
    fire = COUNTS.astype("u2")
    fire[50:, 40:50] = 65535
    assert to_8_bit(fire)[60, 45] == 255


def test_a_tiffs_no_data_tag(tmp_path):
    values = COUNTS[..., 0].astype("u2")
    values[20:40, 20:40] = 1234
    Image.fromarray(values).save(tmp_path / "a.tif", tiffinfo={42113: "1234"})
    assert np.array_equal(np.isnan(read_image(tmp_path / "a.tif"))[..., 0], values == 1234)


def test_a_range_belongs_to_its_rig(tmp_path):
    other = pair()["infrared"] + 20000
    with pytest.raises(InputError, match=r"from 27\d+ to 27\d+, so the infrared range of 7000 to"):
        Predictor(MODEL, backend="onnxruntime")(infrared=other)
    (result,) = Predictor(MODEL, backend="onnxruntime").stream([(pair()["visible"], other)])
    assert (result.modalities, result.faults) == (["visible"], {"infrared": "unreadable"})
    for calibration in ("none", RELEASED / "geometry.yaml"):
        seen = Predictor(MODEL, backend="onnxruntime", calibration=calibration)(
            infrared=other
        ).view.images["infrared"]
        assert seen.max() == 255
        assert (seen < 128).mean() > 0.5
    own = write(tmp_path / "rig.yaml", "range: {infrared: [27000, 28000]}")
    seen = Predictor(MODEL, backend="onnxruntime", calibration=own)(infrared=other).view.images[
        "infrared"
    ]
    assert np.abs(seen[..., 0] - (other - 27000) * 0.255).max() <= 0.51


def test_one_training_sets_range_is_not_lent_to_another(tmp_path):
    first = records_of(data_set(tmp_path / "a", range={"infrared": [7000, 8000]}))
    second = records_of(data_set(tmp_path / "b"))
    for records, stored in [(first, [7000, 8000]), (first + second, []), (second + first, [])]:
        remember_rig(cfg := tiny_config(), records)
        assert cfg.INPUT.RIG.RANGES[1] == stored
        assert cfg.INPUT.GREY_MODALITIES == ["infrared"]


@pytest.mark.parametrize("seed", range(20))
def test_a_rig_comes_back_from_both_of_its_spellings(seed):
    rng, names = np.random.default_rng(seed), ["visible", "infrared"]
    frame = [None, *names][seed % 3]

    def maybe(value):
        return value if rng.random() < 0.6 else None

    cameras = [
        Camera(
            name,
            maybe(tuple(rng.integers(1, 2000, 2).tolist())),
            maybe(tuple(sorted(rng.normal(0, 1e4, 2).tolist()))),
            maybe(tuple(map(tuple, rng.random((3, 3)).tolist())))
            if frame not in (None, name)
            else None,
        )
        for name in names
    ]
    rig, cfg = Rig(tuple(cameras), frame), tiny_config()
    rig.to_config(cfg.INPUT)
    assert Rig.from_config(cfg.INPUT) == rig == Rig.parse(Entry(rig.to_dict(), "a.yaml"), names)


@pytest.mark.parametrize("size", [(37, 50), (120, 160), (300, 411)])
def test_training_and_the_runtime_resize_alike(size):
    for image in (COLOURS, COLOURS[..., :1]):
        difference = resize(image, *size).astype(int) - augmentation.resize(image, *size)
        assert np.abs(difference).max() <= 1
        assert np.abs(difference).mean() < 0.05


@pytest.mark.parametrize("suffix", [".pnm", ".jp2", ".npy", ".PGM"])
def test_deep_images_of_other_kinds(suffix, tmp_path):
    path, counts = tmp_path / f"a{suffix}", COUNTS.astype("u2")
    if suffix == ".npy":
        np.save(path, counts[..., 0].astype(">u2"))
    else:
        lossless = [cv2.IMWRITE_JPEG2000_COMPRESSION_X1000, 1000] if suffix == ".jp2" else []
        cv2.imwrite(path, counts, lossless)
    for source in (path, tmp_path):
        (frame,) = open_streams({"infrared": source}).frames
        assert np.array_equal(frame.images["infrared"], counts)


def test_a_cache_beside_an_image_yields_to_it_and_other_kinds_are_named(tmp_path):
    np.save(tmp_path / "a.npy", COUNTS)
    write_image(tmp_path / "a.png")
    (tmp_path / "b.RJPG").write_bytes(cv2.imencode(".jpg", COLOURS)[1].tobytes())
    frames = open_streams({"infrared": tmp_path}).frames
    assert [frame.images["infrared"].shape for frame in frames] == [(32, 64, 3), (120, 160, 3)]
    np.save(tmp_path / "c.npy", np.array([{}]))
    with pytest.raises(InputError, match=r"c\.npy is cut short, damaged or no image"):
        read_image(tmp_path / "c.npy")
    with pytest.raises(InputError, match=r"\.heic images are not read"):
        open_streams({"visible": write(tmp_path / "d.heic", "")})


@pytest.mark.parametrize("suffix", [".tif", ".png", ".webp"])
def test_several_pages_are_refused(suffix, tmp_path):
    first, *rest = (Image.fromarray(COLOURS // n) for n in (1, 2, 3))
    first.save(tmp_path / f"a{suffix}", save_all=True, append_images=rest)
    with pytest.raises(InputError, match="several pages"):
        read_image(tmp_path / f"a{suffix}")


@pytest.mark.parametrize("suffix", [".tif", ".png"])
def test_alpha_changes_no_colour_and_a_picture_in_it_is_not_dropped(suffix, tmp_path):
    path = tmp_path / f"a{suffix}"
    Image.fromarray(np.dstack([COLOURS, COLOURS[::-1, :, 0]])).save(path)
    assert np.array_equal(read_image(path, "visible"), COLOURS)
    with pytest.raises(InputError, match="picture in its alpha channel"):
        read_image(path, "infrared")
    for given in (Image.open(path), cv2.imread(path, cv2.IMREAD_UNCHANGED)):
        with pytest.raises(InputError, match="picture in its alpha channel"):
            Predictor(MODEL, backend="onnxruntime")(infrared=given)
    Image.fromarray(np.dstack([COLOURS, np.full((120, 160), 200, "u1")])).save(path)
    assert np.array_equal(read_image(path, "infrared"), COLOURS)


@pytest.mark.parametrize("options", [{}, {"progressive": True}, {"restart_marker_rows": 1}])
def test_a_jpeg_with_a_hole_is_refused_and_one_with_padding_is_not(options, tmp_path):
    Image.fromarray(COLOURS).save(file := io.BytesIO(), "JPEG", quality=95, **options)
    whole, path = file.getvalue(), tmp_path / "a.jpg"
    expected, middle = cv2.imdecode(np.frombuffer(whole, "u1"), 1)[..., ::-1], len(whole) // 2
    for content in (whole, whole + b"a trailer", whole[:-2] + bytes(900) + whole[-2:]):
        path.write_bytes(content)
        assert np.array_equal(read_image(path), expected)
    for filling in (b"", bytes(1000), np.random.default_rng(0).bytes(1000)):
        path.write_bytes(whole[:middle] + filling + whole[middle + 1000 :])
        with pytest.raises(InputError, match="damaged"):
            read_image(path)


def test_frames_come_in_the_order_of_their_numbers(tmp_path):
    keys = ["1", "2", "10", "day2/frame_9", "day2/frame_11", "day10/frame_1"]
    for key in keys:
        write_image(tmp_path / f"{key}.png")
    assert [frame.key for frame in open_streams({"visible": tmp_path}).frames] == keys


def test_odd_files_are_named_and_the_rest_goes_on(tmp_path, refusal):
    for name in ("a", os.fsdecode(b"caf\xe9"), "z"):
        write_image(tmp_path / f"in/{name}.png", pixels=pair()["visible"])
    write_image(tmp_path / "in/b.png", (1, 2000))
    said = refusal(*predict(tmp_path / "out", "--calibration", "none", visible=tmp_path / "in"))
    assert "b.png is 2000x1, too thin" in said
    found = {frame["key"]: bool(frame["detections"]) for frame in frames_in(tmp_path / "out")}
    assert found == {"a": True, "b": False, "caf\\xe9": True, "z": True}


def test_false_colour_and_another_aspect_ratio_are_said_once(caplog):
    predictor, images = Predictor(MODEL, backend="onnxruntime", calibration="none"), pair()
    predictor(visible=images["visible"])
    assert not caplog.messages
    coloured = cv2.applyColorMap(to_8_bit(images["infrared"][..., None]), cv2.COLORMAP_INFERNO)
    predictor(infrared=[coloured[:40]] * 3)
    assert len(caplog.messages) == 2
    assert "white-hot" in caplog.messages[0]
    assert "Export with --size 128x64" in caplog.messages[1]
