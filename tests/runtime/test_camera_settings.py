"""A camera's description in the calibration, its orientation, and its gain."""

import io
import struct
from pathlib import Path

import cv2
import numpy as np
import pytest
import yaml
from PIL import Image, ImageOps

from helpers import tiny_config
from scarf_runtime import InputError, Predictor, Rig
from scarf_runtime.entries import Entry
from scarf_runtime.images import decode_image, image_size, read_image
from scarf_runtime.inputs import to_image
from scarf_runtime.palettes import PALETTE_NAMES
from scarf_runtime.rig import choose_rig
from scarf_runtime.sources import open_streams

from .rigs import MODEL, pair, to_8_bit, write_video
from .worlds import CAMERAS, corner_error, folders, placed, through, world

NAMES = ["visible", "infrared"]
SCENE = world(0)[0][..., None]


def parse_rig(text):
    return Rig.parse(Entry(yaml.safe_load(text), Path("rig.yaml")), NAMES)


@pytest.fixture(scope="module")
def predictor():
    return Predictor(MODEL, ["TEST.NMS_IOU", 0.5], backend="onnxruntime")


def test_crop_flip_and_polarity_restore_scene_at_any_resolution():
    rig = parse_rig(
        """{size: {infrared: [320, 244]}, crop: {infrared: [0, 4, 320, 240]},
        flip: {infrared: horizontal}, polarity: {infrared: black-hot}}"""
    )
    raw = np.vstack([np.full((4, 320, 1), 9, "u1"), 255 - SCENE[:, ::-1]])
    assert np.array_equal(rig.to_8_bit(raw, "infrared", "").pixels, SCENE)
    doubled = rig.to_8_bit(raw.repeat(2, 0).repeat(2, 1), "infrared", "").pixels
    assert np.array_equal(doubled[::2, ::2], SCENE)
    # The scene's (10, 20, 30, 40) is mirrored and 4 rows lower in the raw image.
    assert rig.box_to_frame([280, 24, 30, 40], "infrared", (244, 320), (240, 320)) == [
        10,
        20,
        30,
        40,
    ]
    with pytest.raises(InputError, match=r"a\.png is 320x100, but the calibration is for"):
        rig.to_8_bit(raw[:100], "infrared", "a.png")


def test_black_hot_counts_keep_no_data_black():
    counts = 7000 + 4 * SCENE.astype("f4")
    counts[:20] = np.nan
    rig = parse_rig("{polarity: {infrared: Black Hot}, range: {infrared: [7000, 8020]}}")
    pixels = rig.to_8_bit(counts, "infrared", "").pixels
    assert not pixels[:20].any()
    assert np.array_equal(pixels[20:], 255 - SCENE[20:])


@pytest.mark.parametrize("name", [*PALETTE_NAMES[:3], "[[0, 0, 0], [255, 0, 0], [255, 255, 0]]"])
def test_palette_is_inverted(name):
    if name in PALETTE_NAMES:
        colored = cv2.applyColorMap(SCENE, getattr(cv2, f"COLORMAP_{name.upper()}"))[..., ::-1]
    else:
        colored = (2.0 * SCENE - [0, 255, 510]).clip(0, 255).astype("u1")
    rig = parse_rig(f"palette: {{infrared: {name}}}")
    assert np.abs(rig.to_8_bit(colored, "infrared", "").pixels - SCENE.astype(int)).max() <= 4
    gray = SCENE.repeat(3, 2)  # the camera was switched to white-hot
    assert np.array_equal(rig.to_8_bit(gray, "infrared", "").pixels, gray)


def test_settings_survive_calibration_and_config():
    rig = parse_rig(
        """{crop: {visible: [1, 2, 30, 40]}, flip: {visible: both}, polarity: {infrared: black-hot},
        palette: {infrared: [[0, 0, 9], [255, 9, 9]], visible: jet}, offset: -0.47,
        recordings: ['0123456789012345', abc]}"""
    )
    rig.to_config((cfg := tiny_config()).INPUT)
    assert Rig.from_config(yaml.safe_load(cfg.dump())["INPUT"]) == rig
    assert parse_rig(yaml.safe_dump(rig.to_dict())) == rig


