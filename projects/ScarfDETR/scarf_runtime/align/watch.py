"""Looks at a few of a run's pairs, and says once if the cameras are not aligned."""

from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor

from ..result import Result
from ..rig import Picture
from .drift import Drift, find_drift, small_pair
from .edges import Grey

_PAIRS = 8
_SPACING, _PERIOD = 0.25, 600.0  # in seconds, between a video's pairs, and between checks


class DriftWatch:
    """Checks run in another thread, so that no frame waits. Call :meth:`finish` at the end."""

    def __init__(self, say: Callable[[str], object], is_video: bool):
        self._say, self._spacing, self._due = say, _SPACING * is_video, 0.0
        self._pairs: list[list[Grey]] = []
        self._thread = ThreadPoolExecutor(1)
        self._check: Future[Drift | None] | None = None

    def note(self, result: Result) -> None:
        if self._check and self._check.done():
            self._report()
        view, time = result.view, result.frame.time
        if view and view.mode == "both" and time >= self._due:
            pictures = {
                name: Picture(x, view.coverage.get(name)) for name, x in view.images.items()
            }
            self._pairs.append(small_pair(pictures))
            self._about, self._due = (list(view.images), view.size[1]), time + self._spacing
            if len(self._pairs) == _PAIRS:
                self._start()
                self._due += _PERIOD

    def _start(self) -> None:
        self._check = self._thread.submit(find_drift, self._pairs, *self._about)
        self._pairs = []

    def _report(self) -> None:
        check, self._check = self._check, None
        if check and (drift := check.result()) and drift.is_large:
            self._say(drift.advice())
            self._due, self._pairs = float("inf"), []

    def finish(self) -> None:
        self._report()
        if self._pairs:
            self._start()
            self._report()
        self._thread.shutdown()
