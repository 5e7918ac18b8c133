"""Converts Swin's ImageNet weights from the layouts of timm, the authors and transformers."""

import re
from math import isqrt

import torch
import torch.nn.functional as F
from torch import Tensor

from ...weights import rename

_FROM_TRANSFORMERS = [
    (r"^swin\.", ""),
    (r"^embeddings\.patch_embeddings\.projection", "patch_embed.proj"),
    (r"^embeddings\.", "patch_embed."),
    (r"^encoder\.", ""),
    (r"layernorm_before", "norm1"),
    (r"layernorm_after", "norm2"),
    (r"attention\.self", "attn"),
    (r"attention\.output\.dense", "attn.proj"),
    (r"intermediate\.dense", "mlp.fc1"),
    (r"output\.dense", "mlp.fc2"),
]
_FROM_TIMM = [
    (r"^patch_embed\.", "stages.0.downsample."),
    (r"^layers\.", "stages."),
    (r"mlp\.fc(\d)", lambda match: f"mlp.layers.{int(match[1]) - 1}"),
    (r"relative_position_bias_table", "bias_table"),
]
# Only timm counts a merge as the start of the next stage, as we do.
_MOVE_MERGES = [(r"^layers\.(\d)\.downsample", lambda m: f"layers.{int(m[1]) + 1}.downsample")]
_UNUSED = re.compile(r"^(head|norm|layernorm|classifier)\.|(attn_mask|relative_position_index)$")


def convert_swin(weights: dict[str, Tensor], window: int) -> dict[str, Tensor]:
    weights = {rename(name, _FROM_TRANSFORMERS): tensor for name, tensor in weights.items()}
    rules = _MOVE_MERGES + _FROM_TIMM if "layers.0.downsample.norm.bias" in weights else _FROM_TIMM
    weights = {rename(name, rules): weights[name] for name in weights if not _UNUSED.search(name)}
    for name in list(weights):
        if name.endswith("bias_table"):
            weights[name] = _resize_bias_table(weights[name], window)
        elif ".query." in name:
            parts = [name.replace("query", part) for part in ("query", "key", "value")]
            if all(part in weights for part in parts):
                weights[name.replace("query", "qkv")] = torch.cat(list(map(weights.pop, parts)))
    return weights


def _resize_bias_table(table: Tensor, window: int) -> Tensor:
    old, new = isqrt(len(table)), 2 * window - 1
    if old == new:
        return table
    planes = F.interpolate(table.t().reshape(1, -1, old, old), size=(new, new), mode="bicubic")
    return planes[0].flatten(1).t()
