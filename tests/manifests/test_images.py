import json
import struct
import zlib

import cv2
import numpy as np
import pytest
from PIL import Image

from helpers import tiny_config, train_command
from runtime.rigs import to_8_bit
from scarf_detr import InputError
from scarf_detr.checkpoint import load_model
from scarf_detr.data import PairedDatasetMapper
from scarf_runtime.images import image_size, read_image

from .builders import SIZE, data_set, kaist, records_of, write, write_image

RAMP = np.tile(np.linspace(7000, 8000, 64), (32, 1))
ONE = {"a": [("car", 16, 8, 16, 8)]}


def images_of(manifest, *overrides):
    mapper = PairedDatasetMapper(tiny_config("INPUT.MIN_SIZE_TEST", 0, *overrides), False)
    return {name: x.numpy() for name, x in mapper(records_of(manifest)[0])["images"].items()}


@pytest.mark.parametrize("channels", [1, 3])
@pytest.mark.parametrize(
    ("suffix", "dtype"), [(".png", "u2"), (".tiff", "u2"), (".tiff", "f4"), (".tiff", "f8")]
)
def test_raw_counts_keep_their_contrast_beside_a_hot_and_a_dead_pixel(
    suffix, dtype, channels, tmp_path
):
    counts = RAMP.copy()
    counts[5, 5], counts[9, 40] = 65535, 0
    pixels = np.dstack([counts] * channels).astype(dtype)
    path = tmp_path / f"a{suffix}"
    cv2.imwrite(str(path), pixels, [cv2.IMWRITE_TIFF_COMPRESSION, 1] if suffix == ".tiff" else [])
    image = to_8_bit(read_image(path))
    assert image_size(path) == SIZE
    assert image.shape == (*SIZE, channels)
    assert np.abs(image[20, :, 0] - np.linspace(0, 255, 64)).max() <= 5


def test_nans_and_flat_images():
    holed = RAMP.astype("f4")[..., None]
    holed[:4] = np.nan
    assert to_8_bit(holed)[[0, 20, 20], [0, 0, -1], 0].tolist() == [0, 0, 255]
    for flat in (np.full((8, 8, 1), 7000, "u2"), np.full((8, 8, 1), np.nan, "f4")):
        assert not to_8_bit(flat).any()


def test_a_fixed_range_comes_from_the_manifest_or_else_the_config(tmp_path):
    for top, low in [({"range": {"infrared": [6000, 8000]}}, 128), ({}, 191)]:
        manifest = data_set(tmp_path, objects=ONE, **top)
        write_image(tmp_path / "infrared/a.png", pixels=RAMP.astype("u2"))
        images = images_of(manifest, "INPUT.RIG.RANGES", [[7000, 8000], [4000, 8000]])
        assert images["infrared"][0, 0, [0, -1]].tolist() == [low, 255]
        assert np.array_equal(
            images["visible"].transpose(1, 2, 0), Image.open(tmp_path / "visible/a.png")
        )


@pytest.mark.parametrize("suffix", [".jpg", ".png", ".tiff", ".webp", ".bmp"])
def test_an_image_that_is_cut_short_is_never_used(suffix, tmp_path):
    path = write_image(tmp_path / f"a{suffix}", (128, 128))
    whole = path.read_bytes()
    for share in (0, 0.05, 0.5, 0.98):
        path.write_bytes(whole[: int(share * len(whole))])
        with pytest.raises(InputError, match=f"a{suffix} is cut short"):
            read_image(path)


@pytest.mark.parametrize("side", [9000, 60000])
def test_a_huge_image_is_refused_from_its_header(side, tmp_path):
    content = bytearray(write_image(tmp_path / "a.png").read_bytes())
    content[16:24] = struct.pack(">II", side, side)
    content[29:33] = struct.pack(">I", zlib.crc32(content[12:29]))
    (tmp_path / "a.png").write_bytes(content)
    with pytest.raises(InputError, match="64 megapixels"):
        read_image(tmp_path / "a.png")


@pytest.mark.parametrize("suffix", [".jpg", ".png", ".tiff"])
def test_exif_rotation_is_applied(suffix, tmp_path):
    upright = np.dstack([(RAMP - 7000) / 4] * 3).astype("u1")
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.fromarray(np.rot90(upright)).save(tmp_path / f"a{suffix}", exif=exif)
    assert image_size(tmp_path / f"a{suffix}") == SIZE
    assert np.abs(read_image(tmp_path / f"a{suffix}") - upright.astype(int)).max() <= 3


