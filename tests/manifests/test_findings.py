"""What check-data calls an error stops train and evaluate too, and its warnings are theirs."""

import json
import shutil

import cv2
import numpy as np
import pytest
import yaml

from helpers import train_command
from scarf_detr import InputError
from scarf_detr.data.splits import hold_out
from scarf_detr_command import main
from scarf_runtime.keys import find_files, matches, natural_order

from .builders import OBJECTS, coco, data_set, objects_of, records_of, write, write_image

RNG = np.random.default_rng(0)
MANY = {
    f"f{n}": [("car", *RNG.uniform(1, [50, 22]), *RNG.uniform(4, 9, 2)) for _ in range(4)]
    for n in range(8)
}
SPLIT = {"visible": "visible", "infrared": "infrared", "labels": "labels.json"}


def changed(change):
    return {key: [(name, *map(float, change(*box))) for name, *box in x] for key, x in MANY.items()}


def with_a_label_named(name):
    def make(folder):
        manifest = data_set(folder, "yolo", changed(lambda *box: box))
        (folder / "labels/f1.txt").rename(folder / "labels" / name)
        return manifest

    return make


def misnamed_under_a_peers_file(folder):
    with_a_label_named("f1.png.txt")(folder)
    return write(folder / "data.yaml", "train: visible\nnames: [person, car]")


def for_twice_the_size(folder):
    manifest = data_set(folder, split={"infrared": None}, incomplete=True)
    write(folder / "labels.json", json.dumps(coco(size=(64, 128))))
    return manifest


def of(objects, kind="coco", **top):
    return lambda folder: data_set(folder, kind, objects, **top)


ERRORS = {
    "shares of the image": of(changed(lambda x, y, w, h: (x / 64, y / 32, w / 64, h / 32))),
    "are corners": of(changed(lambda x, y, w, h: (x, y, x + w, y + h))),
    "start at their centres": of(changed(lambda x, y, w, h: (64 - w / 2, y + h / 2, w, h))),
    "made for larger ones": of(changed(lambda *box: np.multiply(box, 2)), "kaist"),
    "negative width": of(changed(lambda x, y, w, h: (x, y, w - x, h - y)), "voc"),
    "there twice": of({key: items * 2 for key, items in changed(lambda *box: box).items()}),
    "f1.png.txt for f1": with_a_label_named("f1.png.txt"),
    "f1.png.txt for f1.": misnamed_under_a_peers_file,
    "F001_rgb.txt for f1": with_a_label_named("F001_rgb.txt"),
    "labels were made for 128x64": for_twice_the_size,
    "`drop` names 'Car', which no label has. Did you mean car": of(OBJECTS, drop=["Car"]),
    "`rename` names 'van'": of(OBJECTS, "voc", rename={"van": "car"}),
    "gives infrared a size of 640x512": of(OBJECTS, size={"infrared": [640, 512]}),
    "train has no objects": of({"a": []}),
}


@pytest.mark.parametrize("message", ERRORS)
def test_every_command_refuses_what_would_spoil_a_run(message, tmp_path, refusal, capsys):
    manifest, results = ERRORS[message](tmp_path), write(tmp_path / "r.json", "[]")
    assert message in refusal(*train_command(manifest, tmp_path / "out"))
    command = ["evaluate", "--data", manifest, "--split", "train", "--output", tmp_path / "out"]
    assert message in refusal(*command, "--results", f"both={results}")
    assert not (tmp_path / "out").exists()
    with pytest.raises(SystemExit):
        main(["check-data", str(manifest), "--output", str(tmp_path)])
    printed = capsys.readouterr()
    assert message in printed.out.partition("ERROR: ")[2]
    assert " error" in printed.err.partition(" has ")[2]


def test_sound_boxes_raise_no_alarm(tmp_path, cli):
    close_ups = {f"f{n}": [("car", 4 + n, 2, 40, 28)] for n in range(5)}
    for name, objects in [("many", changed(lambda *box: box)), ("close", close_ups)]:
        manifest = data_set(tmp_path / name, objects=objects)
        assert cli("check-data", manifest, "--output", tmp_path).endswith("No problems.\n")


