"""The least score that counts as a detection, which may differ by class and by mode."""

from collections.abc import Iterable, Sequence
from numbers import Real
from typing import Any

import numpy as np

from .errors import InputError

DEFAULT_THRESHOLD = 0.3
AUTO = "auto"  # in place of a score, this asks for the model's own thresholds


class Thresholds:
    """Built from rows of (mode, class, score). Whatever has no row gets ``default``."""

    def __init__(self, rows: Iterable[Sequence[Any]] = (), default: float = DEFAULT_THRESHOLD):
        self.rows, self.default = [list(row) for row in rows], default
        self._scores = {(mode, name.casefold()): score for mode, name, score in self.rows}

    def unless(self, given: object) -> "Thresholds":
        """These, if a user gave None or "auto", and otherwise the score that was given."""
        if given is None or given == AUTO:
            return self
        if not (isinstance(given, Real) and 0 <= float(given) <= 1):
            raise InputError(f"The threshold is {given!r}. Give a score from 0 to 1, or {AUTO}.")
        return Thresholds(default=float(given))

    def of(self, mode: str, classes: Sequence[str]) -> np.ndarray:
        """Each class's threshold, in the mode "both" or in a camera's."""
        return np.array([self._scores.get((mode, x.casefold()), self.default) for x in classes])

    def describe(self) -> str:
        return "the model's own thresholds" if self.rows else f"a score of {self.default:g}"
