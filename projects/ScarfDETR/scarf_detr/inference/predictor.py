"""The runtime's predictor, for checkpoints too, and in Detectron2's types."""

from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import torch
from detectron2.data import Metadata
from detectron2.structures import Boxes, Instances
from torch import Tensor

import scarf_runtime
from scarf_runtime.backend import Backend
from scarf_runtime.errors import InputError
from scarf_runtime.images import from_array
from scarf_runtime.onnx_backend import is_onnx
from scarf_runtime.zoo import resolve_export

from .torch_backend import TorchBackend


class Prediction(scarf_runtime.Result):
    @property
    def instances(self) -> Instances | None:
        """None if no camera could be used, which is not the same as finding nothing."""
        if self.view is None:
            return None
        found = Instances(self.view.size, pred_boxes=Boxes(torch.from_numpy(self.boxes)))
        found.scores, found.pred_classes = map(torch.from_numpy, (self.scores, self.classes))
        if self.ids is not None:
            found.track_ids = torch.from_numpy(self.ids)
        return found


class Predictor(scarf_runtime.Predictor):
    """``Predictor(weights)(visible=..., infrared=...)`` returns ``Instances`` in original pixels.

    ``weights`` is a checkpoint, a name from the zoo or an exported ``.onnx`` file. The rest is as
    in :class:`scarf_runtime.Predictor`, but the threshold is 0 unless it is given, and ``stream``
    yields a :class:`Prediction` for each frame.
    """

    _result_type = Prediction
    threshold = 0.0

    def _open(
        self, weights: str | Path, overrides: Sequence[Any], backend: str | None, precision: str
    ) -> Backend:
        if is_onnx(resolve_export(weights) if backend else weights):
            return super()._open(weights, overrides, backend, precision)
        return TorchBackend(weights, overrides, backend, precision)

    @property
    def model(self) -> Any:
        """The torch module, or None for an exported file."""
        return getattr(self.backend, "model", None)

    @cached_property
    def metadata(self) -> Metadata:
        """The class names, as Detectron2's ``Visualizer`` takes them."""
        return Metadata(thing_classes=self.classes)

    def __call__(self, *pair: Any, threshold: float | str | None = None, **images: Any) -> Any:
        """A tensor is as torchvision has it: (1 or 3, H, W) in RGB, or a batch of those."""
        named = {camera: _unbatched(image) for camera, image in images.items()}
        found = super().__call__(*map(_unbatched, pair), threshold=threshold, **named)
        return [x.instances for x in found] if isinstance(found, list) else found.instances

    def convert_image(self, given: Any, source: str) -> np.ndarray:
        if not isinstance(given, Tensor):
            return super().convert_image(given, source)
        planes = given.detach().cpu()
        if planes.shape[:-2] not in ((), (1,), (3,)) or planes.dim() < 2 or not planes.numel():
            raise InputError(f"{source} has shape {tuple(given.shape)}. Give (1 or 3, H, W).")
        planes = planes.reshape(-1, *planes.shape[-2:])
        if planes.is_floating_point():
            planes = _from_floats(planes.float(), source)
        return from_array(planes.permute(1, 2, 0).numpy()[..., ::-1], source)


def _unbatched(image: Any) -> Any:
    return list(image) if isinstance(image, Tensor) and image.dim() == 4 else image


def _from_floats(planes: Tensor, source: str) -> Tensor:
    """Shares of white, or three planes of grey levels, become bytes. The rest are measurements."""
    low, high = planes.min(), planes.max()
    if low >= 0 and high <= (255 if len(planes) == 3 else 1):
        return (planes * (255 if high <= 1 else 1)).round().to(torch.uint8)
    if len(planes) == 3 and low < 0:
        raise InputError(f"{source} has negative colours. Give it before it is normalised.")
    return planes
