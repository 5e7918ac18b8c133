"""The cases, and their seeded weights, images and random draws. Both environments import this."""

import zlib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple
from unittest.mock import patch

import numpy as np
import torch
from torch import Tensor


class Case(NamedTuple):
    detector: str  # our name for it
    backbone: str  # "resnet50", or a Swin variant
    levels: int
    layers: int  # in the encoder, and in the decoder
    queries: int
    image_sizes: Sequence[tuple[int, int]]


CLASSES = 5
OBJECTS = (3, 0, 5)  # in each image of a batch
_SMALL = ((101, 118), (90, 134), (77, 99))
_LARGE = ((250, 318), (256, 281), (203, 300))

# Tests hold MMDetection's numbers for these.
SMALL_CASES = {
    "dino_swin": Case("DINO", "tiny", 5, 2, 40, _SMALL),
    "align_r50": Case("AlignDETR", "resnet50", 4, 3, 40, _SMALL),
    "ddq_r50": Case("DDQ", "resnet50", 4, 3, 150, _SMALL),
    "co_dino_swin": Case("CoDINO", "tiny", 5, 2, 40, _SMALL),
}
CASES = SMALL_CASES | {
    "dino_swin_s_full": Case("DINO", "small", 5, 6, 900, _LARGE),
    "align_r50_full": Case("AlignDETR", "resnet50", 4, 6, 900, _LARGE),
    "ddq_r50_full": Case("DDQ", "resnet50", 4, 6, 900, _LARGE),
    "co_dino_r50_full": Case("CoDINO", "resnet50", 5, 6, 900, _LARGE),
    "ddq_swin_l": Case("DDQ", "large", 4, 2, 150, _SMALL),
}


@contextmanager
def in_float64() -> Iterator[None]:
    """Make even code that asks for float32 compute in float64.

    In float32, rounding alone reorders some of 900 nearly tied proposals, and moves samples across
    the kinks of ReLU and of bilinear sampling, so that two right programs differ by percents.
    """
    torch.set_default_dtype(torch.float64)
    try:
        with (
            patch("torch.float32", torch.float64),
            patch("torch.float", torch.float64),
            patch("torch.Tensor.float", torch.Tensor.double),
        ):
            yield
    finally:
        torch.set_default_dtype(torch.float32)


def fixed_permutations() -> Any:
    """Make the samplers of Co-DINO's heads draw alike on both sides."""

    def permutation(count: int, **_: Any) -> Tensor:
        return torch.tensor(
            _stream(f"permutation of {count}").permutation(count), dtype=torch.int64
        )

    return patch("torch.randperm", permutation)


def _stream(name: str) -> np.random.RandomState:
    """NumPy promises that this generator never changes."""
    return np.random.RandomState(zlib.crc32(name.encode()))


def seeded_weights(shapes: Mapping[str, Sequence[int]]) -> dict[str, Tensor]:
    """Weights for MMDetection's names. None is zero, as a zero would hide what comes before it."""
    weights = {}
    for name, shape in shapes.items():
        x = _stream(name).uniform(-1, 1, shape) * 3**0.5
        if name.endswith("running_var") or (len(shape) <= 1 and name.endswith(("weight", "scale"))):
            x = 1 + 0.1 * x
        elif name.endswith("sampling_offsets.bias"):
            x = 1.5 * x
        elif len(shape) <= 1:
            x = 0.1 * x
        elif not any(
            word in name for word in ("embed.weight", "embedding", "level_embed", "table")
        ):
            x = x / np.prod(shape[1:]) ** 0.5
        if ("reg_branches" in name and shape[0] == 4) or "rpn_reg" in name:
            x = 0.3 * x
        if "cls_branches" in name and name.endswith("bias"):
            x = x - 2
        weights[name] = torch.tensor(np.array(x, dtype=np.float32))
    return weights


def seeded_batch(case: Case) -> list[tuple[Tensor, Tensor, Tensor]]:
    """Each image's RGB pixels, (x0, y0, x1, y1) boxes and classes."""
    rng, batch = _stream("batch"), []
    for (height, width), count in zip(case.image_sizes, OBJECTS, strict=True):
        image = torch.tensor(rng.randint(0, 256, (3, height, width)), dtype=torch.uint8)
        corner, size = rng.uniform(0, 0.55, (count, 2)), rng.uniform(0.1, 0.45, (count, 2))
        boxes = np.hstack([corner, corner + size]) * [width, height, width, height]
        classes = torch.tensor(rng.randint(0, CLASSES, count))
        batch.append((image, torch.tensor(boxes).float(), classes))
    return batch


def denoising_draws(copies: int, objects: int) -> Tensor:
    """Uniform numbers: whether to relabel, the new label, four signs and four distances."""
    return torch.tensor(_stream("denoising").rand(copies, objects, 10)).float()


def sample_of(tensor: Tensor, count: int = 48) -> list[float]:
    values = tensor.detach().flatten()
    return values[_stream("sample").randint(0, len(values), count).tolist()].tolist()


def describe_detections(images: Iterable[tuple[Tensor, Tensor, Tensor]]) -> list[Any]:
    """Rows of box, score and class for each image's (boxes as shares of it, scores, classes)."""
    return [torch.column_stack(found).tolist() for found in images]


def describe_gradient(weight: Tensor) -> list[float]:
    """The gradient's length, and its part along the weight. Reordering a weight changes neither."""
    assert weight.grad is not None
    return [weight.grad.norm().item(), (weight.grad * weight).sum().item()]
