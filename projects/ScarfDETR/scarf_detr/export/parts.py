"""The model's three steps as functions of plain tensors, which the tracer can follow."""

import io
import math
import warnings
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import onnx
import torch
import torch.nn.functional as F
from detectron2.config import CfgNode
from PIL import Image
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from scarf_runtime.coverage import both_grids, to_grid, warped_coverage
from scarf_runtime.errors import InputError
from scarf_runtime.images import Size
from scarf_runtime.onnx_file import COVERAGE, WARP
from scarf_runtime.rig import Rig

from ..modeling import Padding, ScarfDETR
from ..modeling.partial_views import trust_in

OPSET = 17
TRUST = "trust"  # within the graph


class _Exportable(TorchFunctionMode):
    """Rewrites the calls that would not survive an export as they are."""

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func is Tensor.unflatten:  # its translation fixes the batch size
            x, axis, sizes = args
            axis %= x.dim()
            return x.reshape(*x.shape[:axis], *sizes, *x.shape[axis + 1 :])
        if func in (Tensor.cos, torch.cos) and args[0].dtype == torch.float64:
            return (args[0] + math.pi / 2).sin()  # ONNX Runtime has only the sine in float64
        if func is F.interpolate and kwargs["antialias"]:  # as a ViT resizes its position table
            rows, columns = (
                _resizing_matrix(int(old), int(new), kwargs["mode"])
                for old, new in zip(args[0].shape[2:], kwargs["size"], strict=True)
            )
            return rows @ args[0] @ columns.t()
        return func(*args, **kwargs or {})


def _resizing_matrix(old: int, new: int, mode: str) -> Tensor:
    """The (new, old) weights of torch's antialiased resizing, which is also Pillow's."""
    identity = Image.fromarray(np.eye(old, dtype=np.float32))
    return torch.from_numpy(np.array(identity.resize((old, new), Image.Resampling[mode.upper()])))


def trace(
    model: nn.Module,
    function: Callable[..., Any],
    inputs: dict[str, Tensor],
    outputs: Sequence[str],
    is_fixed: bool = False,
) -> onnx.GraphProto:
    """A graph in which the first axis of each batch of images or maps is free, unless fixed."""

    class Step(nn.Module):
        def __init__(self) -> None:
            super().__init__()
            self.model = model

        def forward(self, *tensors: Tensor) -> Any:
            with _Exportable():
                return function(*tensors)

    batches = [name for name in [*inputs, *outputs] if name not in (WARP, COVERAGE, TRUST)]
    free = {name: {0: f"{name}_count"} for name in batches}
    file = io.BytesIO()
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # it warns that sizes become constants, as we want
        torch.onnx.export(
            Step().eval(),
            tuple(inputs.values()),
            file,  # type: ignore[arg-type]
            input_names=list(inputs),
            output_names=list(outputs),
            dynamic_axes=None if is_fixed else free,
            opset_version=OPSET,
            dynamo=False,
        )
    return onnx.load_from_string(file.getvalue()).graph


def warp_matrix(rig: Rig) -> np.ndarray | None:
    """The homography from the frame to the other camera's image, where both span [-1, 1]."""
    if not (warped := rig.warped) or not rig.frame:
        return None
    if not (warped.cropped_size and (frame_size := rig[rig.frame].cropped_size)):
        raise InputError(
            "The calibration must give `size: {camera: [width, height]}` for both cameras."
        )
    frame, other = (
        np.array([[w / 2, 0, (w - 1) / 2], [0, h / 2, (h - 1) / 2], [0, 0, 1]])
        for h, w in (frame_size, warped.cropped_size)
    )
    return np.linalg.solve(np.array(warped.homography) @ other, frame).astype(np.float32)


def rig_coverage(rig: Rig, cameras: Sequence[str]) -> np.ndarray:
    """Where the two cameras see, if their images have no gaps. Their sizes must be known."""
    grids = {}
    if (other := rig.warped) and rig.frame:
        seen = warped_coverage(other.homography, other.cropped_size, rig[rig.frame].cropped_size)
        grids = {} if seen is None else {other.name: to_grid(seen)}
    return both_grids(grids, cameras)


class Parts:
    def __init__(self, model: ScarfDETR, cfg: CfgNode, rig: Rig, size: Size):
        self.model, self.cfg, self.rig, self.size = model, cfg, rig, size
        multiple = model.size_divisibility
        self.padding = Padding(
            [size], (size[0] + -size[0] % multiple, size[1] + -size[1] % multiple)
        )

    def _warped(self, images: Tensor, warp: Tensor) -> Tensor:
        y, x = ((torch.arange(side) + 0.5) * (2 / side) - 1 for side in self.size)
        places = (
            torch.stack([*torch.meshgrid(x, y, indexing="xy"), torch.ones(self.size)], -1)
            @ warp.t()
        )
        grid = (places[..., :2] / places[..., 2:])[None]
        # A blank image goes along, since ONNX Runtime cannot sample an empty batch.
        images = F.pad(images, (0, 0, 0, 0, 0, 0, 0, 1))
        return F.grid_sample(images, grid.expand(images.shape[0], -1, -1, -1), align_corners=False)[
            :-1
        ]

    def encode(self, first: Tensor, second: Tensor, warp: Tensor | None = None) -> list[Tensor]:
        """Two batches of (N, H, W, 3) RGB bytes, of which one may be empty, to all their maps."""
        return self.encode_cameras(
            dict(zip(self.cfg.INPUT.MODALITIES, (first, second), strict=True)), warp
        )

    def encode_cameras(self, cameras: Mapping[str, Tensor], warp: Tensor | None) -> list[Tensor]:
        batches = {name: x.float().permute(0, 3, 1, 2) for name, x in cameras.items()}
        if warp is not None:
            (other,) = batches.keys() - {self.rig.frame}
            batches[other] = self._warped(batches[other], warp)
        images = torch.cat(list(batches.values()))
        images = images.flip(1) if self.cfg.INPUT.FORMAT == "BGR" else images
        below, right = (
            padded - side for padded, side in zip(self.padding.padded_size, self.size, strict=True)
        )
        images = F.pad(
            (images - self.model.pixel_mean) / self.model.pixel_std, (0, right, 0, below)
        )
        return self.model.backbone_maps(images)

    def trust(self, coverage: Tensor) -> Tensor:
        return trust_in(coverage, self.size, self.padding.padded_size)

    def fuse_with_gaps(self, trust: Tensor, *maps: Tensor) -> list[Tensor]:
        return self.fuse(None, *maps, trust=trust)

    def fuse(self, slot: int | None, *maps: Tensor, trust: Tensor | None = None) -> list[Tensor]:
        if slot is not None:
            return self.model.fuse(None if slot else list(maps), list(maps) if slot else None)
        halves = [x.reshape(2, -1, *map(int, x.shape[1:])) for x in maps]
        return self.model.fuse([x[0] for x in halves], [x[1] for x in halves], trust)

    def detect(self, *maps: Tensor) -> list[Tensor]:
        # A trace must not depend on the batch size; the native op needs each image's own layout.
        copies = 1 if torch.jit.is_tracing() else len(maps[0])
        padding = self.padding._replace(image_sizes=[self.size] * copies)
        boxes, scores, classes = self.model.detector.candidates(list(maps), padding)
        return [boxes * boxes.new_tensor(self.size[::-1] * 2), scores, classes]