def test_warnings_name_their_files_and_make_the_verdict_and_train_says_them(tmp_path, cli):
    objects = {f"f{n}": [("car", 1, 1, 5, 5)] for n in range(7)}
    objects["f0"] = [("car", n % 20, n // 20, 5, 5) for n in range(101)] + [("car", 9, 9, -5, 5)]
    splits = {
        "train": SPLIT | {"only": ["f0..f5"]},
        "Test": SPLIT | {"only": ["f6"]},
        "odd": SPLIT | {"only": ["f1"]},
    }
    manifest = data_set(tmp_path, objects=objects, splits=splits)
    write(tmp_path / "labels.json", json.dumps(coco(objects, (96, 128))))
    for key in objects:
        scene = (cv2.GaussianBlur(RNG.normal(size=(96, 128)), (0, 0), 4) > 0).astype("u1") * 200
        write_image(tmp_path / f"visible/{key}.png", pixels=scene)
        write_image(tmp_path / f"infrared/{key}.png", pixels=np.roll(255 - scene, 25, 1))
    shutil.copy(tmp_path / "visible/f5.png", tmp_path / "visible/f6.png")

    checked = cli("check-data", manifest, "--output", tmp_path, "--split", "train", "test")
    trained = cli(*train_command(manifest, tmp_path / "run"))
    for said in (checked, trained):
        assert f"lie outside the image: f0 in {tmp_path}/labels.json" in said
        assert f"objects, and up to 101: {tmp_path}/visible/f0.png" in said
        assert "not aligned: infrared lies +25 px right" in said
        assert "share 1 images" in said
    assert checked.endswith("No errors, but 4 warnings, above.\n")
    assert "and not odd" in trained
    assert (tmp_path / "run/modality_benchmark.json").exists()


def test_pairs_with_no_labels_are_checked_and_drawn_blended(tmp_path, cli):
    data_set(tmp_path)
    folders = ["--visible", tmp_path / "visible", "--infrared", tmp_path / "infrared"]
    report = cli("check-data", *folders, "--output", tmp_path)
    assert "3 readable pairs" in report
    assert "has no labels" in report
    first, second, blended = np.split(
        cv2.imread(tmp_path / "contact_sheet.jpg")[40:150, :1152], [388, 776], 1
    )
    assert np.abs(first[:, :376] / 2 + second[:, :376] / 2 - blended).mean() < 8


def test_a_set_with_no_splits_holds_out_blocks_and_says_so(tmp_path, cli):
    data_set(tmp_path, objects={f"f{n}": [("car", 1, 1, 5, 5)] for n in range(30)})
    manifest, run = write(tmp_path / "flat.yaml", yaml.safe_dump(SPLIT)), tmp_path / "run"
    assert "6 images are held out as val" in cli(*train_command(manifest, run))
    held = sorted((run / "val.txt").read_text().split(), key=natural_order)
    assert held == ["f6", "f7", "f8", "f21", "f22", "f23"]
    command = ["evaluate", "--weights", run / "model_best.pth", "--data", manifest, "--output", run]
    assert "val is scored" in cli(*command)

    for path in tmp_path.glob("*/f0.png"):  # with the list named, val stays as the set changes
        path.unlink()
    write(manifest, yaml.safe_dump(SPLIT | {"val": "run/val.txt", "only": ["f1..f29"]}))
    train, val = ({x["key"] for x in records_of(manifest, split)} for split in ("train", "val"))
    assert (val, len(train), train & val) == (set(held), 23, set())
    assert "scored on nothing" in cli(*train_command(data_set(tmp_path / "b"), tmp_path / "other"))


@pytest.mark.parametrize("count", [2, 3, 7, 50, 333, 20_000])
def test_what_is_held_out_is_a_fifth_in_few_blocks_whatever_the_order(count):
    keys = [f"clip/frame_{n}" for n in range(count)]
    held = hold_out(RNG.permutation(keys).tolist())
    flags = np.array([key in held for key in keys])
    assert 0 < flags.sum() < count
    assert count < 50 or 0.19 < flags.mean() < 0.21
    assert np.count_nonzero(np.diff(flags)) <= max(4, count / 500)


@pytest.mark.parametrize("seed", range(20))
def test_a_range_holds_the_numbers_between_its_ends(seed):
    rng = np.random.default_rng(seed)
    prefix, suffix = rng.choice(["", "frame_", "set06/V000/I"]), rng.choice(["", "N", "_left"])
    name = f"{prefix}{{:0{rng.integers(1, 6)}}}{suffix}".format
    low, high = sorted(rng.integers(0, 300, 2))
    for rule, expected in [
        (f"{name(low)}..{name(high)}", range(low, high + 1)),
        (f"{name(low)}..", range(low, 300)),
        (f"..{name(high)}", range(high + 1)),
    ]:
        assert [n for n in range(300) if matches(name(n), [rule])] == list(expected)


@pytest.mark.parametrize("seed", range(20))
def test_a_pattern_gives_back_the_key_that_a_name_was_made_of(seed, tmp_path):
    rng = np.random.default_rng(seed)

    def word(letters="abXY019_ .[]()+é"):
        return "k" + "".join(rng.choice(list(letters), rng.integers(1, 6))) + "k"

    keys, before, after = {word() for _ in range(5)}, word(), word("abc")
    for key in keys:
        write(tmp_path / f"{before}-{key}-{word('0123456789')}-{after}.png", "")
    files = find_files(tmp_path, f"{before}-{{*}}-*-{after}.png", [".png"])
    assert set(files.paths) == keys
    assert all(
        files.key_of(f"D:\\old\\{path.rpartition('/')[2]}") == key
        for key, path in files.paths.items()
    )


def test_yamls_merge_key_works_and_a_heap_of_aliases_is_refused_at_once(tmp_path):
    manifest = data_set(tmp_path)
    text = f"splits:\n  val: &all {json.dumps(SPLIT)}\n  train: {{<<: *all, only: [010003]}}\n"
    assert list(objects_of(records_of(write(manifest, text)))) == ["010003"]
    heap = "&a0 [1, 2]"
    for level in range(1, 10):
        heap = f"&a{level} [{heap}{f', *a{level - 1}' * 9}]"
    with pytest.raises(InputError, match="its aliases repeat"):
        records_of(write(manifest, f"{text}range: {{infrared: {heap}}}"))
