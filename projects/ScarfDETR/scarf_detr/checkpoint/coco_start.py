"""Reads an MMDetection checkpoint as a start: its weights, its classes, and the model it needs."""

import re
from math import isqrt
from typing import Any

from detectron2.data.datasets.builtin_meta import COCO_CATEGORIES
from torch import Tensor

from scarf_runtime.errors import InputError

from ..modeling.backbone.swin import VARIANTS
from .mmdetection import convert_mmdetection

_TRANSFORMER = "detector.transformer."


def read_coco_start(
    content: dict[str, Any], source: object
) -> tuple[dict[str, Tensor], list[str], dict[str, Any]]:
    """The weights in our names, the class names, and the config keys that the weights dictate."""
    meta = content["meta"] if isinstance(content.get("meta"), dict) else {}
    try:
        weights = convert_mmdetection(content.get("state_dict", content))
        settings = _backbone_settings(weights) | _detector_settings(weights)
        count = len(weights[f"{_TRANSFORMER}proposal_head.classifier.weight"])
    except (KeyError, StopIteration, AttributeError, RuntimeError) as error:
        raise InputError(
            f"{source} is not MMDetection 3's DINO, Align-DETR, DDQ or Co-DINO on a ResNet or a "
            f"Swin ({error!r}). Give a checkpoint of one of those."
        ) from error
    return (
        weights,
        _classes(meta, count),
        settings | _position_code(meta, settings["MODEL.NECK.BIAS"]),
    )


def _indices(weights: dict[str, Tensor], prefix: str) -> list[int]:
    pattern = re.compile(re.escape(prefix) + r"(\d+)\.")
    return sorted({int(match[1]) for name in weights if (match := pattern.match(name))})


def _backbone_settings(weights: dict[str, Tensor]) -> dict[str, Any]:
    first = 4 - len(_indices(weights, "neck.merges."))
    if "backbone.stem.conv1.weight" in weights:
        blocks = sum(len(_indices(weights, f"backbone.res{stage}.")) for stage in range(2, 6))
        convolutions = 3 if "backbone.res2.0.conv3.weight" in weights else 2
        return {
            "MODEL.BACKBONE.NAME": "build_scarf_resnet_backbone",
            "MODEL.RESNETS.DEPTH": blocks * convolutions + 2,
            "MODEL.RESNETS.STEM_OUT_CHANNELS": len(weights["backbone.stem.conv1.weight"]),
            "MODEL.RESNETS.NORM": "FrozenBN",
            "MODEL.RESNETS.OUT_FEATURES": [f"res{stage + 2}" for stage in range(first, 4)],
        }
    width = len(weights["backbone.stages.0.downsample.proj.weight"])
    depths = tuple(len(_indices(weights, f"backbone.stages.{stage}.blocks.")) for stage in range(4))
    table = weights["backbone.stages.0.blocks.0.attn.bias_table"]
    return {
        "MODEL.BACKBONE.NAME": "build_scarf_swin_backbone",
        "MODEL.SCARF_SWIN.VARIANT": next(k for k, v in VARIANTS.items() if v == (width, depths)),
        "MODEL.SCARF_SWIN.WINDOW_SIZE": (isqrt(len(table)) + 1) // 2,
        "MODEL.SCARF_SWIN.OUT_FEATURES": [f"stage{stage + 1}" for stage in range(first, 4)],
    }


def _detector_settings(weights: dict[str, Tensor]) -> dict[str, Any]:
    levels, channels = weights[f"{_TRANSFORMER}level_codes"].shape
    layer, heads = f"{_TRANSFORMER}decoder.0.", 8  # the weights cannot tell heads from points
    settings = {
        "MODEL.NECK.CHANNELS": channels,
        "MODEL.NECK.NUM_LEVELS": levels,
        "MODEL.NECK.BIAS": "neck.merges.0.conv.bias" in weights,
        "MODEL.TRANSFORMER.ENCODER_LAYERS": len(_indices(weights, f"{_TRANSFORMER}encoder.")),
        "MODEL.TRANSFORMER.DECODER_LAYERS": len(_indices(weights, f"{_TRANSFORMER}decoder.")),
        "MODEL.TRANSFORMER.FFN_CHANNELS": len(weights[f"{layer}ffn.layers.0.weight"]),
        "MODEL.TRANSFORMER.NUM_HEADS": heads,
        "MODEL.TRANSFORMER.NUM_POINTS": len(weights[f"{layer}attention.logits.weight"])
        // (heads * levels),
    }
    if "detector.queries" in weights:
        settings["MODEL.DETECTOR.NUM_QUERIES"] = len(weights["detector.queries"])
        settings["MODEL.DETECTOR.LEARNED_QUERIES"] = True
    return settings


def _position_code(meta: dict[str, Any], has_neck_bias: bool) -> dict[str, float]:
    """Read it from the text of the file's config, which is never run, or take the published one."""
    values = (
        {"temperature": 10000.0, "offset": -0.5}
        if has_neck_bias
        else {"temperature": 20.0, "offset": 0.0}
    )
    if match := re.search(r"positional_encoding\s*=\s*dict\(([^()]*)\)", str(meta.get("cfg"))):
        values = {"temperature": 10000.0, "offset": 0.0}  # MMDetection's defaults
        for key, value in re.findall(r"\b(temperature|offset)\s*=\s*([-+.\de]+)", match[1]):
            values[key] = float(value)
    return {f"MODEL.TRANSFORMER.POSITION_{key.upper()}": value for key, value in values.items()}


def _classes(meta: dict[str, Any], count: int) -> list[str]:
    about = meta["dataset_meta"] if isinstance(meta.get("dataset_meta"), dict) else meta
    coco = [category["name"] for category in COCO_CATEGORIES if category["isthing"]]
    for names in (about.get("classes"), about.get("CLASSES"), coco):
        if isinstance(names, list | tuple) and len(names) == count:
            return list(map(str, names))
    return [f"class {index}" for index in range(count)]