@pytest.mark.parametrize(
    "text",
    [
        "crop: {infrared: [0, 0, 0, 5]}",
        "crop: {infrared: [0.5, 0, 4, 5]}",
        "{crop: {infrared: [0, 0, 65, 48]}, size: {infrared: [64, 48]}}",
        "flip: {infrared: true}",
        "flip: horizontal",
        "polarity: {thermal: black-hot}",
        "palette: {infrared: [[0, 0, 0]]}",
        "palette: {infrared: ironbow}",
        "offset: [1, 2]",
        "offset: 1e30",
        "range: {infrared: [7000, 1e308]}",
    ],
)
def test_invalid_setting_names_file_and_key(text):
    with pytest.raises(InputError, match=rf"rig\.yaml: {text.strip('{').partition(':')[0]}"):
        parse_rig(text)


@pytest.mark.parametrize("scales", [(2, 1), (1, 2), (3, 2)])
def test_homography_holds_at_other_resolutions(scales, predictor):
    expected = predictor(**pair())
    images = {
        camera: cv2.resize(image, None, fx=scale, fy=scale, interpolation=cv2.INTER_CUBIC)
        for (camera, image), scale in zip(pair().items(), scales, strict=True)
    }
    result = predictor(**images)
    assert (result.modalities, result.names) == (NAMES, expected.names)
    np.testing.assert_allclose(result.boxes / scales[0], expected.boxes, atol=1)
    warped = cv2.resize(result.view.images["infrared"], (160, 120), interpolation=cv2.INTER_AREA)
    assert np.abs(warped - expected.view.images["infrared"][..., 0].astype(int)).mean() < 2


def test_camera_with_other_aspect_ratio_leaves_other_camera_working(predictor):
    (result,) = predictor.stream([pair() | {"infrared": pair()["infrared"][:30]}])
    assert (result.modalities, result.faults) == (["visible"], {"infrared": "unreadable"})


@pytest.mark.parametrize("pixel_format", ["yuyv", "y16"])
def test_stacked_frame_is_cropped_and_named(pixel_format, predictor, caplog):
    stacked = np.vstack([0x8000 + SCENE.astype("<u2"), 18000 + 7 * SCENE.astype("<u2")])
    if pixel_format == "yuyv":
        stacked = cv2.cvtColor(stacked.view("u1"), cv2.COLOR_YUV2BGR_YUYV)
    predictor._advice._logged_topics.clear()
    processor = predictor.create_processor(calibration="none")
    result = processor.process(visible=SCENE, infrared=stacked)
    assert result.modalities == NAMES
    assert np.array_equal(
        result.view.images["infrared"][..., :1], stacked[:240, :, :1].astype("u1")
    )
    assert "crop: {infrared: [0, 0, 320, 240]}" in caplog.text
    portrait = np.vstack([SCENE, SCENE]).repeat(3, 2)
    assert processor.process(infrared=portrait).view.size == (480, 320)
    # A calibration that was made for whole frames keeps its meaning.
    whole = CAMERAS.with_camera("infrared", size=(480, 320))
    result = predictor.create_processor(calibration=whole).process(infrared=stacked)
    assert result.view.size == (480, 320)


def test_align_finds_mirrored_camera_and_keeps_its_crop(tmp_path, cli):
    size = (96, 128)
    truth = placed(size, 0.7, 3)
    pairs = [(a, through(b, truth, size)[:, ::-1]) for a, b in map(world, range(2))]
    pairs = [(a, np.vstack([b, b[:4] * 0])) for a, b in pairs]  # with telemetry rows
    (tmp_path / "crop.yaml").write_text("crop: {infrared: [0, 0, 128, 96]}")
    flags = ["--calibration", tmp_path / "crop.yaml", "--output", tmp_path / "rig.yaml"]
    assert "infrared images are mirrored" in cli("align", *folders(tmp_path, pairs), *flags)
    camera = choose_rig(CAMERAS, tmp_path / "rig.yaml")["infrared"]
    assert (camera.flip, camera.crop, camera.size) == ("horizontal", (0, 0, 128, 96), (100, 128))
    assert corner_error(tmp_path / "rig.yaml", "infrared", truth, size) < 0.005


