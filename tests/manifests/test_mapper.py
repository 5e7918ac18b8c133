from collections import Counter

import cv2
import detectron2.data.transforms as T
import numpy as np
import pytest
import torch

from helpers import tiny_config
from scarf_detr.data import PairedDatasetMapper
from scarf_detr.data.augmentation import resize
from scarf_detr.data.sampler import StepSampler

from .builders import data_set, records_of, write_image


@pytest.fixture
def record(tmp_path):
    """One object, which is bright in the visible image and dark in the infrared one."""
    manifest = data_set(tmp_path, objects={"a": [("car", 8, 6, 24, 14)]})
    mask = np.zeros((32, 64), "u1")
    mask[6:20, 8:32] = 255
    write_image(tmp_path / "visible/a.png", pixels=np.dstack([mask * 0, mask * 0, mask]))
    write_image(tmp_path / "infrared/a.png", pixels=255 - mask)
    return records_of(manifest)[0]


@pytest.mark.parametrize("augmentation", ["detr", "jitter", "resize"])
def test_both_images_and_the_boxes_get_one_transform(augmentation, record):
    settings = [
        "INPUT.AUGMENTATION",
        augmentation,
        "INPUT.JITTER.SIZE",
        (64, 96),
        "INPUT.JITTER.SCALES",
        (1.0, 2.5),
    ]
    mapper, places = PairedDatasetMapper(tiny_config(*settings), True), set()
    for seed in range(20):
        np.random.seed(seed)
        item = mapper(record)
        red, infrared = item["images"]["visible"][0].int(), item["images"]["infrared"].int()
        assert infrared.shape == (3, *item["instances"].image_size)
        assert (red + infrared - 255).abs().max() <= 1
        x, y, width, height = cv2.boundingRect((red > 127).byte().numpy())
        if min(width, height) > 2:
            expected = torch.tensor([[x, y, x + width, y + height]]).float()
            torch.testing.assert_close(
                item["instances"].gt_boxes.tensor, expected, rtol=0, atol=1.01
            )
        places.add((x, y))
    assert len(places) > 1
    assert record["annotations"][0]["bbox"] == [8, 6, 24, 14]


@pytest.mark.parametrize(
    ("mode", "ratio", "expected"),
    [
        ("pseudo", 0.6, {"split": 0.6, "visible infrared": 0.4}),
        ("pseudo", 1, {"split": 1}),
        ("vanilla", 0.4, {"visible": 0.2, "infrared": 0.2, "visible infrared": 0.6}),
        ("vanilla", 0, {"visible infrared": 1}),
        ("none", 0.6, {"visible infrared": 1}),
    ],
)
def test_dropout_in_a_stock_loader(mode, ratio, expected, record):
    mapper = PairedDatasetMapper(
        tiny_config("INPUT.MODALITY_DROPOUT.MODE", mode, "INPUT.MODALITY_DROPOUT.RATIO", ratio)
    )
    np.random.seed(0)
    kinds = Counter(
        "split" if x["split"] else " ".join(x["images"]) for x in map(mapper, [record] * 300)
    )
    assert {kind: count / 300 for kind, count in kinds.items()} == pytest.approx(expected, abs=0.07)


def test_crowds_are_not_trained_on_and_a_lone_image_is_never_dropped(record):
    record["annotations"][0]["iscrowd"] = 1
    del record["files"]["visible"]
    item = PairedDatasetMapper(tiny_config("INPUT.MODALITY_DROPOUT.MODE", "vanilla"))(
        record | {"dropout": True}
    )
    assert (list(item["images"]), len(item["instances"])) == (["infrared"], 0)


@pytest.mark.parametrize("size", [(17, 40), (90, 101)])
def test_resizing_agrees_with_detectron2s(size):
    image = np.random.default_rng(0).integers(0, 256, (48, 64, 3), dtype="u1")
    expected = T.ResizeTransform(48, 64, *size).apply_image(image)
    assert np.abs(resize(image, *size) - expected.astype(int)).max() <= 2


def test_steps_depend_on_the_seed_and_the_step_alone():
    def batches(steps=range(500), seed=1, **ranks):
        return list(
            StepSampler(size=10, batch_size=4, steps=steps, seed=seed, dropout_ratio=0.6, **ranks)
        )

    whole = batches()
    assert batches(range(123, 500)) == whole[123:]
    assert batches(seed=2) != whole
    halves = zip(batches(rank=0, world_size=2), batches(rank=1, world_size=2), strict=True)
    assert [first + second for first, second in halves] == whole
    draws = [draw for batch in whole for draw in batch]
    epochs = [
        tuple(draw.record for draw in draws[start : start + 10]) for start in range(0, 2000, 10)
    ]
    assert {tuple(sorted(epoch)) for epoch in epochs} == {tuple(range(10))}
    assert len(set(epochs)) == len(epochs)
    assert all(len({draw.dropout for draw in batch}) == 1 for batch in whole)
    assert np.mean([batch[0].dropout for batch in whole]) == pytest.approx(0.6, abs=0.06)
