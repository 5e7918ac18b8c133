"""Has a model look at each frame in several ways."""

from collections.abc import Iterator

import numpy as np

from scarf_runtime.backend import Backend
from scarf_runtime.boxes import Boxes
from scarf_runtime.result import View

from .moments import Moment
from .votes import Look, as_votes, fuse, verdicts, with_neighbours

# Shares of the model's test size, and whether the picture is mirrored.
_LOOKS = [(1, False), (2 / 3, True), (1 / 2, False)]
_FIXED_SIZE_LOOKS = [(1, False), (1, True)]
_TRACK_SCALE, _PAIR_WEIGHT = 2 / 3, 2.0


class Teacher:
    """
    Args:
        wanted: for each of the model's classes, whether to label it.
    """

    def __init__(self, backend: Backend, wanted: np.ndarray):
        self._backend, self._wanted = backend, wanted

    def __call__(self, moment: Moment) -> tuple[Boxes, Boxes]:
        """The labels, and the ignore regions."""
        found = fuse(list(self._looks(moment.view)))
        if moment.before and moment.after:
            before, after = (
                self._votes(x, _TRACK_SCALE, is_mirrored=False, all_modes=False)[x.mode]
                for x in moment[1:]
                if x
            )
            found = with_neighbours(found, before, after)
        return verdicts(found)

    def _votes(
        self, view: View, scale: float, is_mirrored: bool, all_modes: bool
    ) -> dict[str, Boxes]:
        backend = self._backend
        return {
            mode: as_votes(
                found.take(self._wanted[found.classes]),
                backend.thresholds.of(mode, backend.classes),
            )
            for mode, found in backend.detect_modes(view, scale, is_mirrored, all_modes).items()
        }

    def _looks(self, view: View) -> Iterator[Look]:
        for scale, is_mirrored in _FIXED_SIZE_LOOKS if self._backend.fixed_size else _LOOKS:
            for mode, found in self._votes(view, scale, is_mirrored, all_modes=True).items():
                if is_mirrored:
                    boxes = found.boxes[:, [2, 1, 0, 3]] * [-1, 1, -1, 1] + [1, 0, 1, 0]
                    found = found._replace(boxes=boxes)
                # A smaller picture has less to say.
                if mode == view.mode:
                    yield Look(found, scale * _PAIR_WEIGHT)
                else:
                    yield Look(found, scale, view.coverage.get(mode))
