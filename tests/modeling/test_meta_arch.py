import pytest
import scipy.optimize
import torch

from helpers import DETECTORS, assert_same_detections, sample, tiny_model
from scarf_detr import InputError
from scarf_detr.modeling import optimise_for_cpu

BOTH, VISIBLE, INFRARED = ("visible", "infrared"), ("visible",), ("infrared",)


def count_backbone_images(model):
    counts = []
    model.backbone.register_forward_pre_hook(lambda _, inputs: counts.append(len(inputs[0])))
    return counts


@pytest.mark.parametrize("detector", DETECTORS)
@torch.no_grad()
def test_any_mix_gives_each_sample_what_it_gets_alone_at_that_padding(detector):
    model = tiny_model(detector).eval()
    kinds = [
        ((64, 80), BOTH),
        ((50, 96), INFRARED),
        ((72, 70), VISIBLE),
        ((60, 60), BOTH),
        ((72, 96), INFRARED),
    ]
    batch = [sample(seed, *kind, height=200, width=300) for seed, kind in enumerate(kinds)]
    for item, together in zip(batch, model(batch), strict=True):
        # An image of the batch's size forces its padding.
        encoded = {n: model.encode([x, torch.zeros(3, 72, 96)]) for n, x in item["images"].items()}
        maps = [[x[:1] for x in encoded[name][0]] if name in encoded else None for name in BOTH]
        padding = next(iter(encoded.values()))[1]
        padding = padding._replace(image_sizes=padding.image_sizes[:1])
        (alone,) = model.detect(model.fuse(*maps), padding, [(200, 300)])
        assert_same_detections(together["instances"], alone)


@torch.no_grad()
def test_all_modes_come_from_one_backbone_pass_an_image():
    model = tiny_model().eval()
    counts = count_backbone_images(model)
    pair, single = model([sample(0, all_modes=True), sample(1, cameras=INFRARED, all_modes=True)])
    assert counts == [3]
    assert list(single["modes"]) == ["both", "infrared"]
    for mode, cameras in [("both", BOTH), ("visible", VISIBLE), ("infrared", INFRARED)]:
        assert_same_detections(
            pair["modes"][mode], model([sample(0, cameras=cameras)])[0]["instances"]
        )
    assert not torch.allclose(pair["modes"]["both"].scores, pair["modes"]["visible"].scores)
    plain = model([{"image": sample(0)["images"]["visible"]}])[0]["instances"]
    assert_same_detections(plain, pair["modes"]["visible"])


def test_a_split_pair_is_two_samples_with_the_same_labels():
    model, losses = tiny_model(), []
    for batch in [
        [sample(0, split=True)],
        [sample(0, cameras=INFRARED), sample(0, cameras=VISIBLE)],
        [sample(0)],
    ]:
        torch.manual_seed(0)
        losses.append(torch.stack(list(model(batch).values())))
    torch.testing.assert_close(losses[0], losses[1])
    assert not torch.allclose(losses[0], losses[2])


def one_pixel_boxes():
    item = sample(0)
    item["instances"].gt_boxes.tensor = torch.tensor([[0.0, 0, 1, 1], [79, 63, 80, 64]])
    return [item]


AWKWARD = {
    "no objects": lambda: [sample(0, objects=0), sample(1, objects=0, split=True)],
    "one camera": lambda: [sample(0, cameras=INFRARED)],
    "fewer tokens than queries": lambda: [sample(0, (120, 160))],
    "1,000 objects": lambda: [sample(0, objects=1000), sample(1, objects=0)],
    "one-pixel boxes": one_pixel_boxes,
}


@pytest.mark.parametrize("kind", AWKWARD)
@pytest.mark.parametrize("detector", DETECTORS)
def test_awkward_batches_reach_every_weight(detector, kind):
    queries = 900 if kind.startswith("fewer") else 12
    model = tiny_model(
        detector, "MODEL.DETECTOR.NUM_QUERIES", queries, "MODEL.DETECTOR.LEARNED_QUERIES", True
    )
    total = sum(model(AWKWARD[kind]()).values())
    total.backward()
    assert total.isfinite()
    assert [
        n for n, w in model.named_parameters() if w.grad is None or not w.grad.isfinite().all()
    ] == []
    with torch.no_grad():
        assert model.eval()(AWKWARD[kind]())[0]["instances"].scores.isfinite().all()


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
@pytest.mark.parametrize("detector", DETECTORS)
def test_mixed_precision_reaches_every_weight_from_float32_losses(detector, dtype, monkeypatch):

    costs, solve = [], scipy.optimize.linear_sum_assignment
    monkeypatch.setattr(
        scipy.optimize, "linear_sum_assignment", lambda cost: costs.append(cost) or solve(cost)
    )
    model = tiny_model(detector)
    with torch.autocast("cpu", dtype):
        losses = model([sample(0), sample(1, (50, 70), split=True)])
    assert {loss.dtype for loss in losses.values()} == {torch.float32}
    matched = set() if detector == "DenseDetector" else {"float32"}
    assert {cost.dtype.name for cost in costs} == matched
    total = sum(losses.values())
    assert total.isfinite()
    total.backward()
    assert [name for name, weight in model.named_parameters() if weight.grad is None] == []


@pytest.mark.parametrize("detector", DETECTORS)
def test_a_nan_becomes_the_loss_and_not_a_crash(detector):
    item = sample(0)
    item["images"]["visible"] = item["images"]["visible"] * torch.nan
    assert sum(tiny_model(detector)([item]).values()).isnan()


@pytest.mark.parametrize("detector", DETECTORS)
def test_a_baseline_reads_only_its_own_modality(detector):
    model = tiny_model(
        detector, "MODEL.NECK.NAME", "PlainNeck", "INPUT.SINGLE_MODALITY", "infrared"
    )
    assert sum(model([sample(0, cameras=INFRARED)]).values()).isfinite()
    with torch.no_grad():
        pair, alone = model.eval()([sample(0), sample(0, cameras=INFRARED)])
    assert_same_detections(pair["instances"], alone["instances"])


@pytest.mark.parametrize(
    ("images", "message"),
    [
        ({}, "one or both"),
        ({"thermal": torch.zeros(3, 32, 32)}, "thermal"),
        ({"visible": torch.zeros(3, 32, 32), "infrared": torch.zeros(3, 32, 40)}, "one pixel grid"),
        ({"infrared": torch.zeros(32, 32, 3)}, "3, height, width"),
    ],
)
def test_bad_samples_are_named(images, message):
    with pytest.raises(InputError, match=message):
        tiny_model().eval()([{"images": images}])


@torch.no_grad()
def test_tiles_change_no_detection(monkeypatch):
    model, batch = tiny_model().eval(), [sample(0), sample(1)]
    whole = model(batch)[1]["instances"]
    monkeypatch.setattr("scarf_detr.modeling.cpu._TILE", 1)
    monkeypatch.setattr("scarf_detr.modeling.cpu._FEWEST_ROWS", 23)
    optimise_for_cpu(model)
    assert_same_detections(whole, model(batch)[1]["instances"])
