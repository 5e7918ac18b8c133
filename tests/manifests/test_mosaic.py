import cv2
import numpy as np
import pytest
import torch

from helpers import tiny_config
from scarf_detr.data import build_train_loader, load_records
from scarf_detr.data.mosaic import Labelled, Mosaic
from scarf_detr.data.photometric import change_light


def marked(label):
    """One object, which is a block in the channel of its class, and its inverse in infrared."""
    height, width = np.random.randint(30, 120, 2)
    (x, y), image = np.random.randint(0, 10, 2), np.zeros((height, width, 4), "u1")
    box = [x, y, np.random.randint(x + 15, width + 1), np.random.randint(y + 15, height + 1)]
    image[box[1] : box[3], box[0] : box[2], label] = 255
    colour = np.maximum(image[..., :3], image[..., 3:])  # the fourth class is white
    images = {"visible": colour, "infrared": 255 - colour.max(2, keepdims=True)}
    return Labelled(images, np.array([box], float), np.array([label]))


@pytest.mark.parametrize("flip", ["horizontal", "vertical", "none"])
@pytest.mark.parametrize("count", [1, 4])
def test_boxes_follow_their_objects_in_both_cameras(count, flip):
    mosaic, seen = Mosaic((96, 128), (0.6, 1.5), flip=flip, photometric=0), 0
    colours = np.array([[1, 0, 0], [0, 1, 0], [0, 0, 1], [1, 1, 1]], bool)
    for seed in range(25):
        np.random.seed(seed)
        images, boxes, classes, *_ = mosaic.canvas([marked(label) for label in range(count)], 0)
        visible, infrared = images["visible"].astype(int), images["infrared"].astype(int)
        is_canvas = (visible == 114).all(2) & (infrared == 114).all(2)
        assert abs(visible.max(2) + infrared[..., 0] - 255)[~is_canvas].max() <= 1
        for box, label in zip(boxes, classes, strict=True):
            x, y, w, h = cv2.boundingRect(((visible > 127) == colours[label]).all(2).astype("u1"))
            assert box == pytest.approx([x, y, x + w, y + h], abs=2)
        seen += len(boxes)
    assert seen > 12 * count


def test_mixup_blends_both_cameras_alike_and_keeps_both_pairs_objects():
    def plain(level, label):
        images = {"visible": np.full((32, 32, 3), level, "u1")}
        images["infrared"] = np.full((32, 32, 1), level + 20, "u1")
        return Labelled(images, np.array([[8.0, 8, 24, 24]]), np.array([label]))

    mosaic = Mosaic((32, 32), (1, 1), ratio=0, photometric=0, mixup=1)
    images, boxes, classes, *_ = mosaic(iter([plain(0, 3), plain(100, 5)]), progress=0)
    assert [np.unique(image).tolist() for image in images.values()] == [[50], [70]]
    assert (boxes.tolist(), classes.tolist()) == ([[8, 8, 24, 24]] * 2, [3, 5])
    assert mosaic(iter([plain(0, 3), plain(100, 5)]), progress=0.9).classes.tolist() == [3]


def test_light_changes_for_each_camera_but_keeps_the_order_of_greys():
    np.random.seed(0)
    ramp = np.arange(256, dtype="u1").reshape(16, 16, 1)
    first, second = (change_light(ramp, 1).flatten().astype(int) for _ in range(2))
    assert min(np.diff(first).min(), np.diff(second).min()) == 0
    assert 3 < abs(first - second).mean() < 100
    assert change_light(ramp, 0) is ramp
    assert np.ptp(change_light(ramp.repeat(3, 2), 1).astype(int), axis=2).max() == 0


def test_the_loader_makes_mosaics_until_late_and_the_same_from_any_step(scenes, monkeypatch):
    settings = ["INPUT.AUGMENTATION", "mosaic", "INPUT.JITTER.SIZE", (64, 96)]
    settings += ["INPUT.MOSAIC.RATIO", 1, "INPUT.MOSAIC.UNTIL", 0.5]
    cfg = tiny_config(*settings, "INPUT.MODALITY_DROPOUT.EACH_PAIR", True, data=scenes)
    records, counts, paste = load_records(cfg.DATASETS.TRAIN[0]), [], Mosaic.canvas
    monkeypatch.setattr(Mosaic, "canvas", lambda *x: counts.append(len(x[1])) or paste(*x))
    whole = list(build_train_loader(cfg, records, range(8)))
    assert counts == [4] * 8 + [1] * 8
    assert any(first["split"] != second["split"] for first, second in whole)
    for ours, theirs in zip(build_train_loader(cfg, records, range(3, 8)), whole[3:], strict=True):
        torch.testing.assert_close(ours[1]["images"], theirs[1]["images"], rtol=0, atol=0)

    del records[0]["files"]["infrared"]  # so it is no companion for a pair
    assert len(list(build_train_loader(cfg, records[:2], range(4)))) == 4
