"""Finds a backbone's ImageNet weights: on huggingface.co by name, or in a local file."""

import re
from collections.abc import Callable
from pathlib import Path

from detectron2.config import CfgNode
from torch import Tensor, nn

from scarf_runtime.errors import InputError

from ...weights import check_fit, read_tensor_file, weights_in

_HUB_NAME = re.compile(r"\w[\w.-]*/[\w.-]+(?<!\.pth)(?<!\.pt)(?<!\.bin)(?<!\.safetensors)")
_CURE = "Point MODEL.BACKBONE.WEIGHTS at ImageNet weights of the backbone that the config builds."


def imagenet_source(cfg: CfgNode) -> str:
    """What to start the backbone from: nothing, if a whole model's weights will replace it."""
    return "" if cfg.MODEL.WEIGHTS else cfg.MODEL.BACKBONE.WEIGHTS


def read_imagenet(source: str) -> dict[str, Tensor]:
    path = Path(source).expanduser()
    if not path.is_file() and _HUB_NAME.fullmatch(source):
        path = _download(source)
    return weights_in(read_tensor_file(path))


def load_imagenet(
    backbone: nn.Module,
    source: str,
    convert: Callable[[dict[str, Tensor]], dict[str, Tensor]],
    fresh: str,
) -> None:
    """Load every weight but those with ``fresh`` in their names, which ImageNet does not give."""
    weights, state = convert(read_imagenet(source)), backbone.state_dict()
    weights |= {name: tensor for name, tensor in state.items() if fresh in name}
    check_fit(weights, state, source, _CURE)
    backbone.load_state_dict(weights)


def _download(name: str) -> Path:
    from huggingface_hub import hf_hub_download  # slow to import, and seldom needed

    try:
        return Path(hf_hub_download(name, "model.safetensors"))
    except Exception as error:  # its HTTP client's errors share no base class with its own
        raise InputError(
            f"MODEL.BACKBONE.WEIGHTS: {name} is not a local file, and its model.safetensors "
            f"could not be fetched from huggingface.co ({type(error).__name__}). Check the name "
            "and the connection, or give the path of a downloaded copy."
        ) from error
