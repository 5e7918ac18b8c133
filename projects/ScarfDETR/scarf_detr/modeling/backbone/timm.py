"""Any of timm's models as a backbone, with the pixel statistics that it was trained with."""

import logging
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from typing import Any

import torch
import torch.nn.functional as F
from detectron2.config import CfgNode, configurable
from detectron2.layers import ShapeSpec
from detectron2.modeling import BACKBONE_REGISTRY, Backbone
from torch import Tensor, nn

from scarf_runtime.errors import InputError, did_you_mean, require, some

from .imagenet import imagenet_source, read_imagenet

logger = logging.getLogger(__name__)

_PYRAMID_WIDTH = 256
# The names under which timm's transformers take images of any size.
_ANY_SIZE: Sequence[dict[str, Any]] = (
    {"dynamic_img_size": True, "strict_img_size": False},
    {"dynamic_img_size": True},
    {"strict_img_size": False},
)


class TimmBackbone(Backbone):
    """Outputs are named ``stride8``, ``stride16`` and so on. Layers beyond the last are dropped.

    A plain ViT has only one scale. Its last map is resized to each stride, and goes through a
    convolution there, as in ViTDet's simple pyramid (Li et al., 2022).
    """

    @configurable
    def __init__(
        self,
        *,
        name: str,
        weights: str = "",
        strides: Sequence[int] = (8, 16, 32),
        freeze_at: int = 0,
        final_expansion: bool = True,
    ):
        """
        Args:
            name: timm's, such as ``convnext_tiny.fb_in1k``.
            weights: a huggingface.co name or a file. With none, the start is random.
            freeze_at: how many of the model's stages do not train, as its ``feature_info`` counts.
            final_expansion: whether a MobileNet keeps the 1x1 convolution that widens its last
                feature map for the classifier.
        """
        super().__init__()
        model, create = _create(name, weights)
        if not final_expansion:
            _remove_final_expansion(model)
        about, stages = model.pretrained_cfg, _stages(model, name)
        full_name = ".".join(filter(None, [about["architecture"], about.get("tag")]))
        self.stored_settings = {"MODEL.TIMM.NAME": full_name}
        self.pixel_statistics = [[255 * x for x in about[key]] for key in ("mean", "std")]
        self.strides = list(strides)

        last_at = {stage["reduction"]: index for index, stage in enumerate(stages)}
        is_plain_vit = len(last_at) == 1
        if not is_plain_vit and not set(strides) <= set(last_at):
            raise InputError(
                f"MODEL.TIMM.STRIDES is {self.strides}. For {name}, choose from: {some(last_at)}."
            )
        indices = list(last_at.values()) if is_plain_vit else [last_at[x] for x in strides]
        self._multiple = stages[indices[-1]]["reduction"]
        self.body = _feature_extractor(model, create, indices, final_norm=is_plain_vit)
        self._stage_names = [stage["module"] for stage in stages[: indices[-1] + 1]]

        self._only_size: Sequence[int] | None = None
        widths = self._probe(name, about["input_size"][1:])
        self.pyramid = nn.ModuleList(_pyramid_level(widths[0]) for _ in strides if is_plain_vit)
        self._shapes = {
            f"stride{stride}": ShapeSpec(
                channels=_PYRAMID_WIDTH if is_plain_vit else widths[index], stride=stride
            )
            for index, stride in enumerate(strides)
        }
        if freeze_at > 0:
            self._freeze_through(self._stages()[:freeze_at][-1])

    @classmethod
    def from_config(cls, cfg: CfgNode) -> dict[str, Any]:
        name, weights = cfg.MODEL.TIMM.NAME, cfg.MODEL.BACKBONE.WEIGHTS
        if weights.startswith("timm/") and not (name and cfg.MODEL.WEIGHTS):
            name = weights.removeprefix("timm/")
        return {
            "name": name,
            "weights": imagenet_source(cfg),
            "strides": cfg.MODEL.TIMM.STRIDES,
            "freeze_at": cfg.MODEL.BACKBONE.FREEZE_AT,
            "final_expansion": cfg.MODEL.TIMM.FINAL_EXPANSION,
        }

    @torch.inference_mode(False)
    @torch.enable_grad()
    def _probe(self, name: str, own_size: Sequence[int]) -> list[int]:
        """The maps' widths. It also freezes weights that no map depends on, or DDP would hang."""
        images = torch.zeros(1, 3, 4 * self._multiple, 5 * self._multiple)
        try:
            maps = self.body.eval()(images)
        except (AssertionError, RuntimeError, ValueError):
            self._only_size = height, width = own_size
            logger.warning(f"warning: {name} takes only {width}x{height}, so images are stretched.")
            maps = self.body(F.interpolate(images, self._only_size))
        weights = [weight for weight in self.body.train().parameters() if weight.requires_grad]
        total = torch.stack([x.sum() for x in maps]).sum()
        gradients = torch.autograd.grad(total, weights, allow_unused=True)
        for weight, gradient in zip(weights, gradients, strict=True):
            weight.requires_grad_(gradient is not None)
        return [x.shape[1] for x in maps]

    def _stages(self) -> list[nn.Module]:
        """The module that ends each stage. Some wrappers spell the dots in its name as _."""
        modules = {
            name.removeprefix("model.").replace(".", "_"): module
            for name, module in self.body.named_modules()
        }
        return [modules.get(name.replace(".", "_"), self.body) for name in self._stage_names]

    def _freeze_through(self, last: nn.Module) -> None:
        for module in self.body.modules():
            for weight in module.parameters(recurse=module is last):
                weight.requires_grad_(False)
            if module is last:
                break

    def repeated_blocks(self) -> list[nn.Module]:
        """The stages, less those that timm names only by their last norm or activation."""
        return [x for x in self._stages() if x is not self.body and len(list(x.parameters())) > 2]

    @property
    def size_divisibility(self) -> int:
        return self._multiple

    def output_shape(self) -> dict[str, ShapeSpec]:
        return self._shapes

    def forward(self, x: Tensor) -> dict[str, Tensor]:
        sizes = [[-(-int(side) // stride) for side in x.shape[2:]] for stride in self.strides]
        x = _resized(x, self._only_size) if self._only_size else x
        maps = self.body(x.contiguous(memory_format=torch.channels_last))
        maps = list(map(_resized, maps * len(sizes) if self.pyramid else maps, sizes))
        if self.pyramid:
            maps = [level(x) for level, x in zip(self.pyramid, maps, strict=True)]
        return dict(zip(self._shapes, maps, strict=True))


def _resized(x: Tensor, size: Sequence[int]) -> Tensor:
    return x if list(x.shape[2:]) == list(size) else F.interpolate(x, size, mode="bilinear")


def _create(name: str, source: str) -> tuple[Any, Callable[..., Any]]:
    """The whole classifier, and a function that builds it again with more options."""
    require("train", "timm")
    import timm  # slow to import

    if not name:
        raise InputError(
            "Set MODEL.BACKBONE.WEIGHTS to a name such as timm/convnext_tiny.fb_in1k. For a file, "
            "or for no weights, name the architecture in MODEL.TIMM.NAME."
        )
    try:
        about = timm.get_pretrained_cfg(name)
    except RuntimeError:  # it knows the architecture, but not the tag
        about = None
    if not about or not timm.is_model(name):
        hint = did_you_mean(name, timm.list_models(include_tags=True))
        raise InputError(f"timm {timm.__version__} has no model {name}.{hint}")
    create = partial(timm.create_model, name)
    if source:
        overlay = {"state_dict": read_imagenet(source)}
        create = partial(create, pretrained=True, pretrained_cfg_overlay=overlay)
    try:
        for option in _ANY_SIZE if about.fixed_input_size else ():
            with suppress(TypeError):
                return create(**option), partial(create, **option)
        return create(), create
    except (KeyError, RuntimeError) as error:
        raise InputError(
            f"The weights in {source} do not fit timm's {name}. Name their architecture in "
            f"MODEL.TIMM.NAME. ({' '.join(str(error).split())[:200]})"
        ) from error


def _remove_final_expansion(model: Any) -> None:
    from timm.models import MobileNetV3  # also the class of MobileNetV4
    from timm.models._efficientnet_blocks import ConvBnAct

    if isinstance(model, MobileNetV3):
        block, *other_blocks = model.blocks[-1].children()
        if not other_blocks and isinstance(block, ConvBnAct) and block.conv.kernel_size == (1, 1):
            model.blocks[-1] = nn.Sequential()


def _stages(model: Any, name: str) -> list[dict[str, Any]]:
    info: Any = getattr(model, "feature_info", None)
    if not info:
        raise InputError(f"timm's {name} has no feature maps. Choose another model.")
    return list(getattr(info, "info", info))


def _feature_extractor(
    model: Any, create: Callable[..., Any], indices: list[int], final_norm: bool
) -> nn.Module:
    from timm.models._features import FeatureGetterNet

    # Through its config, the model would keep a second copy of the weights alive.
    model.pretrained_cfg.pop("state_dict", None)
    if hasattr(model, "forward_intermediates"):
        with suppress(AssertionError):  # some cannot drop their head
            return FeatureGetterNet(model, tuple(indices), norm=final_norm)
    try:
        return create(features_only=True, out_indices=indices)
    except RuntimeError as error:
        raise InputError(f"timm has no feature maps for this model ({error}).") from error


def _pyramid_level(in_channels: int) -> nn.Module:
    return nn.Sequential(
        nn.Conv2d(in_channels, _PYRAMID_WIDTH, 1, bias=False),
        nn.GroupNorm(32, _PYRAMID_WIDTH),
        nn.GELU(),
        nn.Conv2d(_PYRAMID_WIDTH, _PYRAMID_WIDTH, 3, padding=1, bias=False),
        nn.GroupNorm(32, _PYRAMID_WIDTH),
    )


@BACKBONE_REGISTRY.register()
def build_scarf_timm_backbone(cfg: CfgNode, input_shape: ShapeSpec) -> TimmBackbone:
    return TimmBackbone(cfg)
