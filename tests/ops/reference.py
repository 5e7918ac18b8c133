"""Seeded cases for the operators, and a reference that shares no method with the kernels.

This folder needs torch alone, so that it runs on a bare GPU machine too.
"""

import random
from dataclasses import dataclass, replace
from itertools import accumulate

import torch
import torch.nn.functional as F

from scarf_detr import ops

FORMS = ("locations", "points", "boxes", "paired", "single", "half")
TOLERANCE = {torch.float64: 1e-10, torch.float32: 3e-5, torch.float16: 2e-3, torch.bfloat16: 2e-2}


@dataclass
class Case:
    form: str
    shapes: list
    value: torch.Tensor
    offsets: torch.Tensor
    scores: torch.Tensor
    references: torch.Tensor | None = None
    ratios: torch.Tensor | None = None

    @property
    def inputs(self):
        return self.value, self.offsets, self.scores

    @property
    def starts(self):
        return [0, *accumulate(h * w for h, w in self.shapes)][:-1]

    def with_inputs(self, value, offsets, scores):
        return replace(self, value=value, offsets=offsets, scores=scores)

    def to(self, device, dtype=torch.float32, point_dtype=None):
        types = (dtype, point_dtype or dtype, point_dtype or dtype)
        moved = self.with_inputs(
            *(x.to(device, t) for x, t in zip(self.inputs, types, strict=True))
        )
        if self.references is not None:
            moved.references, moved.ratios = self.references.to(device), self.ratios.to(device)
        return moved

    def __str__(self):
        return f"{self.form} {self.shapes} {tuple(self.value.shape)} {tuple(self.scores.shape)}"


def draw_case(seed, form=None, **fixed):
    """Random sizes, with 1x1 maps and odd widths, and many samples outside the map."""
    rng, generator = random.Random(seed), torch.Generator().manual_seed(seed)
    form = form or FORMS[seed % len(FORMS)]
    b, m = fixed.get("batch", rng.randint(1, 2)), fixed.get("heads", rng.randint(1, 3))
    d = fixed.get("channels", rng.choice([1, 3, 8, 16, 20, 24, 32, 32, 32, 37, 48, 64, 136]))
    k, q = fixed.get("points", rng.randint(1, 5)), fixed.get("queries", rng.choice([1, 2, 9, 21]))
    sides = fixed.get("sides", [1, 2, 3, 5, 8])
    shapes = [(rng.choice(sides), rng.choice(sides)) for _ in range(rng.randint(1, 5))]

    def normal(*shape):
        return torch.randn(shape, generator=generator)

    def uniform(*shape):
        return torch.rand(shape, generator=generator)

    if form in ("paired", "single", "half"):
        maps, points = 2 if form == "paired" else 1, (b, *shapes[0], m, 1 + (form != "half"), 2, k)
        value = normal(b, maps, *shapes[0], m, d)
        return Case(form, shapes[:1] * maps, value, 2 * normal(*points, 2), 2 * normal(*points))
    value, points = normal(b, sum(h * w for h, w in shapes), m, d), (b, q, m, len(shapes), k)
    if form == "locations":
        return Case(form, shapes, value, uniform(*points, 2) * 1.6 - 0.3, normal(*points))
    references, ratios = uniform(b, q, 2 if form == "points" else 4), uniform(b, len(shapes), 2)
    return Case(
        form,
        shapes,
        value,
        2 * normal(*points, 2),
        2 * normal(*points),
        references,
        ratios / 2 + 0.5,
    )


def run(case):
    """The case through the public operator."""
    if case.form == "locations":
        shapes, starts = (
            torch.tensor(x, device=case.value.device) for x in (case.shapes, case.starts)
        )
        return ops.ms_deform_attn(case.value, shapes, starts, case.offsets, case.scores)
    if case.references is None:
        return ops.mada(*case.inputs)
    value, offsets, logits = case.inputs
    return ops.fused_deform_attn(value, case.shapes, case.references, case.ratios, offsets, logits)


def _tent(x, size):
    """Each pixel's weight at coordinate x. On a grid line, its slope is that of the cell after."""
    distance = x[..., None] - torch.arange(size)
    rising, falling = (distance >= -1) & (distance < 0), (distance >= 0) & (distance < 1)
    return (1 + distance) * rising + (1 - distance) * falling


