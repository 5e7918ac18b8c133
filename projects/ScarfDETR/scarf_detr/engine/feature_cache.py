"""Keeps a frozen backbone's maps on disk, so that each image goes through it once."""

from collections.abc import Iterable
from hashlib import sha256
from pathlib import Path

import torch
from detectron2.config import CfgNode
from safetensors import SafetensorError
from safetensors.torch import load_file, save
from torch import Tensor, nn

from scarf_runtime.errors import InputError
from scarf_runtime.files import write_atomically, writing


def _digest(tensors: Iterable[Tensor], about: object = "") -> str:
    digest = sha256(str(about).encode())
    for tensor in tensors:
        digest.update(str(tensor.shape).encode())
        digest.update(tensor.cpu().contiguous().flatten().view(torch.uint8).numpy().data)
    return digest.hexdigest()[:32]


class FeatureCache:
    """Takes the place of a backbone's ``forward``.

    A file is named for the layers, the weights and the pixels that made it. So none is ever
    stale, and any number of runs may share the folder.
    """

    def __init__(self, backbone: nn.Module, folder: Path):
        self._backbone, self._compute = backbone, backbone.forward
        self._folder = folder / _digest(backbone.state_dict().values(), backbone)

    def __call__(self, images: Tensor) -> dict[str, Tensor]:
        rows = [self._maps_of(image) for image in images]
        return {name: torch.stack([row[name] for row in rows]) for name in rows[0]}

    def _maps_of(self, image: Tensor) -> dict[str, Tensor]:
        path = self._folder / f"{_digest([image])}.safetensors"
        try:
            return load_file(path, str(image.device))
        except (FileNotFoundError, SafetensorError):
            self._backbone.eval()  # drop path would be drawn once, and then kept for good
            with torch.no_grad(), torch.autocast(image.device.type, enabled=False):
                maps = {name: x[0].contiguous() for name, x in self._compute(image[None]).items()}
        with writing(self._folder), write_atomically(path, shared=True) as file:
            file.write(save(maps))
        return maps


def cache_features(model: nn.Module, cfg: CfgNode) -> None:
    """Do as SOLVER.FEATURE_CACHE says, for a model that has its weights and is frozen."""
    if not cfg.SOLVER.FEATURE_CACHE:
        return
    backbone = model.get_submodule("backbone")
    if any(weight.requires_grad for weight in backbone.parameters()):
        raise InputError(
            "SOLVER.FEATURE_CACHE is set, but the backbone trains. Add backbone to MODEL.FREEZE, "
            "or unset the cache."
        )
    if (cfg.INPUT.AUGMENTATION, cfg.INPUT.MIN_SIZE_TRAIN_SAMPLING) != ("resize", "choice"):
        raise InputError(
            "SOLVER.FEATURE_CACHE is set, but this augmentation never makes an image twice, so it "
            "would only fill the disk. Set INPUT.AUGMENTATION to resize, with a choice of sizes."
        )
    backbone.forward = FeatureCache(backbone, Path(cfg.SOLVER.FEATURE_CACHE).expanduser())
