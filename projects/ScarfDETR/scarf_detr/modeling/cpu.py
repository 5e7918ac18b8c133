"""Forms of the model's modules that are faster on a CPU, or train in less memory there.

Each is a subclass with no weights of its own, so the state dict stays as it is. Each steps aside
for its plain form on another device, in a trace, and if a user has hooked or replaced its layers.
"""

from collections.abc import Callable
from functools import partial
from typing import Any, TypeVar

import torch
import torch.nn.functional as F
from detectron2.layers import Conv2d, FrozenBatchNorm2d
from torch import Tensor, nn
from torch.utils.checkpoint import (
    CheckpointPolicy,
    checkpoint,
    create_selective_checkpoint_contexts,
)

from ..ops.linear import linear_by_convolution, mkl_is_slow, suits_convolution
from ..ops.mlp import suits_relu_mlp
from .backbone.swin import SwinBlock
from .layers import MLP, concatenate
from .meta_arch import ScarfDETR
from .neck import Maps
from .neck.block import ScarfBlock
from .transformer import Layout
from .transformer.layers import EncoderLayer

_TILE = 1 << 21  # the numbers in a tile's widest intermediate result
_FEWEST_ROWS = 1024  # in a tile; with fewer, reading the weights again costs more than it saves
_LARGE = 1 << 18  # a block's input must have this many numbers for recomputing to be worthwhile
_STEM_WIDTH = 16  # about how many numbers a backbone's first layers make of each pixel
_NORM_BUFFERS = {"weight", "bias", "running_mean", "running_var"}

Model = TypeVar("Model", bound=nn.Module)


def _applies(module: nn.Module, x: Tensor) -> bool:
    """Whether ``module`` may bypass its layers, or call them more than once, on this input."""
    if not x.is_cpu or torch.jit.is_tracing() or torch.compiler.is_compiling():
        return False
    _, *layers = module.modules()
    return not any(m._forward_hooks or m._forward_pre_hooks or m._backward_hooks for m in layers)


