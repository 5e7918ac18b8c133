"""What the pipeline needs of a model. ``scarf_detr`` supplies the one that runs on torch."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any

import numpy as np

from .boxes import Boxes
from .images import Size, resize
from .result import View
from .rig import Rig
from .thresholds import Thresholds

_CPU_BATCH_PIXELS = 400_000  # in a batch there; larger maps would outgrow the cache


class Backend(ABC):
    classes: list[str]
    cameras: list[str]  # the names of its two slots
    rig: Rig  # that it was trained on
    grey_cameras: Sequence[str]  # whose training images had no colour
    single_camera: str  # if named, the other is used only when this one is missing
    thresholds: Thresholds  # that were chosen for it
    on_cpu: bool
    fixed_size: Size | None = None  # that every image is stretched or padded to
    uses_letterbox = False  # whether images are padded to that, and keep their aspect ratio
    is_meant_to_stretch = False  # whether it was trained on images that were stretched like that

    def resize(self, image: np.ndarray, height: int, width: int) -> np.ndarray:
        return resize(image, height, width)

    @abstractmethod
    def prepare(self, view: View) -> tuple[Any, Size]:
        """One input of :meth:`detect`, and its size. This may run in another thread."""

    @abstractmethod
    def detect(self, batch: Sequence[Any]) -> list[Boxes]:
        """Detect in inputs of one size, which may be in any mix of modes."""

    def detect_modes(
        self, view: View, scale: float, is_mirrored: bool, all_modes: bool
    ) -> dict[str, Boxes]:
        """By mode: with all of a view's cameras and, if ``all_modes``, with each alone.

        Args:
            scale: of the model's test size, unless that is fixed.
            is_mirrored: the model is shown a mirror image, in which the boxes then are.
        """
        if is_mirrored:
            images, coverage = (
                {name: x[:, ::-1].copy() for name, x in arrays.items()}
                for arrays in (view.images, view.coverage)
            )
            view = view._replace(images=images, coverage=coverage)
        alone = [view._replace(images={name: x}) for name, x in view.images.items() if all_modes]
        views = {own.mode: own for own in (view, *alone)}
        found = self.detect([self.prepare(own)[0] for own in views.values()])
        return dict(zip(views, found, strict=True))

    def warm_up(self) -> None:  # noqa: B027
        """Do now whatever would delay the first frame of a mode."""

    def largest_batch(self, size: Size, wanted: int) -> int:
        fitting = max(1, _CPU_BATCH_PIXELS // (size[0] * size[1]))
        return min(wanted, fitting) if self.on_cpu else wanted
