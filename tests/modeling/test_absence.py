"""Views that cover a part of the picture, and regions that training ignores."""

import pytest
import torch
from torch.testing import assert_close

from helpers import DETECTORS, assert_ignores, assert_same_detections, sample, tiny_model
from scarf_detr.modeling import Padding, Targets
from scarf_detr.modeling.partial_views import seen_alone

SIZE = (64, 256)


def left_half():
    return torch.ones(8, 8) * (torch.arange(8) < 4)


@pytest.mark.parametrize("blind", ["visible", "infrared"])
@torch.no_grad()
def test_where_one_camera_is_blind_both_slots_hold_the_others_maps(blind, monkeypatch):
    model, seen = tiny_model().eval(), []
    model.neck.register_forward_pre_hook(lambda _, maps: seen.append(maps))
    # Beside a larger image, so that it is padded.
    model([sample(0, SIZE), sample(1, (96, 400))])
    model([sample(0, SIZE, coverage={blind: left_half()}), sample(1, (96, 400))])
    (whole, partial), slot = seen, int(blind == "infrared")
    for own, other, filled in zip(whole[slot], whole[1 - slot], partial[slot], strict=True):
        column = own.shape[-1] / 400
        near, far = slice(int(80 * column)), slice(round(150 * column), None)
        assert_close(filled[0, ..., near], own[0, ..., near], atol=1e-4, rtol=1e-4)
        assert_close(filled[0, ..., far], other[0, ..., far], atol=1e-4, rtol=1e-4)
        assert_close(filled[1], own[1])
    assert_close(partial[1 - slot], whole[1 - slot])


@torch.no_grad()
def test_a_whole_view_and_a_lone_camera_are_as_they_were():
    model = tiny_model().eval()
    plain, whole, half = (
        model([sample(all_modes=True, coverage=coverage)])[0]["modes"]
        for coverage in ({}, {"infrared": torch.ones(5, 7)}, {"infrared": left_half()})
    )
    assert_same_detections(whole["both"], plain["both"])
    assert_same_detections(half["infrared"], plain["infrared"])
    assert not torch.allclose(half["both"].scores, plain["both"].scores)


def test_a_lone_camera_is_not_taught_what_it_cannot_see(monkeypatch):
    pair = sample(0, SIZE, split=True, coverage={"infrared": left_half()})
    pair["instances"].gt_boxes.tensor[:] = torch.tensor([[90, 8, 140, 40], [120, 8, 180, 40]])
    objects, ignored = seen_alone(pair["instances"], torch.empty(0, 4), left_half())
    assert objects.gt_boxes.tensor.tolist() == [[90, 8, 140, 40]]
    assert ignored.tolist() == [[120, 8, 180, 40]]
    model = tiny_model().train()
    monkeypatch.setattr(model.detector, "losses", lambda *arguments: arguments[-1])
    assert model([pair]).counts == [1, 2]  # infrared alone, then visible alone


def test_a_box_is_excused_by_the_share_of_itself_that_lies_in_a_region():
    images = [sample(0, (100, 200), objects=0)["instances"]] * 2
    regions = [torch.tensor([[0.0, 0, 100, 50]]), torch.empty(0, 4)]
    targets = Targets.from_instances(images, "cpu", regions)
    boxes = torch.tensor([[0.1, 0.1, 0.01, 0.01], [0.48, 0.2, 0.2, 0.2], [0.52, 0.2, 0.2, 0.2]])
    assert targets.excuses(boxes.expand(2, 3, 4)).tolist() == [[True, True, False], [False] * 3]
    padded = targets.in_padded(Padding([(100, 200)] * 2, (100, 400)))
    assert padded.excuses(boxes, 0).tolist() == [True, False, False]


@pytest.mark.parametrize("detector", DETECTORS)
def test_no_detector_learns_anything_in_an_ignore_region_but_its_objects(detector):
    assert_ignores(tiny_model(detector).train())