def _weigh_every_pixel(image, pixels, weights):
    """image (B, H, W, M, D), pixels (B, Q, M, K, 2) and weights (B, Q, M, K) to (B, Q, M * D)."""
    pixels = pixels.clamp(-9, 1e6)
    rows, columns = _tent(pixels[..., 1], image.shape[1]), _tent(pixels[..., 0], image.shape[2])
    return torch.einsum("bqmk,bqmky,bqmkx,byxmd->bqmd", weights, rows, columns, image).flatten(2)


def _mada(value, offsets, logits):
    _, maps, height, width = value.shape[:4]
    here = torch.tensor([(x, y) for y in range(height) for x in range(width)])
    pixels = offsets.flatten(1, 2) + here[:, None, None, None, None]
    strength, updates = logits.flatten(1, 2).exp(), []
    for updated in range(maps):
        sets = [updated] if maps == 2 else list(range(logits.shape[4]))
        weights = strength / strength[:, :, :, sets].sum((3, 4, 5), keepdim=True)
        terms = (
            _weigh_every_pixel(value[:, s % maps], pixels[:, :, :, u, s], weights[:, :, :, u, s])
            for u in sets
            for s in range(2)
        )
        updates.append(sum(terms).unflatten(1, (height, width)))
    return torch.stack(updates, 1)


def dense(case):
    """The case's output from a weight on every pixel: no floor, no gather and no grid_sample."""
    if case.value.dim() == 6:
        return _mada(*case.inputs)
    weights, total = case.scores, 0
    if case.form != "locations":
        weights = weights.exp() / weights.exp().sum((3, 4), keepdim=True)
    for level, ((height, width), start) in enumerate(zip(case.shapes, case.starts, strict=True)):
        size, offsets = torch.tensor([width, height]), case.offsets[:, :, :, level]
        if case.form == "locations":
            pixels = offsets * size
        else:
            scale = case.ratios[:, level, None, None, None].double() * size
            box = case.references[:, :, None, None].double()
            if case.form == "boxes":
                offsets = offsets * box[..., 2:] * scale / (2 * offsets.shape[3])
            pixels = box[..., :2] * scale + offsets
        image = case.value[:, start : start + height * width].unflatten(1, (height, width))
        total = total + _weigh_every_pixel(image, pixels - 0.5, weights[:, :, :, level])
    return total


def upstream_like(output):
    """An output's gradient, in numbers that every dtype holds exactly."""
    generator = torch.Generator().manual_seed(1)
    return (torch.randint(-16, 17, output.shape, generator=generator) / 8).to(output)


def with_gradients(function, case):
    leaves = [x.detach().requires_grad_() for x in case.inputs]
    output = function(case.with_inputs(*leaves))
    return [output.detach(), *torch.autograd.grad(output, leaves, upstream_like(output))]


def expected_of(case):
    return with_gradients(dense, case.to("cpu", torch.float64))


def assert_agree(actual, case, expected=None):
    """Compare the output and the three gradients, each to within its largest element's rounding."""
    names = ("output", "value's gradient", "offsets' gradient", "scores' gradient")
    for name, ours, theirs in zip(names, actual, expected or expected_of(case), strict=False):
        limit = TOLERANCE[case.value.dtype] * max(1, theirs.abs().max().item())
        assert ours.shape == theirs.shape, f"{case}: {name} has shape {ours.shape}"
        error = (ours.cpu().double() - theirs).abs().max().item()
        assert error <= limit, f"{case}: {name} is off by {error}, above {limit}"


def draw_mlp(rows, channels, units, shift=0):
    """The upstream gradient, and the five arguments."""
    generator = torch.Generator().manual_seed(rows + units)
    shapes = [(rows, channels)] * 2 + [(units, channels), (units,), (channels, units), (channels,)]
    case = [torch.randint(-2, 3, shape, generator=generator).float() for shape in shapes]
    case[3] += shift
    return case


def by_autograd(grad, *arguments):
    arguments = [x.clone().requires_grad_() for x in arguments]
    output = F.linear(F.linear(*arguments[:3]).relu(), *arguments[3:])
    return [output.detach(), *torch.autograd.grad(output, arguments, grad)]