def bright_box(size, box):
    image = np.zeros(size, "u1")
    x, y, width, height = box
    image[y : y + height, x : x + width] = 255
    return image


def assert_bright_at_the_box(image):
    assert cv2.boundingRect((image[0] > 127).astype("u1")) == ONE["a"][0][1:]


def test_cameras_of_different_resolution_just_work(tmp_path):
    manifest = data_set(tmp_path, objects=ONE)
    write_image(tmp_path / "infrared/a.png", pixels=bright_box((16, 32), (8, 4, 8, 4)))
    assert_bright_at_the_box(images_of(manifest)["infrared"])
    write_image(tmp_path / "infrared/a.png", (24, 32))
    with pytest.raises(InputError, match=r"infrared/a\.png is 32x24.*aspect ratio.*homography"):
        images_of(manifest)


def test_labels_for_another_size_or_an_unknown_camera_are_refused(tmp_path):
    manifest = data_set(tmp_path / "coco", objects=ONE)
    for camera in ("visible", "infrared"):
        write_image(tmp_path / f"coco/{camera}/a.png", (64, 128))
    with pytest.raises(InputError, match=r"is 128x64.*made for 64x32"):
        images_of(manifest)
    manifest = data_set(tmp_path, "kaist", ONE)
    write_image(tmp_path / "visible/a.png", (64, 128))
    with pytest.raises(InputError, match="Set boxes_in"):
        records_of(manifest)


@pytest.mark.parametrize("direction", ["infrared_to_visible", "visible_to_infrared"])
@pytest.mark.parametrize("missing", [False, True])
def test_a_homography_brings_the_other_camera_into_the_frame(direction, missing, tmp_path):
    to_visible = np.array([[1, 0, 10], [0, 1, -12], [0, 0, 1]])
    matrix = to_visible if direction.startswith("infrared") else np.linalg.inv(to_visible)
    top = {"boxes_in": "visible", "homography": {direction: matrix.tolist()}, "incomplete": True}
    manifest = data_set(tmp_path, "yolo", ONE | {"b": []}, **top)
    write_image(tmp_path / "infrared/a.png", pixels=bright_box((50, 40), (6, 20, 16, 8)))
    if missing:
        (tmp_path / "visible/a.png").unlink()
    record = records_of(manifest)[0]
    assert (record["height"], record["width"], record["annotations"][0]["bbox"]) == (
        *SIZE,
        [16, 8, 16, 8],
    )
    assert_bright_at_the_box(images_of(manifest)["infrared"])


def test_the_other_cameras_labels_go_through_the_homography(tmp_path):
    top = {
        "boxes_in": "visible",
        "homography": {"infrared_to_visible": [[2, 0, 0.5], [0, 2, 4.5], [0, 0, 1]]},
    }
    manifest = data_set(
        tmp_path, "voc", {"a": []}, {"labels": {"visible": "labels", "infrared": "heat"}}, **top
    )
    write(tmp_path / "heat/a.txt", kaist([("car", 8, 2, 8, 4)]))
    assert records_of(manifest)[0]["annotations"][0]["bbox"] == pytest.approx([16, 8, 16, 8])


def test_rgb_and_16_bit_depth_train_with_a_manifest_and_a_config_alone(tmp_path, cli):
    split = {"rgb": "visible", "depth": "infrared", "labels": "labels.json"}
    rig = {
        "range": {"depth": [500, 9000]},
        "boxes_in": "rgb",
        "homography": {"depth_to_rgb": np.eye(3).tolist()},
    }
    manifest = data_set(tmp_path, objects=ONE, splits={"train": split, "test": dict(split)}, **rig)
    write_image(tmp_path / "infrared/a.png", pixels=RAMP.astype("u2"))
    assert "depth only" in cli(
        *train_command(manifest, tmp_path / "run", "INPUT.MODALITIES", ["rgb", "depth"])
    )
    assert list(json.loads((tmp_path / "run/modality_benchmark.json").read_text()))[:3] == [
        "both",
        "rgb",
        "depth",
    ]
    stored = load_model(tmp_path / "run/model_final.pth")[1].INPUT.RIG
    assert dict(stored) == dict(tiny_config().INPUT.RIG) | {
        "RANGES": [[], [500, 9000]],
        "FRAME": "rgb",
        "SIZES": [[32, 64], [32, 64]],
        "HOMOGRAPHY": np.eye(3).tolist(),
    }
