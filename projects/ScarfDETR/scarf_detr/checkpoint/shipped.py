"""The trained models that come in the package, and the list of the paper's.

A model's file holds its tensors in float16. If it is built on a Hugging Face detector, the file
omits the tensors that are that detector's.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from detectron2.config import CfgNode
from torch import Tensor

from scarf_runtime.zoo import read_catalog

from ..config import CONFIG_DIR, load_config, set_classes
from ..weights import read_tensor_file

ZOO_DIR = Path(__file__).parents[1] / "zoo"


@dataclass(frozen=True)
class Shipped:
    name: str
    config: str
    classes: list[str]
    about: str
    scores: dict[str, list[float]]  # by data set: with both cameras, visible and infrared
    metric: str
    overrides: Sequence[Any] = ()  # where the shipped model differs from its config

    def load_config(self) -> CfgNode:
        cfg = load_config(CONFIG_DIR / self.config, self.overrides)
        set_classes(cfg, self.classes)
        return cfg

    def weights(self) -> dict[str, Tensor]:
        tensors = read_tensor_file(ZOO_DIR / f"{self.name}.safetensors")
        return {
            name: tensor.float() if tensor.is_floating_point() else tensor
            for name, tensor in tensors.items()
        }


def shipped_models() -> dict[str, Shipped]:
    return {name: Shipped(name, **entry) for name, entry in read_catalog()["trained"].items()}
