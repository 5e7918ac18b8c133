"""The dense head's assignment and losses, against loops and sums worked by hand."""

import math

import pytest
import torch
from torchvision.ops import box_convert, box_iou

from helpers import REAL_TIME, sample, tiny_model
from scarf_detr import InputError
from scarf_detr.modeling import Padding, Targets
from scarf_detr.modeling.detectors.dense_head import DenseHead
from scarf_detr.modeling.losses import MatchabilityCriterion
from scarf_detr.modeling.losses.aligned import assign
from scarf_detr.modeling.transformer import Layout, Memory

LAYOUT = Layout([(8, 12), (4, 6)], Padding([(64, 96)] * 2, (64, 96)), "cpu")


def goals_by_loops(logits, boxes, targets):
    """{(object, token): the score that it should give}."""
    cells, chosen = LAYOUT.cells[0].tolist(), {}
    for index, (image, truth) in enumerate(zip(targets.places[0], targets.boxes, strict=True)):
        iou = box_iou(*(box_convert(x, "cxcywh", "xyxy") for x in (truth[None], boxes[image])))[0]
        x, y, width, height = truth.tolist()
        width, height = max(width, 1.01 / 12), max(height, 1.01 / 8)
        ranked = sorted(
            (float(logits[image, n, targets.classes[index]].sigmoid() ** 0.5 * iou[n] ** 6), n)
            for n, (cx, cy, _, _) in enumerate(cells)
            if abs(cx - x) < width / 2 and abs(cy - y) < height / 2
        )
        for alignment, token in ranked[-10:]:
            chosen.setdefault((int(image), token), []).append((float(iou[token]), index, alignment))
    kept = [(token, *max(rivals)) for (_, token), rivals in chosen.items()]
    goals = {}
    for token, _, index, alignment in kept:
        own = [row for row in kept if row[2] == index]
        if alignment:
            goals[index, token] = alignment / max(x[3] for x in own) * max(x[1] for x in own)
    return goals


@pytest.mark.parametrize("seed", range(8))
def test_assignment_equals_plain_loops(seed):
    torch.manual_seed(seed)
    counts = [seed, 3]
    truth = torch.cat([torch.rand(sum(counts), 2), torch.rand(sum(counts), 2) ** 2 * 0.8], dim=1)
    targets = Targets(truth, torch.randint(3, (sum(counts),)), counts)
    logits, boxes = torch.randn(2, 120, 3), LAYOUT.cells * torch.tensor([1, 1, 0, 0])
    boxes = boxes + torch.rand(2, 120, 4) * torch.tensor([0.05, 0.05, 0.5, 0.5])
    _, tokens, quality = assign(logits, boxes, LAYOUT.cells[0], targets)
    actual = {(t, int(tokens[t, k])): float(quality[t, k]) for t, k in quality.nonzero().tolist()}
    assert len(actual) > 3
    assert actual == pytest.approx(goals_by_loops(logits, boxes, targets), rel=1e-3)


def test_edges_are_counted_in_cells_from_the_tokens_centre():
    edges = torch.nn.functional.one_hot(torch.tensor([1, 2, 3, 6]), 16) * 99.0
    box = DenseHead(8, 1).boxes(edges, torch.tensor([0.5, 0.4, 0.1, 0.05]))
    assert box_convert(box, "cxcywh", "xyxy").tolist() == pytest.approx([0.4, 0.3, 0.8, 0.7])


def test_the_dense_head_learns_a_box_to_within_a_pixel():
    torch.manual_seed(0)
    head, memory = DenseHead(32, 2), Memory(torch.randn(2, 120, 32), LAYOUT)
    targets = Targets(torch.tensor([[0.4, 0.55, 0.37, 0.5]]), torch.tensor([1]), [0, 1])
    optimizer = torch.optim.Adam(head.parameters(), 0.02)
    for _ in range(150):
        optimizer.zero_grad()
        sum(head.losses(memory, targets).values()).backward()
        optimizer.step()
    scores = head.classifier(memory.tokens).sigmoid()
    image, token, label = torch.unravel_index(scores.argmax(), scores.shape)
    box = head.boxes(head.edge_logits(memory.tokens), LAYOUT.cells)[image, token]
    assert (image, label) == (1, 1)
    assert scores[0].max() < 0.1
    torch.testing.assert_close(box, targets.boxes[0], rtol=0, atol=1 / 96)


def test_the_matchability_loss_is_deims_equation():
    logits, match = torch.tensor([0.3, -1.0]).view(1, 1, 2, 1), (torch.tensor([0]),) * 4
    loss, _ = MatchabilityCriterion().classify(logits, match, torch.tensor([0.6]), None)
    (p, other), q = logits.sigmoid().flatten().tolist(), 0.6**1.5
    expected = [-q * math.log(p) - (1 - q) * math.log(1 - p), -(other**1.5) * math.log(1 - other)]
    assert loss.flatten().tolist() == pytest.approx(expected)


@pytest.mark.parametrize("detector", REAL_TIME)
def test_padding_moves_no_box_and_changes_no_loss(detector):
    model, small = tiny_model(detector), sample(0, (50, 70))
    model.pixel_mean.fill_(100)  # which is what padding stands for
    images = {
        k: torch.nn.functional.pad(x, (0, 26, 0, 14), value=100) for k, x in small["images"].items()
    }
    instances = type(small["instances"])((64, 96), **small["instances"].get_fields())
    padded, losses = {"images": images, "instances": instances}, []
    for item in (small, padded):
        torch.manual_seed(0)
        losses.append(model([item]))
    torch.testing.assert_close(*losses, rtol=1e-4, atol=1e-4)
    with torch.no_grad():
        ours, whole = (model.eval()([x])[0]["instances"].pred_boxes for x in (small, padded))
    whole.clip((50, 70))
    torch.testing.assert_close(ours.tensor, whole.tensor, rtol=0, atol=1e-3)


def test_the_dense_detector_refuses_an_encoder_that_needs_positions():
    with pytest.raises(InputError, match="ConvEncoder"):
        tiny_model("DenseDetector", "MODEL.TRANSFORMER.ENCODER", "DeformableEncoder")