def _tile_count(rows: int, width: int, fewest_rows: int = 1) -> int:
    """Into how many tiles to cut rows that swell to ``width`` numbers each.

    A tile's intermediate results stay in the cache, and are small enough for the allocator to
    reuse. A large tensor is mapped anew each time, and its page faults can cost more than its sums.
    """
    return max(1, min(rows // fewest_rows, -(-rows * width // _TILE)))


def _in_tiles(function: Callable[..., Tensor], width: int, *tensors: Tensor) -> Tensor:
    """Apply a function of (..., C) tokens that treats each token by itself."""
    rows = [x.flatten(0, -2) for x in tensors]
    count = _tile_count(len(rows[0]), width, _FEWEST_ROWS)
    tiles = map(function, *(x.chunk(count) for x in rows))
    return concatenate(list(tiles)).unflatten(0, tensors[0].shape[:-1])


class FusedMLP(MLP):
    """Runs as one kernel where that suits, and otherwise in tiles unless it is training."""

    def forward(self, x: Tensor) -> Tensor:
        if not _applies(self, x):
            return super().forward(x)
        if self.fuses(x):
            weights = (weight for layer in self.layers for weight in (layer.weight, layer.bias))
            return torch.ops.scarf_detr.relu_mlp(x.flatten(0, -2), *weights).view(x.shape)
        if torch.is_grad_enabled():  # tiles that autograd keeps would only fragment the heap
            return super().forward(x)
        return _in_tiles(super().forward, max(self.widths), x)

    def fuses(self, x: Tensor) -> bool:
        return (
            type(self.activation) is nn.ReLU
            and self.widths[2:] == self.widths[:1]
            and all(type(layer) is nn.Linear for layer in self.layers)
            and suits_relu_mlp(x, self.layers[0].weight)  # type: ignore[arg-type]
        )


def _keep_products(_: Any, op: Any, *__: Any, **___: Any) -> CheckpointPolicy:
    name = op.name()
    is_costly = name.endswith(("mm", "convolution")) or "attention" in name or "scarf_detr" in name
    return CheckpointPolicy.MUST_SAVE if is_costly else CheckpointPolicy.PREFER_RECOMPUTE


class _Recomputing(nn.Module):
    """Keeps only a block's products for the backward pass, which redoes norms, GELUs and sums."""

    def forward(self, x: Tensor, *others: Any) -> Tensor:
        if not (torch.is_grad_enabled() and x.numel() >= _LARGE and _applies(self, x)):
            return super().forward(x, *others)
        contexts = partial(create_selective_checkpoint_contexts, _keep_products)
        return checkpoint(super().forward, x, *others, use_reentrant=False, context_fn=contexts)


class LeanSwinBlock(_Recomputing, SwinBlock):
    pass


class LeanScarfBlock(_Recomputing, ScarfBlock):
    pass


class LeanEncoderLayer(_Recomputing, EncoderLayer):
    """In inference, all that follows the sampling runs in tiles."""

    def forward(self, x: Tensor, position: Tensor, layout: Layout) -> Tensor:
        if torch.is_grad_enabled() or not _applies(self, x):
            return super().forward(x, position, layout)
        samples = self.attention.sample(x + position, layout.centres, x, layout)
        return _in_tiles(self._update_tile, x.shape[-1], x, samples)

    def _update_tile(self, x: Tensor, samples: Tensor) -> Tensor:
        return self.update(x, self.attention.output(samples))


class FoldedConv2d(Conv2d):
    """Applies its frozen norm to the kernel, which is far smaller than the output."""

    def forward(self, x: Tensor) -> Tensor:
        norm = self.norm
        is_plain = type(norm) is FrozenBatchNorm2d and self.bias is None and not self.activation
        if not (is_plain and _applies(self, x)):
            return super().forward(x)
        scale = norm.weight * (norm.running_var + norm.eps).rsqrt()
        weight, bias = self.weight * scale.view(-1, 1, 1, 1), norm.bias - norm.running_mean * scale
        return F.conv2d(x, weight, bias, self.stride, self.padding, self.dilation, self.groups)


def _linear(layer: nn.Linear, x: Tensor) -> Tensor:
    """The layer keeps its class, by which ``quantize_dynamic`` knows it."""
    suits = _applies(layer, x) and suits_convolution(x, layer.weight)
    return (linear_by_convolution if suits else F.linear)(x, layer.weight, layer.bias)


def _frozen_norm(norm: Any, x: Tensor) -> Tensor:
    """The frozen batch norm of ``transformers``, in one pass over the map instead of two."""
    return F.batch_norm(x, norm.running_mean, norm.running_var, norm.weight, norm.bias)


def _is_a_frozen_norm(module: Any) -> bool:
    """Each host has a class of its own for that, so it is known by what it holds and does."""
    buffers = {name for name, _ in module.named_buffers(recurse=False)}
    if type(module) is FrozenBatchNorm2d or buffers != _NORM_BUFFERS:
        return False
    x = torch.ones_like(module.weight).view(1, -1, 1, 1)
    return torch.allclose(module.forward(x), _frozen_norm(module, x), rtol=1e-4, atol=1e-4)


class TiledScarfDETR(ScarfDETR):
    """In inference, large images go through the backbone a few at a time."""

    def backbone_maps(self, normalised: Tensor) -> Maps:
        run = super().backbone_maps
        # In training, a batch norm needs all the images at once.
        if self.training or not _applies(self, normalised):
            return run(normalised)
        count = _tile_count(len(normalised), _STEM_WIDTH * normalised[0, 0].numel())
        tiles = map(run, normalised.chunk(count))
        return [concatenate(list(scale)) for scale in zip(*tiles, strict=True)]


_CPU_FORMS: dict[type, type[nn.Module]] = {
    MLP: FusedMLP,
    SwinBlock: LeanSwinBlock,
    ScarfBlock: LeanScarfBlock,
    EncoderLayer: LeanEncoderLayer,
    Conv2d: FoldedConv2d,
    ScarfDETR: TiledScarfDETR,
}


def optimise_for_cpu(model: Model) -> Model:
    """Swap the CPU forms into ``model``, and return it. On another device it is left as it is."""
    if all(weight.is_cpu for weight in model.parameters()):
        for module in model.modules():
            module.__class__ = _CPU_FORMS.get(type(module), type(module))
            if _is_a_frozen_norm(module):
                module.forward = partial(_frozen_norm, module)
            elif type(module) is nn.Linear and mkl_is_slow():
                module.forward = partial(_linear, module)  # type: ignore[method-assign]
    return model
