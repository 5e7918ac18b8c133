"""All that we rely on within each family of hosts. Paths start at a host's ``model``."""

from typing import Any

import torch
from torch import Tensor, nn

from scarf_runtime.errors import InputError

from .library import part_of


class Detr:
    preset = "hub/scarf_detr_r50.yaml"
    backbone = "backbone"  # the module whose place the neck's maps take
    body = "backbone.model"  # what is shared by the cameras
    projection = "input_projection"  # to the hidden width, unless the body ends in that
    softmax = True  # over the classes and a last "no object", instead of sigmoids
    ignores_padding = False  # its boxes then span the padding too
    layers_first = True  # its loss takes (layers, batch, ...), and not (batch, layers, ...)
    normalises_pixels = True  # by ImageNet's statistics, unless its image processor says otherwise
    size_divisibility = 0
    keeps_denoising_until = ""  # the release that took those queries out of the last layer's loss
    renames: tuple[tuple[str, str], ...] = ()  # of its weights, from the oldest names to the newest

    def __init__(self, config: Any):
        self.config = config

    def widths(self, projections: nn.ModuleList) -> list[int]:
        """Of each of the maps that the neck gets."""
        return [next(projections.parameters()).shape[0]] * len(projections)

    def features(self, body: nn.Module, pixels: Tensor) -> list[Tensor]:
        features = body(pixels)
        return list(getattr(features, "feature_maps", features))

    def as_backbones(self, maps: list[Tensor], masks: list[Tensor]) -> Any:
        """The neck's maps, in the form in which the host's own backbone returns its."""
        return list(zip(maps, masks, strict=True))


class DeformableDetr(Detr):
    projection, softmax = "input_proj", False


class RTDetr(Detr):
    preset, projection = "hub/scarf_rtdetr_v2_r18.yaml", "encoder_input_proj"
    softmax, ignores_padding, layers_first = False, True, False
    normalises_pixels, size_divisibility, keeps_denoising_until = False, 32, "5.18"


class DFine(RTDetr):
    preset = "hub/scarf_dfine_n.yaml"


class Deimv2(RTDetr):
    preset, projection, keeps_denoising_until = "hub/scarf_deimv2_n.yaml", "", ""
    backbone = body = "conv_encoder"

    def __init__(self, config: Any):
        super().__init__(config)
        self.normalises_pixels = part_of(config, "backbone_config.model_type") == "dinov3_vit"

    def widths(self, projections: nn.ModuleList) -> list[int]:
        inputs = list(part_of(self.config, "encoder_in_channels"))
        if part_of(self.config, "encoder_type") == "lite":  # which projects for itself
            return inputs
        return [part_of(self.config, "encoder_hidden_dim")] * len(inputs)

    def as_backbones(self, maps: list[Tensor], masks: list[Tensor]) -> Any:
        return maps


class LwDetr(Detr):
    preset, body, projection, softmax = "hub/scarf_lw_detr_t.yaml", "backbone", "", False
    windows = "num_windows_side"  # its ViT's setting for the windows along each side

    def __init__(self, config: Any):
        super().__init__(config)
        vit = config.backbone_config
        self.size_divisibility = part_of(vit, "patch_size") * part_of(vit, self.windows)

    def widths(self, projections: nn.ModuleList) -> list[int]:
        return [part_of(self.config, "d_model")] * part_of(self.config, "num_feature_levels")

    def features(self, body: nn.Module, pixels: Tensor) -> list[Tensor]:
        return [x for x, _ in body(pixels, _unused_mask(pixels))]


class RfDetr(LwDetr):
    preset, windows = "hub/scarf_rf_detr_n.yaml", "num_windows"
    renames = (
        (r"attention\.attention\.([qkv])(uery|ey|alue)\.", r"attention.\1_proj."),
        (r"attention\.output\.dense\.", "attention.o_proj."),
    )

    def features(self, body: nn.Module, pixels: Tensor) -> list[Tensor]:
        height, width = pixels.shape[2:]
        if height != width:  # the library cuts its windows with the two sides swapped
            raise InputError(
                f"RF-DETR takes only square images, and not {width}x{height}. Set "
                "INPUT.FIXED_SIZE, or --size, to a square."
            )
        return [body(pixels, _unused_mask(pixels))[0]]

    def as_backbones(self, maps: list[Tensor], masks: list[Tensor]) -> Any:
        return maps[0], masks[0]


def _unused_mask(pixels: Tensor) -> Tensor:
    """A backbone only resizes its mask, for the detector, which gets ours."""
    return torch.ones(1, 1, 1, device=pixels.device)


Family = Detr
FAMILIES: dict[str, type[Family]] = {
    "detr": Detr,
    "deformable_detr": DeformableDetr,
    "rt_detr": RTDetr,
    "rt_detr_v2": RTDetr,
    "d_fine": DFine,
    "deimv2": Deimv2,
    "lw_detr": LwDetr,
    "rf_detr": RfDetr,
}


def family_of(config: Any) -> Family:
    return FAMILIES[config.model_type](config)
