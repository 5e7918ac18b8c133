import re
import shutil

import cv2
import numpy as np
import pytest
from PIL import Image

from scarf_detr.cli import main

from .builders import data_set, write, write_image


def test_a_sound_set_is_described_and_drawn(tmp_path, cli):
    manifest = data_set(tmp_path, objects={"a": [("car", 60, 0, 9, 9), ("car", 1, 1, 5, 5)]})
    for sheet in ("contact_sheet.jpg", "contact_sheet_2.jpg"):
        report = cli("check-data", manifest, "--output", tmp_path)
        assert Image.open(tmp_path / sheet).width > 700
    for fact in (
        "1 readable pairs",
        "infrared 64x32 grey uint8",
        "2  boxes of car",
        "1  boxes clipped",
        "No problems",
    ):
        assert fact in report


def test_every_problem_is_listed_and_the_exit_is_not_zero(tmp_path, capsys):
    manifest = data_set(tmp_path, "yolo", {key: [("car", 1, 1, 5, 5)] for key in "abcde"})
    (tmp_path / "infrared/a.png").unlink()
    (tmp_path / "infrared/b.png").write_bytes((tmp_path / "infrared/b.png").read_bytes()[:200])
    write(tmp_path / "labels/c.txt", "7 .5 .5 .1 .1")
    write_image(tmp_path / "infrared/d.png", (32, 32))
    with pytest.raises(SystemExit) as stop:
        main(["check-data", str(manifest), "--output", str(tmp_path)])
    report = capsys.readouterr().out
    assert stop.value.code == 1
    for fault in ("visible/a.png", "b.png is cut short", "c.txt, line 1", "d.png is 32x32"):
        assert fault in report


@pytest.mark.parametrize("zoom", [1, 6])
def test_a_shift_between_the_cameras_and_a_leak_between_splits_are_found(tmp_path, cli, zoom):
    split = {"visible": "visible", "infrared": "infrared", "labels": "labels"}
    splits = {"train": split | {"only": ["a"]}, "test": split | {"only": ["b"]}}
    manifest = data_set(tmp_path, "yolo", {"a": [("car", 1, 1, 5, 5)], "b": []}, splits=splits)
    noise = cv2.GaussianBlur(np.random.default_rng(0).normal(size=(200, 240)), (0, 0), 5)
    scene = (cv2.resize(noise, None, fx=zoom, fy=zoom) > 0).astype("u1") * 200
    write_image(tmp_path / "visible/a.png", pixels=scene)
    write_image(
        tmp_path / "infrared/a.png", pixels=np.roll(255 - scene, (-3 * zoom, 7 * zoom), (0, 1))
    )
    for camera in ("visible", "infrared"):
        shutil.copy(tmp_path / camera / "a.png", tmp_path / camera / "b.png")
    report = cli("check-data", manifest, "--output", tmp_path)
    said = re.search(r"infrared lies (\S+) px right and (\S+) px down of visible", report)
    assert list(map(int, said.groups())) == pytest.approx([7 * zoom, -3 * zoom], abs=0.3 * zoom)
    assert "scarf-detr align" in report
    assert "test and train share 2 images" in report


def test_views_of_two_shapes_are_pointed_to_align_once(tmp_path, capsys):
    for key in "abc":
        write_image(tmp_path / f"visible/{key}.png", pixels=np.zeros((36, 64), "u1"))
        write_image(tmp_path / f"infrared/{key}.png", pixels=np.zeros((32, 40), "u1"))
    folders = ["--visible", str(tmp_path / "visible"), "--infrared", str(tmp_path / "infrared")]
    with pytest.raises(SystemExit):
        main(["check-data", *folders])
    printed = capsys.readouterr().out
    assert (printed.count("scarf-detr align"), "holds for 2 more" in printed) == (1, True)
