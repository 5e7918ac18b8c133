"""Shows where MADA looks, in each modality, to update one pixel."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from PIL import Image, ImageDraw
from torch import Tensor

from scarf_runtime.drawing import PANEL_WIDTH, panel, sheet
from scarf_runtime.errors import InputError

from ..data.mapper import pixels_of
from ..modeling import ScarfDETR, ScarfNeck

_LARGEST_RADIUS = 22  # of a sample with all of a head's weight
_COLOURS = {"yellow": "#ffd400", "blue": "#00e0ff"}  # by the modality that a sample updates


@torch.no_grad()
def samples_at(
    model: ScarfDETR, sample: Mapping[str, Any], x: float, y: float
) -> list[tuple[Tensor, Tensor]]:
    """For each scale's last block: the places and weights of the samples for the pixel (x, y).

    Places are (heads, updated, sampled, K, 2), and they and the pixel are in the frame's pixels.
    """
    neck: Any = getattr(model, "neck", None)
    groups = list(neck.groups) if isinstance(neck, ScarfNeck) else []
    layers: list[Any] = [
        list(blocks.children())[-1].attention for blocks in groups if list(blocks.children())
    ]
    if not layers:
        raise InputError("This model has no Scarf Blocks to show. Give a checkpoint that has.")
    if not (0 <= x < sample["width"] and 0 <= y < sample["height"]):
        raise InputError(
            f"The pixel ({x}, {y}) is outside the {sample['width']}x{sample['height']} image."
        )
    calls: list[Any] = []
    hooks = [layer.register_forward_pre_hook(lambda *call: calls.append(call)) for layer in layers]
    try:
        model([{**sample, "all_modes": False}])
    finally:
        for hook in hooks:
            hook.remove()

    frame = torch.tensor([sample["width"], sample["height"]])
    resized = torch.tensor(next(iter(sample["images"].values())).shape[:0:-1])
    found = []
    for layer, (tokens, slot) in calls:
        size = torch.tensor(tokens.shape[3:1:-1])
        cell = 2 ** (resized.max() / size.max()).log2().round() * frame / resized
        column, row = torch.minimum((torch.tensor([x, y]) / cell).long(), size - 1).tolist()
        samples = layer.offsets_and_logits(tokens, slot)
        offsets, logits = (t[0, row, column].cpu() for t in samples)
        weights = logits.flatten(2 if slot is None else 1).softmax(-1).view_as(logits)
        found.append(((torch.tensor([column, row]) + 0.5 + offsets) * cell, weights))
    return found


def draw_sampling(model: Any, sample: Mapping[str, Any], x: float, y: float) -> np.ndarray:
    """A row for each scale, zoomed to its samples. A disc's area is its weight."""
    images, grid = sample["images"], []
    for scale, (places, weights) in enumerate(samples_at(model, sample, x, y)):
        reach = 1.15 * float((places - torch.tensor([x, y])).abs().max())
        zoom, corner = PANEL_WIDTH / (2 * reach), torch.tensor([x - reach, y - reach])
        row = []
        for source, image in enumerate(images.values()):
            whole = panel(
                pixels_of(image), (sample["height"], sample["width"]), width=sample["width"]
            )
            window = (x - reach, y - reach, x + reach, y + reach)
            crop = Image.fromarray(whole).transform(
                (PANEL_WIDTH,) * 2, Image.Transform.EXTENT, window, Image.Resampling.BILINEAR
            )
            caption = "" if source else f"scale {scale + 1}, {2 * reach:.0f} px across"
            draw, middle = ImageDraw.Draw(crop, "RGBA"), PANEL_WIDTH / 2
            own = slice(None) if len(images) == 1 else slice(source, source + 1)
            for updated in range(places.shape[1]):
                colour = list(_COLOURS.values())[updated % len(images)]
                points = ((places[:, updated, own].reshape(-1, 2) - corner) * zoom).tolist()
                for point, weight in zip(
                    points, weights[:, updated, own].flatten().tolist(), strict=True
                ):
                    draw.circle(point, _LARGEST_RADIUS * weight**0.5, f"{colour}70", colour)
            draw.line([middle - 8, middle, middle + 8, middle], "red", 2)
            draw.line([middle, middle - 8, middle, middle + 8], "red", 2)
            row.append(panel(np.asarray(crop), crop.size, caption=caption))
        grid.append(row)
    return sheet(
        [
            f"{camera} ({key} discs update it)"
            for camera, key in zip(images, _COLOURS, strict=False)
        ],
        grid,
    )