@pytest.mark.parametrize("orientation", range(1, 9))
@pytest.mark.parametrize("suffix", ["jpeg", "png"])
def test_exif_orientation_is_pillows_and_xmp_is_ignored(orientation, suffix, tmp_path):
    image, exif = Image.fromarray(SCENE[:24, :40, 0]), Image.Exif()
    exif[0x0112] = orientation
    image.save(path := tmp_path / f"a.{suffix}", exif=exif)
    with Image.open(path) as opened:
        expected = np.asarray(ImageOps.exif_transpose(opened))
        assert np.array_equal(to_image(opened, "")[..., 0], expected)
    assert np.abs(read_image(path)[..., 0] - expected.astype(int)).max() <= 1
    assert image_size(path) == expected.shape

    xmp = f'<rdf:Description tiff:Orientation="{orientation}"/>'.encode()
    image.save(content := io.BytesIO(), "jpeg", xmp=xmp)
    path.write_bytes(content.getvalue())
    assert image_size(path) == decode_image(content.getvalue(), "").shape[:2] == (24, 40)


def test_video_follows_all_eight_display_matrices(tmp_path):
    path = Path(write_video(tmp_path / "a.mp4", [SCENE[:32, :48].repeat(3, 2)]))
    content, stored = path.read_bytes(), next(open_streams({"a": path}).frames).images["a"]
    start = content.index(b"tkhd") + 44
    y, x = np.indices(stored.shape[:2])
    for first, second in [(1, 1), (1, -1), (-1, 1), (-1, -1)]:
        for a, b, c, d in [(first, 0, 0, second), (0, first, second, 0)]:
            matrix = struct.pack(">9i", a << 16, b << 16, 0, c << 16, d << 16, 0, 0, 0, 1 << 30)
            path.write_bytes(content[:start] + matrix + content[start + 36 :])
            shown = next(open_streams({"a": path}).frames).images["a"]
            shown_x, shown_y = a * x + c * y, b * x + d * y  # as ISO 14496-12 defines it
            assert np.array_equal(shown[shown_y - shown_y.min(), shown_x - shown_x.min()], stored)


@pytest.mark.parametrize(
    ("side", "value", "blur"),
    [(16, 14000, 0), (16, 18000, 2), (20, 65535, 0), (100, 16000, 0), (16, 500, 0)],
)
def test_outlying_region_leaves_scene_its_contrast(side, value, blur):
    counts = 7000 + 4 * SCENE.astype("f4")
    mask = np.zeros_like(counts)
    mask[30 : 30 + side, 30 : 30 + side] = 1
    mask = cv2.GaussianBlur(mask, (0, 0), blur)[..., None] if blur else mask
    pixels = to_8_bit((counts + mask * (value - counts)).astype("u2"))
    contrast_ratio = pixels[mask == 0].std() / to_8_bit(counts)[mask == 0].std()
    assert contrast_ratio == pytest.approx(1, abs=0.2 if blur else 0.02)
    assert pixels[30 + side // 2, 30 + side // 2] == (255 if value > 7000 else 0)


def test_scene_without_outliers_keeps_percentile_mapping():
    rng = np.random.default_rng(0)
    drone_in_sky = rng.normal(7000, 2, (240, 320, 1))
    drone_in_sky[50:62, 50:62] += 300
    for counts in (7000 + 4.0 * SCENE, drone_in_sky):
        filtered = cv2.medianBlur(counts.astype("f4"), 3)[::2, ::2]
        value_range = tuple(np.percentile(filtered, [0.05, 99.95]).tolist())
        assert np.array_equal(to_8_bit(counts), to_8_bit(counts, value_range))
