"""The Scarf Neck against Sec. 3.1 and 3.2 of the paper, transcribed one token at a time."""

from itertools import product

import pytest
import torch
import torch.nn.functional as F
from torch.testing import assert_close
from torch.utils.flop_counter import FlopCounterMode

from helpers import randomise
from scarf_detr.modeling import ScarfNeck


def read(x, point):
    """x(p) of an (H, W, C) map: every pixel, weighed by its nearness to p = (x, y)."""
    across = (1 - (point[0] - torch.arange(x.shape[1])).abs()).clamp(min=0)
    down = (1 - (point[1] - torch.arange(x.shape[0])).abs()).clamp(min=0)
    return torch.einsum("h,w,hwc->c", down, across, x)


def paper_mada(layer, maps, slot):
    """Eq. 1 and 2 for two (H, W, C) maps, and Eq. 3 for one."""
    heads, k = layer.heads, layer.points
    height, width, channels = maps[0].shape
    projected = [layer.value(x).view(height, width, heads, -1) for x in maps]  # W'_m x
    w_m = layer.output.weight.view(channels, heads, -1)
    results = [torch.zeros_like(x) for x in maps]
    for row, column in product(range(height), range(width)):
        z = torch.cat([maps[0][row, column], maps[-1][row, column]])
        offsets, logits = layer.offsets(z).view(heads, 4 * k, 2), layer.logits(z).view(heads, 4 * k)
        halves = [range(2 * k), range(2 * k, 4 * k)]
        if len(maps) == 1:
            halves = [range(4 * k)] if layer.double_sampling else [halves[slot]]
        for result, points in zip(results, halves, strict=True):
            total = layer.output.bias
            for m in range(heads):
                weights = logits[m, list(points)].softmax(0)
                for a, point in zip(weights, points, strict=True):
                    source = projected[point // k % len(maps)][:, :, m]
                    total = total + w_m[:, m] @ (
                        a * read(source, torch.tensor([column, row]) + offsets[m, point])
                    )
            result[row, column] = total
    return results


def paper_neck(neck, modalities, slot):
    outputs = []
    for scale, (blocks, merge) in enumerate(zip(neck.groups, neck.merges, strict=True)):
        merged = []
        for image in range(len(modalities[0][scale])):
            maps = [maps[scale][image].permute(1, 2, 0) for maps in modalities]
            for block in blocks:
                updates = paper_mada(block.attention, [block.norm1(x) for x in maps], slot)
                maps = [x + update for x, update in zip(maps, updates, strict=True)]
                first, second = block.ffn.layers
                maps = [x + second(F.gelu(first(block.norm2(x)))) for x in maps]
            merged.append(
                torch.cat([maps[0], maps[-1]], dim=-1).permute(2, 0, 1)
            )  # a lone map is copied
        outputs.append(merge.norm(merge.conv(x := torch.stack(merged))))
    for extra in neck.extras:
        outputs.append(x := extra.norm(extra.conv(x)))
    return outputs


@pytest.mark.parametrize("double_sampling", [True, False])
@pytest.mark.parametrize("present", [(0, 1), (0,), (1,)])
def test_outputs_and_gradients_match_the_paper(present, double_sampling):
    torch.manual_seed(0)
    options = {
        "channels": 128,
        "levels": 4,
        "bias": True,
        "points": 2,
        "double_sampling": double_sampling,
    }
    neck = randomise(ScarfNeck(in_channels=[6, 8], heads=[3, 2], **options), 0.3).double()
    slots = [[torch.randn(2, 6, 3, 4).double(), torch.randn(2, 8, 2, 3).double()] for _ in range(2)]
    modalities = [[x.requires_grad_() for x in slots[slot]] for slot in present]

    ours = neck(*(slots[slot] if slot in present else None for slot in range(2)))
    theirs = paper_neck(neck, modalities, present[0])
    assert_close(ours, theirs)
    leaves = [*neck.parameters(), *(x for maps in modalities for x in maps)]
    upstream = [torch.randn_like(x) for x in ours]
    gradients = torch.autograd.grad(ours, leaves, upstream)
    assert_close(gradients, torch.autograd.grad(theirs, leaves, upstream))
    assert all(gradient.any() for gradient in gradients)


def test_a_missing_modality_costs_no_products_of_its_own():
    neck, maps = ScarfNeck(in_channels=[32], heads=[1], levels=2), [torch.randn(1, 32, 8, 8)]
    counts = []
    for second in (maps, None):
        with FlopCounterMode(display=False) as counter:
            neck(maps, second)
        counts.append(counter.get_total_flops())
    value_output_and_ffn = 2 * 64 * (2 + 2 * 4) * 32**2
    assert counts[0] - counts[1] == 2 * value_output_and_ffn  # in each of two blocks
