"""Loads a ``transformers`` detector, with the classes that it is to have."""

import json
from collections.abc import Sequence
from copy import deepcopy
from typing import Any

import torch
from detectron2.config import CfgNode
from torch import nn

from scarf_runtime.errors import InputError, check_choice

from ..classes import match_classes
from .families import FAMILIES, family_of
from .library import library


def host_config(hub: CfgNode) -> Any:
    """The ``transformers`` config for MODEL.HUB: the one that a checkpoint stored, or its own."""
    with library(hub.NAME) as transformers:
        if hub.CONFIG:
            config = transformers.AutoConfig.for_model(**json.loads(hub.CONFIG))
        else:
            config = transformers.AutoConfig.from_pretrained(
                hub.NAME, revision=hub.REVISION, trust_remote_code=False
            )
    check_choice(f"The model type of {hub.NAME}", config.model_type, FAMILIES)
    if not hub.DROPOUT:
        config.dropout = 0.0
    if family_of(config).ignores_padding:
        config.anchor_image_size = config.eval_size = None  # these would fix the image size
    return config


def host_classes(config: Any) -> dict[str, int]:
    """Each class's row. COCO's ids have gaps, which the library names N/A."""
    rows: dict[str, int] = {}
    for row in range(config.num_labels):
        rows.setdefault(config.id2label.get(row, "N/A"), row)
    rows.pop("N/A", None)
    return rows


def build_host(cfg: CfgNode) -> Any:
    """The host, with the classes of MODEL.DETECTOR.CLASS_NAMES, or its own if that is empty."""
    hub, options = cfg.MODEL.HUB, cfg.MODEL.DETECTOR
    config, names = host_config(hub), options.CLASS_NAMES
    original, known = config.to_json_string(use_diff=False), host_classes(config)
    # A checkpoint that stored the host's config has all of the host's weights too.
    if cfg.MODEL.WEIGHTS and hub.CONFIG:
        config.num_labels = len(names) or config.num_labels
        host = _without_weights(hub.NAME, config)
    else:
        host, rows = _pretrained(hub, config), list(known.values())
        if names and cfg.MODEL.WEIGHTS not in ("", hub.NAME):  # those have the class layers
            _change_classes(host, [None] * len(names))
        elif names:
            sources = match_classes(names, list(known), options.CLASS_MAP)
            _change_classes(host, [None if index is None else rows[index] for index in sources])
    host.stored_settings = {"MODEL.HUB.CONFIG": original}  # so that a checkpoint opens offline
    return host


def class_weights(host: Any) -> list[str]:
    """The names of the weights that have a row for each class: those that grow with one more."""
    config, own = deepcopy(host.config), host.state_dict()
    config.num_labels += 1
    with torch.device("meta"):
        larger = _without_weights(config.model_type, config).state_dict()
    return [name for name, x in own.items() if name in larger and x.shape != larger[name].shape]


@torch.no_grad()
def _change_classes(host: Any, sources: Sequence[int | None]) -> None:
    """Resize the class layers in place. A class with no source starts near the mean of them all."""
    count, names = host.config.num_labels, class_weights(host)
    for name, weight in host.named_parameters():
        if name in names:
            old = weight[:count]
            fresh = old.mean(0) + 0.01 * torch.randn(len(sources), *old.shape[1:])
            rows = [fresh[i] if source is None else old[source] for i, source in enumerate(sources)]
            weight.data = torch.stack([*rows, *weight[count:]])  # a background class comes last
            layer = host.get_submodule(name.rpartition(".")[0])
            if isinstance(layer, nn.Linear):
                layer.out_features = len(weight)
            else:  # the embedding of denoising labels, whose last row stands for padding
                layer.num_embeddings, layer.padding_idx = len(weight), len(sources)
    host.config.num_labels = len(sources)


def _without_weights(name: str, config: Any) -> Any:
    with library(name) as transformers:
        return transformers.AutoModelForObjectDetection.from_config(config)


def _pretrained(hub: CfgNode, config: Any) -> Any:
    with library(hub.NAME) as transformers:
        host, report = transformers.AutoModelForObjectDetection.from_pretrained(
            hub.NAME,
            config=config,
            revision=hub.REVISION,
            dtype="float32",
            output_loading_info=True,
            use_kernels=False,  # newer releases would download code, and run it
        )
    if report["missing_keys"]:
        raise InputError(
            f"{hub.NAME} lacks weights such as {min(report['missing_keys'])}. Name a whole object "
            "detection model."
        )
    for weight in host.parameters():  # off the mapped file, whose alignment changes rounding
        weight.data = weight.data.clone()
    return host
