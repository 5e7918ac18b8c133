"""What the ONNX back end needs of a library."""

import os
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence

import cv2
import numpy as np

from ..images import Size


class Engine(ABC):
    name: str
    metadata: Mapping[str, str]
    size: Size  # of the graph's images
    on_cpu = True

    @abstractmethod
    def run(self, images: Mapping[str, np.ndarray], coverage: np.ndarray) -> Sequence[np.ndarray]:
        """The graph's outputs, for each camera's (N, H, W, 3) bytes. N is 0 for a missing one.

        A graph of one mode has only that mode's cameras.
        The images are aligned already, so the graph's own warp is not applied. ``coverage`` is
        that of all of them, and is left out if the graph has no such input.
        """

    def warm_up(self) -> None:  # noqa: B027
        """Do now whatever would delay the first frame of a mode."""


def thread_count() -> int:
    """Read ``OMP_NUM_THREADS`` as OpenMP does: the outermost level, and a bad value is unset."""
    outer_level = os.getenv("OMP_NUM_THREADS", "").partition(",")[0].strip()
    return (outer_level.isdecimal() and int(outer_level)) or cv2.getNumberOfCPUs()
